package mqtt

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// handleBatch hands a batch to the engine, and queues a PUBACK for each publish of QoS 1. A message that
// a full queue refused gets none, since MQTT 3 has no other way to say so.
func (c *connection) handleBatch(b *batch) error {
	ids := b.Extra
	b.Extra = ids[:0]
	if err := b.Settle(); err != nil || len(ids) == 0 {
		return err
	}
	taken, commit, err := b.Session.Publish(b.Publishes)
	if slices.ContainsFunc(b.Publishes[:taken], removesRetained) {
		// If it found nothing to remove, an earlier removal may not be stored yet.
		if err := c.Engine.Probe(); err != nil {
			return err
		}
	}
	for i, id := range ids[:taken] {
		if id != 0 && b.Publishes[i].Outcome != engine.Refused {
			b.Confirms = appendAck(b.Confirms, typePubAck, id)
		}
	}
	c.pubAcks.Add(commit, b.Confirms)
	return err
}

func removesRetained(p engine.Publication) bool {
	return p.Retain && p.Confirmed && len(p.Message.Body) == 0
}
