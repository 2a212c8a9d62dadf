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
		ch.confirms = ch.conn.socket.NewPromises(ch.conn.Engine)
	}
	return ch.reply(err, noWait, confirmSelectOK, nil)
}

// confirm promises one answer for each run of publishes that fared alike.
func (ch *channel) confirm(batch []engine.Publication, commit engine.CommitIndex) {
	if ch.confirms == nil {
		return
	}
	frames, run := make(encoder, 0, 64), 0
	for i := range batch {
		ch.publishSeq++
		run++
		refused := batch[i].Outcome == engine.Refused
		if i+1 < len(batch) && refused == (batch[i+1].Outcome == engine.Refused) {
			continue
		}
		answer := basicAck
		if refused {
			answer = basicNack
		}
		frames, run = frames.methodFrame(ch.id, answer, make(encoder, 0, 9).longLong(ch.publishSeq).flag(run > 1)), 0
	}
	ch.confirms.Add(commit, frames)
}

func (ch *channel) closeConfirms() {
	if ch.confirms != nil {
		ch.confirms.Close()
	}
}
