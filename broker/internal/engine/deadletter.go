package engine

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// maxRefusals ends a chain of full reject-publish-dlx queues, each of which passes a message on at once.
const maxRefusals = 4

// isDeadLettered reports whether an entry that dies goes on to another queue, or was meant to be dropped.
func (q *liveQueue) isDeadLettered(e *queue.Entry, reason queue.DeathReason) bool {
	return q.Settings.DeadLetterExchange != nil || reason == queue.Undeliverable ||
		reason == queue.DeliveryLimit && q.Settings.DeliveryLimitIsDefault && !e.Transient
}

// discard ends an entry that has left its lane, and dead-letters or parks it unless it was meant to
// be dropped. Both happen in one hold of the lock, so a crash leaves the message in exactly one place.
func (q *liveQueue) discard(e queue.Entry, reason queue.DeathReason) {
	switch e.Death = reason; {
	case !q.isDeadLettered(&e, reason):
		q.Remove(&e)
		return
	case q.vhost.mustDeferStoring() || q.neededLocks != nil:
		q.schedule()
	default:
		switch q.deadLetter(&e, q.vhost.canTrack(q.PendingDeadLetters())) {
		case sent:
			return
		case stillPending:
			q.retryLater()
		case needsLock:
		}
	}
	if e.Seq != 0 && reason.IsStored() {
		// So that the client's answer is on disk, and a restart does not deliver the message again.
		q.SaveDeliveryState(&e)
	}
	q.AddDeadLetter(e)
}

// deadLetterResult is what became of an attempt to pass a dead letter on.
type deadLetterResult uint8

const (
	sent deadLetterResult = iota
	stillPending
	// needsLock means that an importer's lock was taken. The vhost's worker tries again with it.
	needsLock
)

// deadLetter keeps the entry if it cannot be written now or, with mayWait, if it must reach its target and could not.
func (q *liveQueue) deadLetter(e *queue.Entry, mayWait bool) deadLetterResult {
	if !q.isDeadLettered(e, e.Death) {
		q.Remove(e)
		return sent
	}
	if !q.vhost.engine.store.HasRoomToMove() {
		return stillPending
	}
	m := q.messageOf(e)
	if m == nil && e.Lost {
		return sent
	} else if m == nil {
		return stillPending
	}
	if e.Failures > 0 {
		m = withFailures(m, e.Failures)
	}
	cause := ParkedDeliveryLimit
	if q.Settings.DeadLetterExchange != nil && e.Death != queue.Undeliverable {
		cause = q.sendDeadLetter(m, e.Death, 0)
		if cause == lockContended {
			q.scheduleWithLocks(q.vhost.contended)
			return needsLock
		} else if cause != "" && cause != ParkedCycle && q.Settings.DeadLetterAtLeastOnce && mayWait {
			return stillPending
		}
	}
	if cause != "" && (!e.Transient || e.Death == queue.Undeliverable) {
		q.park(m, e.Death, cause)
	}
	q.Remove(e)
	return sent
}

// scheduleWithLocks has the vhost's worker go on with the pending dead letters, in a hold that has those guests too.
func (q *liveQueue) scheduleWithLocks(guests []*vhost) {
	q.neededLocks, q.deadLettersDue = slices.Concat(guests, q.neededLocks), 0
	q.schedule()
}

// hasUnsentDeadLetters reports whether messages have died that are yet to be passed on. They would go with the queue.
func (q *liveQueue) hasUnsentDeadLetters() bool {
	if q.PendingDeadLetters() > 0 {
		return true
	}
	l := q.Front()
	return l != nil && q.Settings.DeadLetterExchange != nil && (q.Overflows() || q.vhost.HasPassed(l.DueAt()))
}

// hasTooManyDeadLetters reports whether a full disk, or a busy importer, has made so many pending that no more may be rejected.
func (q *liveQueue) hasTooManyDeadLetters() bool {
	return !q.vhost.canTrack(q.PendingDeadLetters()) && (q.neededLocks != nil || !q.vhost.engine.store.HasRoomToMove())
}

// retryDeadLetters tries one share of the pending ones. Those that fail again go to the back.
func (q *liveQueue) retryDeadLetters() {
	v, passed := q.vhost, false
	awaited := q.neededLocks
	switch q.neededLocks = nil; {
	case q.PendingDeadLetters() == 0:
		return
	case v.Now < q.deadLettersDue:
		q.wakeBy(q.deadLettersDue)
		return
	case !v.engine.store.HasRoomToMove():
		q.retryLater()
		return
	}
	q.neededLocks = awaited
	for left := q.PendingDeadLetters(); left > 0 && !v.QuotaUsed(); left-- {
		switch e := q.TakeDeadLetter(); q.deadLetter(&e, true) {
		case sent:
			passed = true
		case stillPending:
			q.AddDeadLetter(e)
		case needsLock:
			q.ReturnDeadLetter(e)
			return
		}
		v.Work += queue.MessageWork
	}
	switch {
	case q.PendingDeadLetters() == 0:
		q.neededLocks = nil
	case passed && v.QuotaUsed():
		q.schedule()
	default:
		q.neededLocks = nil
		q.retryLater()
		q.deadLettersDue = v.Now + retryInterval.Milliseconds()
	}
}

// lockContended is no reason to park: nothing was sent, as the hold lacks a guest.
const lockContended ParkedReason = "guest-busy"

// sendDeadLetter publishes a message to the queue's dead-letter exchange. It gives why a target that
// should have got it did not, or "". tryLockTargets allows for refusals, so a message that it was asked of meets no lockContended then.
func (q *liveQueue) sendDeadLetter(m *message.Message, reason queue.DeathReason, refusals uint8) ParkedReason {
	v, settings := q.vhost, &q.Settings
	if settings.DeadLetterExchange == nil || refusals > maxRefusals {
		return ParkedTargetFull
	}
	x := v.router.Exchange(*settings.DeadLetterExchange)
	if x == nil {
		return ParkedNoExchange
	}
	dead, properties, history := recordDeath(m, q.Name, reason.String(), time.UnixMilli(v.Now))
	dead.Exchange = x.Name
	if key := settings.DeadLetterRoutingKey; key != nil {
		dead.RoutingKey, dead.Annotations = []byte(*key), dead.Annotations.Without(headerCC, headerBCC)
	}
	var to targets
	if v.route(x, dead, properties, &to); to.count() == 0 {
		return ParkedNoRoute
	}
	// A queue on the circle has had the message, so it is lost only if there is no other.
	if v.breakCycles(dead, history, &to); to.count() == 0 {
		return ParkedCycle
	}
	if !v.tryLockTargets(&to) {
		return lockContended
	}
	t := confirmedAttributesOf(properties)
	if settings.DeadLetterAtLeastOnce {
		if slices.ContainsFunc(to.own, func(target *liveQueue) bool { return target.Refuses(len(m.Body)) }) {
			return ParkedTargetFull
		}
		t.Persistent = true
	}
	q.Count(stats.DeadLettered, 1)
	v.Work += deadLetterWork
	if _, dropped := v.enqueue(dead, t, &to, overflowState{refusals: refusals}); dropped {
		return ParkedTargetFull
	}
	return ""
}
