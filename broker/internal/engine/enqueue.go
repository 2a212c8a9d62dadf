package engine

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// overflowState is what enqueue needs to know if it meets full queues that dead-letter the message at once.
type overflowState struct {
	// refusals counts the full queues that have done so before.
	refusals uint8
	// mayYield says that the lock may be given up between one dead letter and the next.
	mayYield bool
}

// enqueue puts a message in queues, and writes one record for all of them that store it. Their vhosts
// must be locked. dropped says that a full queue of this vhost neither took it nor dead-lettered it.
func (v *vhost) enqueue(m *message.Message, t queue.Attributes, to *targets, state overflowState) (outcome Outcome, dropped bool) {
	if to.count() == 0 {
		return Unroutable, false
	}
	a := queue.Arrival{Attributes: t, Message: m}
	var full targets
	outcome = Unroutable
	v.BeginMessage()
	for _, q := range to.own {
		switch {
		case q.deleted:
		case q.Refuses(len(m.Body)):
			full.own = append(full.own, q)
		default:
			q.accept(&a)
			outcome = Queued
		}
	}
	for _, q := range to.imported {
		if q.isGone() {
			continue
		}
		if q.addsToDiskOveruse(len(m.Body)) {
			v.waitForImporter(q.vhost)
		}
		if outcome = Queued; q.refusesImport(len(m.Body)) {
			full.imported = append(full.imported, q)
		} else {
			q.accept(&a)
		}
		q.vhost.imported++
	}
	v.arrivals += to.count()
	v.Work += to.count() * handlingWork
	v.EndMessage(m)
	if len(full.own) > 0 {
		outcome = Refused
	}
	return outcome, full.count() > 0 && v.overflow(m, full, state)
}

// overflow handles a message that full queues have refused, and reports whether a queue of this vhost dropped it.
func (v *vhost) overflow(m *message.Message, full targets, state overflowState) (dropped bool) {
	mayGoOn := func() bool {
		return !state.mayYield || !v.QuotaUsed() || v.yield() == nil && v.relockUntil(func() bool { return v.tryLockTargets(&full) }) == nil
	}
	for _, q := range full.own {
		deadLetters := q.deadLettersOnOverflow()
		if deadLetters && !mayGoOn() {
			return dropped
		}
		dropped = !deadLetters || q.sendDeadLetter(m, queue.MaxLength, state.refusals+1) != "" || dropped
	}
	for i := 0; i < len(full.imported) && mayGoOn(); i++ {
		full.imported[i].overflowImport(m, state.refusals+1)
	}
	return dropped
}

// deadLettersOnOverflow reports whether the queue, when it is full, dead-letters the messages that it refuses.
func (q *liveQueue) deadLettersOnOverflow() bool {
	return q.Settings.Overflow == arguments.RejectPublishDLX
}

// accept hands the message straight to a waiting consumer, or else makes it wait in the queue.
func (q *liveQueue) accept(a *queue.Arrival) {
	v, e := q.vhost, q.Admit(a, q.survivesRestart())
	if a.Origin != 0 {
		v.parking.count(a.Origin, +1)
	}
	var consumers *roundRobin
	if q.Depth.Ready == 0 {
		consumers = q.readyRoundRobin()
	}
	// A message with a TTL of zero cannot wait for the budget.
	if budget := v.budgetFor(e.Size); budget != nil && consumers != nil && e.Expires != v.Now {
		if budget.Reserve(q, int(e.Size), a.Message.Body, q.dispatchWithBudget) {
			defer budget.Release(int(e.Size))
		} else {
			consumers = nil
		}
	}
	if consumers == nil {
		if q.Enqueue(&e, a) {
			q.noteSlowConsumer()
		}
		q.markDirty()
		return
	}
	consumer := consumers.next()
	settled := consumer.settlesOnSending(a.Message)
	q.Bypass(&e, a, settled)
	consumer.deliver(&e, v.visible(a.Message), settled)
}
