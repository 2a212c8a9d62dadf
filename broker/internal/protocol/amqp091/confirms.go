package amqp091

import (
	"github.com/warrenmq/warren/broker/internal/engine"
)

func (ch *channel) selectConfirms(d *decoder) error {
	noWait := d.bits().has(0)
	if err := d.finish(); err != nil {
		return err
	}
	err := ch.session.UseConfirms()
	if err == nil && ch.confirms == nil {
		ch.confirms = ch.conn.NewPendingConfirms()
	}
	return ch.reply(err, noWait, confirmSelectOK, nil)
}

// publish hands a batch to the engine, returns its unroutable mandatory messages, and confirms it.
func (ch *channel) publish(b *batch) error {
	taken, commit, err := ch.session.Publish(b.Publishes)
	for i := range b.Publishes[:taken] {
		if p := &b.Publishes[i]; p.Mandatory && p.Outcome == engine.Unroutable {
			ch.sendReturn(&p.Message)
		}
	}
	if ch.confirms != nil {
		b.Confirms = ch.appendConfirms(b.Confirms, b.Publishes[:taken])
		ch.confirms.Add(commit, b.Confirms)
	}
	return err
}

// appendConfirms appends one basic.ack, or one basic.nack, for each run of publishes with the same result.
func (ch *channel) appendConfirms(frames encoder, publishes []engine.Publication) encoder {
	run := 0
	for i := range publishes {
		ch.publishSeq++
		run++
		refused := publishes[i].Outcome == engine.Refused
		if i+1 < len(publishes) && refused == (publishes[i+1].Outcome == engine.Refused) {
			continue
		}
		confirm := basicAck
		if refused {
			confirm = basicNack
		}
		frames, run = frames.methodFrame(ch.id, confirm, make(encoder, 0, 9).longLong(ch.publishSeq).flag(run > 1)), 0
	}
	return frames
}

func (ch *channel) closeConfirms() {
	if ch.confirms != nil {
		ch.confirms.Close()
	}
}

// handleBatch hands a batch to the engine, and gives only errors that end the connection.
func (c *connection) handleBatch(b *batch) error {
	err := b.Settle()
	if len(b.Publishes) > 0 {
		err = c.current.publish(b)
	}
	return c.current.closeOnError(err, method(b.Kind))
}
