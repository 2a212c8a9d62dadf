package management

import (
	"math"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// details accompanies a count. Rate is its change a second.
type details struct {
	Rate    float64  `json:"rate"`
	Samples []sample `json:"samples,omitempty"`
}

type sample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

// measure gives the sum of some counters, and its rate to one decimal.
func measure(t *engine.Traffic, counters ...engine.Counter) (count uint64, d details) {
	for _, c := range counters {
		count += t.Counts[c]
		d.Rate += t.Rates[c]
	}
	d.Rate = math.Round(d.Rate*10) / 10
	return count, d
}

type depthView struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
}

func (r *request) viewDepth(depth engine.Depth, t *engine.Traffic) depthView {
	v := depthView{Messages: depth.Ready + depth.Unacked, Ready: depth.Ready, Unacked: depth.Unacked}
	_, v.MessagesDetails = measure(t, engine.ReadyChange, engine.UnackedChange)
	_, v.ReadyDetails = measure(t, engine.ReadyChange)
	_, v.UnackedDetails = measure(t, engine.UnackedChange)
	// The broker keeps no history, so whoever asks for samples gets the present one.
	if r.query.Has("lengths_age") {
		now := time.Now().UnixMilli()
		v.MessagesDetails.Samples = []sample{{v.Messages, now}}
		v.ReadyDetails.Samples = []sample{{v.Ready, now}}
		v.UnackedDetails.Samples = []sample{{v.Unacked, now}}
	}
	return v
}

// contentsView is the depth of all queues in a vhost, or in several.
type contentsView struct {
	depthView
	Parked int64 `json:"messages_parked"`
}

func (r *request) viewContents(c *engine.Contents) contentsView {
	return contentsView{r.viewDepth(c.Depth, &c.Traffic), c.Parked}
}

// queueStats are the message_stats of a queue.
type queueStats struct {
	Publish             uint64  `json:"publish"`
	PublishDetails      details `json:"publish_details"`
	Deliver             uint64  `json:"deliver"`
	DeliverDetails      details `json:"deliver_details"`
	DeliverNoAck        uint64  `json:"deliver_no_ack"`
	DeliverNoAckDetails details `json:"deliver_no_ack_details"`
	Get                 uint64  `json:"get"`
	GetDetails          details `json:"get_details"`
	GetNoAck            uint64  `json:"get_no_ack"`
	GetNoAckDetails     details `json:"get_no_ack_details"`
	GetEmpty            uint64  `json:"get_empty"`
	GetEmptyDetails     details `json:"get_empty_details"`
	DeliverGet          uint64  `json:"deliver_get"`
	DeliverGetDetails   details `json:"deliver_get_details"`
	Redeliver           uint64  `json:"redeliver"`
	RedeliverDetails    details `json:"redeliver_details"`
	Ack                 uint64  `json:"ack"`
	AckDetails          details `json:"ack_details"`
}

func viewQueueStats(t *engine.Traffic) (s queueStats) {
	s.Publish, s.PublishDetails = measure(t, engine.Published)
	s.Deliver, s.DeliverDetails = measure(t, engine.Delivered)
	s.DeliverNoAck, s.DeliverNoAckDetails = measure(t, engine.DeliveredNoAck)
	s.Get, s.GetDetails = measure(t, engine.Got)
	s.GetNoAck, s.GetNoAckDetails = measure(t, engine.GotNoAck)
	s.GetEmpty, s.GetEmptyDetails = measure(t, engine.GotEmpty)
	s.DeliverGet, s.DeliverGetDetails = measure(t, engine.Delivered, engine.DeliveredNoAck, engine.Got, engine.GotNoAck)
	s.Redeliver, s.RedeliverDetails = measure(t, engine.Redelivered)
	s.Ack, s.AckDetails = measure(t, engine.Acknowledged)
	return s
}

// clientStats are the message_stats of a channel, a vhost and the broker.
type clientStats struct {
	queueStats
	Confirm         uint64  `json:"confirm"`
	ConfirmDetails  details `json:"confirm_details"`
	Returned        uint64  `json:"return_unroutable"`
	ReturnedDetails details `json:"return_unroutable_details"`
	Dropped         uint64  `json:"drop_unroutable"`
	DroppedDetails  details `json:"drop_unroutable_details"`
}

func viewClientStats(t *engine.Traffic) clientStats {
	s := clientStats{queueStats: viewQueueStats(t)}
	s.Confirm, s.ConfirmDetails = measure(t, engine.Confirmed)
	s.Returned, s.ReturnedDetails = measure(t, engine.ReturnedUnroutable)
	s.Dropped, s.DroppedDetails = measure(t, engine.DroppedUnroutable)
	return s
}

type exchangeStats struct {
	In         uint64  `json:"publish_in"`
	InDetails  details `json:"publish_in_details"`
	Out        uint64  `json:"publish_out"`
	OutDetails details `json:"publish_out_details"`
}

func viewExchangeStats(t *engine.Traffic) (s exchangeStats) {
	s.In, s.InDetails = measure(t, engine.Published)
	s.Out, s.OutDetails = measure(t, engine.Routed)
	return s
}
