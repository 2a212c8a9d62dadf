package amqp091

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// maxPending bounds how long one connection holds its vhost's lock.
const maxPending = 512

// pending is a run of publishes, or of answers to deliveries, that goes to the engine in one call.
type pending struct {
	publishes []engine.Publication
	answers   []engine.Settlement
	answerBy  method // of the last answer
}

var pendingPool = sync.Pool{New: func() any {
	return &pending{publishes: make([]engine.Publication, 0, maxPending), answers: make([]engine.Settlement, 0, maxPending)}
}}

func borrowPending() *pending { return pendingPool.Get().(*pending) }

func (p *pending) giveBack() { pendingPool.Put(p) }

// flushBefore keeps the order of effects: it flushes unless the method continues the run.
func (ch *channel) flushBefore(m method) error {
	p := ch.conn.pending
	switch {
	case len(p.publishes) > 0:
		if m == basicPublish && len(p.publishes) < maxPending {
			return nil
		}
	case len(p.answers) > 0:
		if m == p.answerBy && len(p.answers) < maxPending {
			return nil
		}
	default:
		return nil
	}
	return ch.flush()
}

// flush hands the pending run to the engine. It gives only errors that end the connection.
func (ch *channel) flush() error {
	p := ch.conn.pending
	if publishes := p.publishes; len(publishes) > 0 {
		p.publishes = publishes[:0]
		err := ch.publish(publishes)
		clear(publishes)
		return ch.closeOnError(err, basicPublish)
	}
	if answers := p.answers; len(answers) > 0 {
		p.answers = answers[:0]
		return ch.closeOnError(ch.session.Settle(answers...), p.answerBy)
	}
	return nil
}
