package engine

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

// deathReason is why a message is dead-lettered.
type deathReason uint8

// The numbers up to lastStoredReason are part of the data folder's format. The others can be worked out again.
const (
	alive deathReason = iota
	reasonRejected
	reasonDeliveryLimit
	// reasonUndeliverable is that a protocol panicked over it.
	reasonUndeliverable
	reasonExpired
	reasonMaxLength

	lastStoredReason = reasonUndeliverable
)

// String gives the reason as x-death has it.
func (r deathReason) String() string {
	return [...]string{"", "rejected", "delivery_limit", "delivery_limit", "expired", "maxlen"}[r]
}

// maxRefusals ends a chain of full reject-publish-dlx queues, each of which passes a message on at once.
const maxRefusals = 4

// deadLetter is a message that stays in its queue until another has taken it.
type deadLetter struct {
	lane  *lane
	entry entry
}

// forwards reports whether an entry that dies goes on to another queue, or was meant to be dropped.
func (q *queue) forwards(e *entry, reason deathReason) bool {
	return q.settings.DeadLetterExchange != nil || reason == reasonUndeliverable ||
		reason == reasonDeliveryLimit && q.settings.DeliveryLimitIsDefault && !e.transient
}

// discard ends an entry that has left its lane, and dead-letters or parks it unless it was meant to
// be dropped. Both happen in one hold of the lock, so a crash leaves the message in exactly one place.
func (l *lane) discard(e entry, reason deathReason) {
	q := l.queue
	switch e.death = reason; {
	case !q.forwards(&e, reason):
		l.remove(&e)
		return
	case q.vhost.defersCopies():
		q.postpone()
	case l.passOn(&e, q.vhost.mayTrack(q.pendingDeadLetters.Len())):
		return
	default:
		q.retryLater()
	}
	if e.seq != 0 && reason <= lastStoredReason {
		// So that the client's answer is on disk, and a restart does not deliver the message again.
		q.vhost.write().SetHistory(l.stored, e.seq, e.history())
	}
	l.keepDeadLetter(e)
}

func (l *lane) keepDeadLetter(e entry) {
	if e.seq != 0 {
		l.detach(&e)
	}
	l.queue.pendingDeadLetters.Push(deadLetter{l, e})
	l.queue.changeUnacked(1, int64(e.size))
}

// passOn reports false, and keeps the entry, if it cannot be written now or, with mayWait, if it
// must reach its target and could not.
func (l *lane) passOn(e *entry, mayWait bool) bool {
	q := l.queue
	if !q.forwards(e, e.death) {
		l.remove(e)
		return true
	}
	if !q.vhost.engine.store.HasRoomToMove() {
		return false
	}
	m := l.messageOf(e)
	if m == nil {
		return e.lost
	}
	if e.failures > 0 {
		m = withFailures(m, e.failures)
	}
	cause := ParkedDeliveryLimit
	if q.settings.DeadLetterExchange != nil && e.death != reasonUndeliverable {
		cause = q.sendDeadLetter(m, e.death, 0)
		if cause != "" && cause != ParkedCycle && q.settings.DeadLetterAtLeastOnce && mayWait {
			return false
		}
	}
	if cause != "" && (!e.transient || e.death == reasonUndeliverable) {
		q.park(m, e.death, cause)
	}
	l.remove(e)
	return true
}

// owesDeadLetters reports whether messages have died that are yet to be passed on. They would go with the queue.
func (q *queue) owesDeadLetters() bool {
	if q.pendingDeadLetters.Len() > 0 {
		return true
	}
	l := q.front()
	return l != nil && q.settings.DeadLetterExchange != nil && (q.overflows() || q.vhost.hasReached(l.dueAt()))
}

// hoardsDeadLetters reports whether a full disk has made so many pending that no more may be rejected.
func (q *queue) hoardsDeadLetters() bool {
	return !q.vhost.mayTrack(q.pendingDeadLetters.Len()) && !q.vhost.engine.store.HasRoomToMove()
}

// retryDeadLetters tries one share of the pending ones. Those that fail again go to the back.
func (q *queue) retryDeadLetters() {
	pending, v, passed := &q.pendingDeadLetters, q.vhost, false
	switch {
	case pending.Len() == 0:
		return
	case v.now < q.deadLettersDue:
		q.wakeBy(q.deadLettersDue)
		return
	case !v.engine.store.HasRoomToMove():
		q.retryLater()
		return
	}
	for left := pending.Len(); left > 0 && !v.isSpent(); left-- {
		d := pending.Pop()
		q.changeUnacked(-1, -int64(d.entry.size))
		if d.lane.passOn(&d.entry, true) {
			passed = true
		} else {
			d.lane.keepDeadLetter(d.entry)
		}
		v.work += messageWork
	}
	switch {
	case pending.Len() == 0:
		pending.Shrink()
	case passed && v.isSpent():
		q.postpone()
	default:
		q.retryLater()
		q.deadLettersDue = v.now + retryInterval.Milliseconds()
	}
}

// sendDeadLetter publishes a message to the queue's dead-letter exchange. It gives why a target that
// should have got it did not, or "".
func (q *queue) sendDeadLetter(m *message.Message, reason deathReason, refusals uint8) ParkedReason {
	v, settings := q.vhost, &q.settings
	if settings.DeadLetterExchange == nil || refusals > maxRefusals {
		return ParkedTargetFull
	}
	x := v.router.Exchange(*settings.DeadLetterExchange)
	if x == nil {
		return ParkedNoExchange
	}
	dead, properties, history := recordDeath(m, q.Name, reason.String(), time.UnixMilli(v.now))
	dead.Exchange = x.Name
	if key := settings.DeadLetterRoutingKey; key != nil {
		dead.RoutingKey, dead.Notes = []byte(*key), dead.Notes.Without(headerCC, headerBCC)
	}
	targets := v.route(x, dead, properties, nil)
	if len(targets) == 0 {
		return ParkedNoRoute
	}
	// A queue on the circle has had the message, so it is lost only if there is no other.
	if targets = slices.DeleteFunc(targets, func(target *queue) bool { return history.circlesTo(target.Name) }); len(targets) == 0 {
		return ParkedCycle
	}
	t := confirmedTraitsOf(properties)
	t.refusals = refusals
	if settings.DeadLetterAtLeastOnce {
		if slices.ContainsFunc(targets, func(target *queue) bool { return target.refuses(len(m.Body)) }) {
			return ParkedTargetFull
		}
		t.persistent = true
	}
	q.meter.count(v.now, DeadLettered, 1)
	v.meter.count(v.now, DeadLettered, 1)
	v.work += deadLetterWork
	if _, dropped := v.enqueue(dead, t, targets); dropped {
		return ParkedTargetFull
	}
	return ""
}
