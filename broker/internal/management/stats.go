package management

import (
	"math"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/stats"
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
func measure(t *stats.Traffic, counters ...stats.Counter) (count uint64, d details) {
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
	Delayed         int64   `json:"messages_delayed"`
}

func (r *request) viewDepth(depth stats.Depth, t *stats.Traffic) depthView {
	v := depthView{Messages: depth.Messages(), Ready: depth.Ready, Unacked: depth.Unacked, Delayed: depth.Delayed}
	_, v.MessagesDetails = measure(t, stats.ReadyChange, stats.UnackedChange)
	_, v.ReadyDetails = measure(t, stats.ReadyChange)
	_, v.UnackedDetails = measure(t, stats.UnackedChange)
	// Whoever asks for samples in RabbitMQ's way gets the present one.
	if r.query.Has("lengths_age") {
		now := time.Now().UnixMilli()
		v.MessagesDetails.Samples = []sample{{v.Messages, now}}
		v.ReadyDetails.Samples = []sample{{v.Ready, now}}
		v.UnackedDetails.Samples = []sample{{v.Unacked, now}}
	}
	return v
}

// summaryView is the depth of all queues in a vhost, or in several.
type summaryView struct {
	depthView
	Parked int64 `json:"messages_parked"`
}

func (r *request) viewSummary(c *engine.Summary) summaryView {
	return summaryView{r.viewDepth(c.Depth, &c.Traffic), c.Parked}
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
	TimedOut            uint64  `json:"timeout"`
	TimedOutDetails     details `json:"timeout_details"`
	Duplicates          uint64  `json:"drop_duplicate"`
	DuplicatesDetails   details `json:"drop_duplicate_details"`
}

func viewQueueStats(t *stats.Traffic) (s queueStats) {
	s.Publish, s.PublishDetails = measure(t, stats.Published)
	s.Deliver, s.DeliverDetails = measure(t, stats.Delivered)
	s.DeliverNoAck, s.DeliverNoAckDetails = measure(t, stats.DeliveredNoAck)
	s.Get, s.GetDetails = measure(t, stats.Got)
	s.GetNoAck, s.GetNoAckDetails = measure(t, stats.GotNoAck)
	s.GetEmpty, s.GetEmptyDetails = measure(t, stats.GotEmpty)
	s.DeliverGet, s.DeliverGetDetails = measure(t, stats.Delivered, stats.DeliveredNoAck, stats.Got, stats.GotNoAck)
	s.Redeliver, s.RedeliverDetails = measure(t, stats.Redelivered)
	s.Ack, s.AckDetails = measure(t, stats.Acknowledged)
	s.TimedOut, s.TimedOutDetails = measure(t, stats.TimedOut)
	s.Duplicates, s.DuplicatesDetails = measure(t, stats.Deduplicated)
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

func viewClientStats(t *stats.Traffic) clientStats {
	s := clientStats{queueStats: viewQueueStats(t)}
	s.Confirm, s.ConfirmDetails = measure(t, stats.Confirmed)
	s.Returned, s.ReturnedDetails = measure(t, stats.ReturnedUnroutable)
	s.Dropped, s.DroppedDetails = measure(t, stats.DroppedUnroutable)
	return s
}

type exchangeStats struct {
	In                uint64  `json:"publish_in"`
	InDetails         details `json:"publish_in_details"`
	Out               uint64  `json:"publish_out"`
	OutDetails        details `json:"publish_out_details"`
	Duplicates        uint64  `json:"drop_duplicate"`
	DuplicatesDetails details `json:"drop_duplicate_details"`
}

func viewExchangeStats(t *stats.Traffic) (s exchangeStats) {
	s.In, s.InDetails = measure(t, stats.Published)
	s.Out, s.OutDetails = measure(t, stats.Routed)
	s.Duplicates, s.DuplicatesDetails = measure(t, stats.Deduplicated)
	return s
}

func (r *request) getHistory() (any, error) {
	samples, err := r.Engine.History(r.vhost(), r.name())
	return object{"interval": stats.SampleInterval.Milliseconds(), "samples": samples}, err
}
