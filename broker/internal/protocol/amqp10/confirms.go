package amqp10

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

const (
	// maxBatch bounds how long one connection holds its vhost's lock.
	maxBatch = 512
	// maxBatchBytes bounds the converted properties in a batch.
	maxBatchBytes = 256 << 10
)

// batch is a run of one session's transfers, or of its dispositions, that goes to the engine in one call.
type batch struct {
	session    *session
	inbound    convert.Inbound
	publishes  []engine.Publication
	deliveries []delivery // one for each of publishes
	answers    []engine.RangeSettlement
	// frames is the dispositions that the broker owes for either.
	frames []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// The outcome that the client is told for each of the engine's.
var outcomes = [...]codec.Encoder{
	engine.Queued:     codec.Encoder{}.Composite(codec.Accepted, nil),
	engine.Unroutable: codec.Encoder{}.Composite(codec.Released, nil),
	engine.Refused:    codec.Encoder{}.Composite(codec.Rejected, nil),
}

func (s *session) openBatch() *batch {
	c := s.conn
	if c.batch == nil {
		c.batch = batches.Get().(*batch)
	}
	c.batch.session = s
	return c.batch
}

// takes reports whether a frame can be handled while the batch is pending.
func (b *batch) takes(s *session, performative codec.Descriptor) bool {
	switch {
	case s != b.session:
		return false
	case performative == codec.Transfer:
		return len(b.answers) == 0 && len(b.publishes) < maxBatch && b.inbound.Size() < maxBatchBytes
	default:
		return performative == codec.Disposition && len(b.publishes) == 0 && len(b.answers) < maxBatch
	}
}

// flush hands what is pending to the engine. An error ends the connection.
func (c *connection) flush() (err error) {
	b := c.batch
	if b == nil {
		return nil
	}
	if len(b.answers) > 0 {
		if err = b.session.engineSession.SettleRanges(b.answers); err == nil && len(b.frames) > 0 {
			b.session.confirms.Add(c.broker.LastWrite(), b.frames)
		}
	} else {
		err = b.publish()
	}
	clear(b.publishes)
	clear(b.deliveries)
	clear(b.answers)
	b.inbound.Reset()
	b.publishes, b.deliveries, b.answers, b.frames = b.publishes[:0], b.deliveries[:0], b.answers[:0], b.frames[:0]
	return err
}

// finishBatch flushes, so that nothing points into the inbox any more, and gives the batch back.
func (c *connection) finishBatch() error {
	err := c.flush()
	if c.batch != nil {
		c.batch.session = nil
		batches.Put(c.batch)
		c.batch = nil
	}
	return err
}

// publish goes on after a message that fails, without the rest of a link or a session that this ends.
func (b *batch) publish() error {
	for at := 0; at < len(b.publishes) && !b.session.ended; {
		end := at
		for end < len(b.publishes) && !b.deliveries[end].publisher.detached.Load() {
			end++
		}
		if end == at {
			at++
			continue
		}
		taken, commit, refusal := b.session.engineSession.Publish(b.publishes[at:end])
		if err := b.confirm(at, at+taken, commit); err != nil {
			return err
		}
		if at += taken; refusal != nil {
			if err := b.deliveries[at].reportFailure(&b.publishes[at].Message, refusal); err != nil {
				return err
			}
			at++
		}
	}
	return nil
}

// confirm promises one disposition for each run of messages with the same outcome.
func (b *batch) confirm(from, to int, commit engine.CommitIndex) error {
	s := b.session
	var orphaned []*publisher
	b.frames = b.frames[:0]
	for i := from; i < to; i++ {
		d, outcome := &b.deliveries[i], b.publishes[i].Outcome
		if outcome == engine.Unroutable && d.publisher.target.isQueue && !d.publisher.anonymous {
			orphaned = append(orphaned, d.publisher)
		}
		if d.settled {
			continue
		}
		last := d.id
		for outcome != engine.Unroutable && i+1 < to && b.publishes[i+1].Outcome == outcome &&
			!b.deliveries[i+1].settled && b.deliveries[i+1].id == last+1 && last+1 != 0 {
			i, last = i+1, last+1
		}
		b.frames = s.appendDisposition(b.frames, roleReceiver, d.id, last, outcomes[outcome])
	}
	s.confirms.Add(commit, b.frames)
	for _, p := range orphaned {
		if err := p.detach(linkError(resourceDeleted, "the queue '%s' has been deleted", p.target.key)); err != nil {
			return err
		}
	}
	return nil
}

// reportFailure tells the client why the engine did not take a message.
func (d delivery) reportFailure(m *message.Message, refusal error) error {
	s, f := d.publisher.session, asAMQPError(refusal)
	switch user := m.Decoded().UserID; {
	case f == nil || f.scope == connectionScope:
		return refusal
	case f.scope == sessionScope:
		return s.end(f)
	case f.condition == preconditionFailed && user != nil && string(user) != s.conn.username:
		f.condition = unauthorizedAccess
	case f.condition == notFound && d.publisher.anonymous:
		return d.reject(f)
	case f.condition == notFound && !d.settled:
		s.confirms.Add(0, s.appendDisposition(nil, roleReceiver, d.id, d.id, outcomes[engine.Unroutable]))
	}
	return d.publisher.detach(f)
}
