package cluster

import (
	"fmt"
	"math"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// logged is the queue that is a stream.
const logged = "logged"

// follow reads the stream under a name. Once it has a place, it would see only new messages if the broker forgot that.
func (tr *traffic) follow() {
	start := "first"
	tr.consumers.Go(func() {
		tr.reconnect(tr.consuming, tr.urls, logged, func(ch *amqp.Channel, _ int) {
			if ch.Qos(200, 0, false) != nil {
				return
			}
			deliveries, err := ch.Consume(logged, "", false, false, false, false, amqp.Table{"x-stream-consumer-name": "follower", "x-stream-offset": start})
			if err != nil {
				return
			}
			for d := range deliveries {
				offset, _ := d.Headers["x-stream-offset"].(int64)
				start = "next"
				tr.deliverAt(offset, d.Body)
				_ = d.Ack(false) // if it is lost, the message comes again
			}
		})
	})
}

// deliverAt is for a stream, in which a repeat is known by its offset.
func (h *history) deliverAt(offset int64, body []byte) {
	h.note(body, true, math.MaxInt, true)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch name := string(body[:min(len(body), idBytes)]); {
	case offset == int64(len(h.offsets)):
		h.offsets = append(h.offsets, name)
	case offset > int64(len(h.offsets)):
		h.faults = append(h.faults, fmt.Sprintf("skipped: the offsets from %d to %d", len(h.offsets), offset-1))
	case h.offsets[offset] != name:
		h.faults = append(h.faults, fmt.Sprintf("replaced: offset %d was %x, and is %x", offset, h.offsets[offset], name))
	}
}

func TestTheCheckerNamesAReplacedAndASkippedOffset(t *testing.T) {
	h := newHistory()
	first, second := h.send(1, 0).body(), h.send(1, 0).body()
	h.deliverAt(0, first)
	h.deliverAt(0, first)
	h.deliverAt(0, second)
	h.deliverAt(2, second)
	if got := h.check(); len(got) != 2 || !strings.HasPrefix(got[0], "replaced") || !strings.HasPrefix(got[1], "skipped") {
		t.Errorf("the checker says %q", got)
	}
}
