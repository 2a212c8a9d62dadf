package engine

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// arrival is one message being put in its queues.
type arrival struct {
	traits
	message *message.Message
	kept    *message.Message // a clone, made when the first queue needs one, and shared by the rest
	weight  int32
}

func (a *arrival) keep() *message.Message {
	if a.kept == nil {
		a.kept = a.message.Clone()
	}
	return a.kept
}

// enqueue puts a message in queues, and writes one record for all of them that store it.
func (v *vhost) enqueue(m *message.Message, t traits, targets []*queue) Outcome {
	if len(targets) == 0 {
		return Unroutable
	}
	a := arrival{traits: t, message: m, weight: int32((m.Size()+messageOverhead)/len(targets) + entryOverhead)}
	var full []*queue
	outcome := Unroutable
	v.places = v.places[:0]
	for _, q := range targets {
		switch {
		case q.deleted:
		case q.refuses(len(m.Body)):
			full = append(full, q)
		default:
			q.accept(&a)
			outcome = Queued
		}
	}
	if len(v.places) > 0 {
		v.write().Publish(m, v.places)
	}
	for _, q := range full {
		if outcome = Refused; q.settings.Overflow == arguments.RejectPublishDLX {
			q.sendDeadLetter(m, reasonMaxLength, t.refusals+1)
		}
	}
	return outcome
}

// accept hands the message straight to a waiting consumer, or else makes it wait in memory, on disk or both.
func (q *queue) accept(a *arrival) {
	v, l := q.vhost, q.laneFor(a.priority)
	q.meter.count(v.now, Published, 1)
	durable := q.quorum || a.persistent && q.survivesRestart()
	l.arrived++
	e := entry{order: l.arrived, size: int32(len(a.message.Body)), expires: q.expiry(a.ttl), transient: !durable}

	var consumer *Consumer
	if q.depth.Ready == 0 {
		consumer = q.nextConsumer()
	}
	if consumer == nil {
		if l.backlog.Messages == 0 && int64(a.weight) <= l.allowance() {
			e.message, e.weight = a.keep(), a.weight
			q.noteOutrun()
		}
		if durable || e.message == nil {
			v.places = append(v.places, l.place(&e))
		}
		if l.push(e); q.quorum {
			q.updateFull()
		}
		return
	}
	switch {
	case consumer.NoAck:
	case durable:
		v.places = append(v.places, l.place(&e))
	default:
		e.message = a.keep()
	}
	q.noteServed(l)
	consumer.deliver(l, e, a.message)
}

// expiry is when a message with this TTL of its own, arriving now, expires here; zero for never.
func (q *queue) expiry(ttl int64) int64 {
	if limit := q.settings.MessageTTL; limit >= 0 && (ttl < 0 || limit < ttl) {
		ttl = limit
	}
	if ttl < 0 {
		return 0
	}
	return q.vhost.now + ttl
}
