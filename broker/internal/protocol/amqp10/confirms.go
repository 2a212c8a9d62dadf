package amqp10

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// The outcome that the client is told for each of the engine's.
var outcomes = [...]codec.Encoder{
	engine.Queued:     codec.Encoder{}.Composite(codec.Accepted, nil),
	engine.Unroutable: codec.Encoder{}.Composite(codec.Released, nil),
	engine.Refused:    codec.Encoder{}.Composite(codec.Rejected, nil),
}

// publish goes on after a message that fails, but skips the rest of a link or a session that the failure ends.
func (s *session) publish(b *batch) error {
	deliveries := b.Extra.deliveries
	for at := 0; at < len(deliveries) && !s.ended; {
		end := at
		for end < len(deliveries) && !deliveries[end].publisher.detached.Load() {
			end++
		}
		if end == at {
			at++
			continue
		}
		taken, commit, refusal := b.Session.Publish(b.Publishes[at:end])
		if err := s.confirm(b, at, at+taken, commit); err != nil {
			return err
		}
		if at += taken; refusal != nil {
			if err := deliveries[at].reportFailure(&b.Publishes[at].Message, refusal); err != nil {
				return err
			}
			at++
		}
	}
	return nil
}

// confirm queues one disposition for each run of messages with the same outcome.
func (s *session) confirm(b *batch, from, to int, commit engine.CommitIndex) error {
	deliveries := b.Extra.deliveries
	var queueDeleted []*publisher
	b.Confirms = b.Confirms[:0]
	for i := from; i < to; i++ {
		d, outcome := &deliveries[i], b.Publishes[i].Outcome
		if outcome == engine.Unroutable && d.publisher.target.IsQueue && !d.publisher.anonymous {
			queueDeleted = append(queueDeleted, d.publisher)
		}
		if d.settled {
			continue
		}
		last := d.id
		for outcome != engine.Unroutable && i+1 < to && b.Publishes[i+1].Outcome == outcome &&
			!deliveries[i+1].settled && deliveries[i+1].id == last+1 && last+1 != 0 {
			i, last = i+1, last+1
		}
		b.Confirms = s.appendDisposition(b.Confirms, roleReceiver, d.id, last, outcomes[outcome])
	}
	s.confirms.Add(commit, b.Confirms)
	for _, p := range queueDeleted {
		if err := p.detach(linkError(resourceDeleted, "the queue '%s' has been deleted", p.target.Key)); err != nil {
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

func (d delivery) rejectAddress(to []byte) error {
	reason := linkError(preconditionFailed, "bad 'to' address string: %s", to)
	if to == nil {
		reason = linkError(preconditionFailed, "anonymous terminus requires 'to' address to be set")
	}
	if err := d.publisher.session.conn.Submit(); err != nil {
		return err
	}
	return d.reject(reason)
}

// reject refuses one message of an anonymous link. If the client has pre-settled it, only a detach can say so.
func (d delivery) reject(reason *amqpError) error {
	s := d.publisher.session
	if d.settled {
		reason.deliveryTag = d.tag
		return d.publisher.detach(reason)
	}
	if !d.publisher.detached.Load() {
		s.confirms.Add(0, s.appendDisposition(nil, roleReceiver, d.id, d.id, codec.Encoder{}.Composite(codec.Rejected, reason.appendTo(nil))))
	}
	return nil
}

// appendDisposition settles a range of deliveries.
func (s *session) appendDisposition(out []byte, role bool, first, last uint32, state []byte) []byte {
	fields := newFields().Bool(role).Uint(first)
	if last == first {
		fields = fields.Null()
	} else {
		fields = fields.Uint(last)
	}
	return appendFrame(out, s.channel, codec.Disposition, fields.Bool(true).Value(state))
}

// handleBatch hands a batch to the engine, and gives only errors that end the connection.
func (c *connection) handleBatch(b *batch) error {
	err := b.Settle()
	if len(b.Publishes) > 0 {
		err = c.sessions[b.Extra.channel].publish(b)
	} else if err == nil && len(b.Confirms) > 0 {
		c.sessions[b.Extra.channel].confirms.Add(c.EngineConn.LastWrite(), b.Confirms)
	}
	clear(b.Extra.deliveries)
	b.Extra.deliveries = b.Extra.deliveries[:0]
	b.Extra.inbound.Reset()
	return err
}
