package engine

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

// Why a message was dead-lettered.
const (
	reasonRejected      = "rejected"
	reasonExpired       = "expired"
	reasonMaxLength     = "maxlen"
	reasonDeliveryLimit = "delivery_limit"
)

const (
	// maxRefusals ends a chain of full reject-publish-dlx queues, each of which passes a message on at once.
	maxRefusals = 4
	// retryInterval is how often a queue tries again to pass on a dead letter, or to read its storage.
	retryInterval = time.Second
)

// deadLetter is a message that stays in its queue until another has taken it. It counts as unacknowledged.
type deadLetter struct {
	lane   *lane
	entry  entry
	reason string
}

// discard ends an entry that has left its lane, and dead-letters it if the queue says where to.
// Both happen in one hold of the lock, so a crash leaves the message in exactly one place.
func (l *lane) discard(e entry, reason string) {
	q := l.queue
	if l.passOn(&e, reason) {
		return
	}
	if e.seq != 0 {
		e.message = nil
	}
	q.stranded = append(q.stranded, deadLetter{l, e, reason})
	q.changeUnacked(1, int64(e.size))
	q.wakeBy(q.vhost.now + retryInterval.Milliseconds())
}

// passOn reports false, and keeps the entry stored, if its dead letter must arrive and could not.
func (l *lane) passOn(e *entry, reason string) bool {
	q := l.queue
	if q.settings.DeadLetterExchange != nil {
		m := l.messageOf(e)
		if m == nil {
			return false
		}
		if e.failures > 0 {
			m = withFailures(m, e.failures)
		}
		if !q.sendDeadLetter(m, reason, 0) && q.settings.DeadLetterAtLeastOnce {
			return false
		}
	}
	l.remove(e)
	return true
}

// retryStranded tries one hold's share of them again. Those that fail again go to the back.
func (q *queue) retryStranded() {
	due := q.stranded[:min(len(q.stranded), discardsPerHold)]
	var failed []deadLetter
	for _, d := range due {
		if d.lane.passOn(&d.entry, d.reason) {
			q.changeUnacked(-1, -int64(d.entry.size))
		} else {
			failed = append(failed, d)
		}
	}
	switch q.stranded = append(q.stranded[len(due):], failed...); {
	case len(q.stranded) == 0:
		q.stranded = nil
	case len(failed) == 0:
		q.wakeBy(q.vhost.now)
	default:
		q.wakeBy(q.vhost.now + retryInterval.Milliseconds())
	}
}

// sendDeadLetter publishes a message to the queue's dead-letter exchange. It reports whether the
// message got there, or was dropped on purpose for going round in a circle.
func (q *queue) sendDeadLetter(m *message.Message, reason string, refusals uint8) bool {
	v, settings := q.vhost, &q.settings
	if settings.DeadLetterExchange == nil || refusals > maxRefusals {
		return false
	}
	x := v.router.Exchange(*settings.DeadLetterExchange)
	if x == nil {
		return false
	}
	dead, properties, history := recordDeath(m, q.Name, reason, time.UnixMilli(v.now))
	dead.Exchange = x.Name
	if key := settings.DeadLetterRoutingKey; key != nil {
		dead.RoutingKey, dead.Notes = []byte(*key), dead.Notes.Without(headerCC, headerBCC)
	}
	targets := v.route(x, dead, properties, nil)
	if len(targets) == 0 {
		return false
	}
	targets = slices.DeleteFunc(targets, func(target *queue) bool { return history.circlesTo(target.Name) })
	t := traitsOf(properties)
	t.refusals, t.persistent = refusals, properties.DeliveryMode != message.Transient
	if settings.DeadLetterAtLeastOnce {
		if slices.ContainsFunc(targets, func(target *queue) bool { return target.refuses(len(m.Body)) }) {
			return false
		}
		t.persistent = true
	}
	q.meter.count(v.now, DeadLettered, 1)
	v.meter.count(v.now, DeadLettered, 1)
	return v.enqueue(dead, t, targets) != Refused
}
