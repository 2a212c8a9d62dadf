package engine

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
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
func (q *liveQueue) forwards(e *entry, reason deathReason) bool {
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
	case q.vhost.defersCopies() || q.awaited != nil:
		q.postpone()
	default:
		switch l.passOn(&e, q.vhost.mayTrack(q.pendingDeadLetters.Len())) {
		case passedOn:
			return
		case mustWait:
			q.retryLater()
		case awaitsGuest:
		}
	}
	if e.seq != 0 && reason <= lastStoredReason {
		// So that the client's answer is on disk, and a restart does not deliver the message again.
		q.vhost.write().SetDeliveryState(l.stored, e.seq, e.history())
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

// passage is what became of an attempt to pass a dead letter on.
type passage uint8

const (
	passedOn passage = iota
	mustWait
	// awaitsGuest means that an importer's lock was taken. The vhost's worker tries again with it.
	awaitsGuest
)

// passOn keeps the entry if it cannot be written now or, with mayWait, if it must reach its target and could not.
func (l *lane) passOn(e *entry, mayWait bool) passage {
	q := l.queue
	if !q.forwards(e, e.death) {
		l.remove(e)
		return passedOn
	}
	if !q.vhost.engine.store.HasRoomToMove() {
		return mustWait
	}
	m := l.messageOf(e)
	if m == nil && e.lost {
		return passedOn
	} else if m == nil {
		return mustWait
	}
	if e.failures > 0 {
		m = withFailures(m, e.failures)
	}
	cause := ParkedDeliveryLimit
	if q.settings.DeadLetterExchange != nil && e.death != reasonUndeliverable {
		cause = q.sendDeadLetter(m, e.death, 0)
		if cause == guestBusy {
			q.await(q.vhost.missing)
			return awaitsGuest
		} else if cause != "" && cause != ParkedCycle && q.settings.DeadLetterAtLeastOnce && mayWait {
			return mustWait
		}
	}
	if cause != "" && (!e.transient || e.death == reasonUndeliverable) {
		q.park(m, e.death, cause)
	}
	l.remove(e)
	return passedOn
}

// await has the vhost's worker go on with the pending dead letters, in a hold that has those guests too.
func (q *liveQueue) await(guests []*vhost) {
	q.awaited, q.deadLettersDue = slices.Concat(guests, q.awaited), 0
	q.postpone()
}

// owesDeadLetters reports whether messages have died that are yet to be passed on. They would go with the queue.
func (q *liveQueue) owesDeadLetters() bool {
	if q.pendingDeadLetters.Len() > 0 {
		return true
	}
	l := q.front()
	return l != nil && q.settings.DeadLetterExchange != nil && (q.overflows() || q.vhost.hasReached(l.dueAt()))
}

// hoardsDeadLetters reports whether a full disk, or a busy importer, has made so many pending that no more may be rejected.
func (q *liveQueue) hoardsDeadLetters() bool {
	return !q.vhost.mayTrack(q.pendingDeadLetters.Len()) && (q.awaited != nil || !q.vhost.engine.store.HasRoomToMove())
}

// retryDeadLetters tries one share of the pending ones. Those that fail again go to the back.
func (q *liveQueue) retryDeadLetters() {
	pending, v, passed := &q.pendingDeadLetters, q.vhost, false
	awaited := q.awaited
	switch q.awaited = nil; {
	case pending.Len() == 0:
		return
	case v.now < q.deadLettersDue:
		q.wakeBy(q.deadLettersDue)
		return
	case !v.engine.store.HasRoomToMove():
		q.retryLater()
		return
	}
	q.awaited = awaited
	for left := pending.Len(); left > 0 && !v.isSpent(); left-- {
		d := pending.Pop()
		q.changeUnacked(-1, -int64(d.entry.size))
		switch d.lane.passOn(&d.entry, true) {
		case passedOn:
			passed = true
		case mustWait:
			d.lane.keepDeadLetter(d.entry)
		case awaitsGuest:
			pending.PushFront(d)
			q.changeUnacked(1, int64(d.entry.size))
			return
		}
		v.work += messageWork
	}
	switch {
	case pending.Len() == 0:
		q.awaited = nil
		pending.Shrink()
	case passed && v.isSpent():
		q.postpone()
	default:
		q.awaited = nil
		q.retryLater()
		q.deadLettersDue = v.now + retryInterval.Milliseconds()
	}
}

// guestBusy is no reason to park: nothing was sent, as the hold lacks a guest.
const guestBusy ParkedReason = "guest-busy"

// sendDeadLetter publishes a message to the queue's dead-letter exchange. It gives why a target that
// should have got it did not, or "". joinFor allows for refusals, so a message that it was asked of meets no guestBusy then.
func (q *liveQueue) sendDeadLetter(m *message.Message, reason deathReason, refusals uint8) ParkedReason {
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
		dead.RoutingKey, dead.Annotations = []byte(*key), dead.Annotations.Without(headerCC, headerBCC)
	}
	var to targets
	if v.route(x, dead, properties, &to); to.count() == 0 {
		return ParkedNoRoute
	}
	// A queue on the circle has had the message, so it is lost only if there is no other.
	if v.breakCircles(dead, history, &to); to.count() == 0 {
		return ParkedCycle
	}
	if !v.joinFor(&to) {
		return guestBusy
	}
	t := confirmedTraitsOf(properties)
	t.refusals = refusals
	if settings.DeadLetterAtLeastOnce {
		if slices.ContainsFunc(to.own, func(target *liveQueue) bool { return target.refuses(len(m.Body)) }) {
			return ParkedTargetFull
		}
		t.persistent = true
	}
	q.meter.Count(v.now, stats.DeadLettered, 1)
	v.meter.Count(v.now, stats.DeadLettered, 1)
	v.work += deadLetterWork
	if _, dropped := v.enqueue(dead, t, &to); dropped {
		return ParkedTargetFull
	}
	return ""
}
