package engine

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// arrival is one message being put in its queues.
type arrival struct {
	traits
	message *message.Message
	weight  int64
	// cached is made when the first queue needs it, and shared by the rest in that vhost, whose lock guards it.
	cached   *cachedMessage
	cachedIn *vhost
}

// cache gives an entry the message, if its lane has room for that.
func (a *arrival) cache(l *lane, e *entry) bool {
	if a.weight > l.allowance() {
		return false
	}
	switch v := l.queue.vhost; {
	case a.cached == nil:
		a.cached, a.cachedIn = newCachedMessage(a.message), v
	case a.cachedIn != v:
		a.cached, a.cachedIn = &cachedMessage{Message: a.cached.Message, weight: a.cached.weight}, v
	}
	l.attach(e, a.cached)
	return true
}

// enqueue puts a message in queues, and writes one record for all of them that store it. The hold must
// have joined their vhosts. dropped says that a full queue of its own neither took it nor passed it on.
func (v *vhost) enqueue(m *message.Message, t traits, to *targets) (outcome Outcome, dropped bool) {
	return v.enqueueFor(false, m, t, to)
}

// enqueueFor is enqueue for a publisher that may give up the lock between the dead letters of full queues.
func (v *vhost) enqueueFor(mayYield bool, m *message.Message, t traits, to *targets) (outcome Outcome, dropped bool) {
	if to.count() == 0 {
		return Unroutable, false
	}
	a := arrival{traits: t, message: m, weight: int64(weightOf(m)) + entryOverhead}
	var full targets
	outcome, v.places = Unroutable, v.places[:0]
	for _, q := range to.own {
		switch {
		case q.deleted:
		case q.refuses(len(m.Body)):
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
		if q.crowdsDiskFurther(len(m.Body)) {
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
	if v.work += to.count() * handlingWork; len(v.places) > 0 {
		v.store(m, v.places)
	}
	if len(full.own) > 0 {
		outcome = Refused
	}
	return outcome, full.count() > 0 && v.overflow(mayYield, m, t, full)
}

// overflow deals with a message that full queues have turned away, and reports whether one of its own dropped it.
func (v *vhost) overflow(mayYield bool, m *message.Message, t traits, full targets) (dropped bool) {
	mayGoOn := func() bool {
		return !mayYield || !v.isSpent() || v.yield() == nil && v.waitUntil(func() bool { return v.joinFor(&full) }) == nil
	}
	for _, q := range full.own {
		passesOn := q.passesOnOverflow()
		if passesOn && !mayGoOn() {
			return dropped
		}
		dropped = !passesOn || q.sendDeadLetter(m, reasonMaxLength, t.refusals+1) != "" || dropped
	}
	for i := 0; i < len(full.imported) && mayGoOn(); i++ {
		full.imported[i].overflowImport(m, t.refusals+1)
	}
	return dropped
}

// passesOnOverflow reports whether the queue, when it is full, dead-letters a message as that arrives.
func (q *liveQueue) passesOnOverflow() bool { return q.settings.Overflow == arguments.RejectPublishDLX }

// accept hands the message straight to a waiting consumer, or else makes it wait in memory, on disk or
// both. The store gets it only afterwards, so nothing here may remove an entry that has a seq.
func (q *liveQueue) accept(a *arrival) {
	v, l := q.vhost, q.laneFor(a.priority)
	q.meter.Count(v.now, stats.Published, 1)
	durable := q.quorum || a.persistent && q.survivesRestart()
	l.arrived++
	e := entry{order: l.arrived, size: int32(len(a.message.Body)), expires: q.expiry(a.ttl), origin: a.origin, transient: !durable}
	if beyond := a.weight - int64(e.size) - (messageOverhead + entryOverhead + plainEnvelope); beyond > 0 {
		q.changeEnvelopes(beyond)
	}
	if a.origin != 0 {
		v.parking.count(a.origin, +1)
	}
	var turns *rotation
	if q.depth.Ready == 0 {
		turns = q.readyRotation()
	}
	// A message with a TTL of zero cannot wait for room.
	if budget := v.budgetFor(e.size); budget != nil && turns != nil && e.expires != v.now {
		if budget.Reserve(q, int(e.size), a.message.Body, q.useRoom) {
			defer budget.Release(int(e.size))
		} else {
			turns = nil
		}
	}
	if turns == nil {
		if l.backlog.Messages == 0 && a.cache(l, &e) {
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
	consumer := turns.next()
	settled := consumer.settlesOnSending(a.message)
	if !settled && (durable || !a.cache(l, &e)) {
		v.places = append(v.places, l.place(&e))
	}
	q.noteServed(l)
	consumer.deliver(l, &e, v.received(a.message), settled)
}

// expiry is when a message with this TTL of its own, arriving now, expires here; zero for never.
func (q *liveQueue) expiry(ttl int64) int64 {
	if limit := q.settings.MessageTTL; limit >= 0 && (ttl < 0 || limit < ttl) {
		ttl = limit
	}
	if ttl < 0 {
		return 0
	}
	return q.vhost.now + ttl
}
