package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// maxRefusals ends a chain of full reject-publish-dlx queues, each of which dead-letters a message at once to the next.
const maxRefusals = 4

// isDeadLettered reports whether an entry that dies for this reason is stored again. If not, it is meant to be dropped.
func (q *liveQueue) isDeadLettered(reason queue.DeathReason) bool {
	return q.Settings.DeadLetterExchange != nil || reason == queue.Undeliverable || reason == queue.Retried ||
		reason == queue.DeliveryLimit && q.Settings.ParksAtDeliveryLimit
}

// discard ends an entry that has left its sub-queue. It dead-letters or parks the message, unless that is meant to be
// dropped. The removal and the copy are in one critical section, so a crash leaves the message in exactly one place.
func (q *liveQueue) discard(e queue.Entry, reason queue.DeathReason) {
	switch e.Death = reason; {
	case !q.isDeadLettered(reason):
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
	if reason.IsStored() || reason == queue.Retried {
		// The reject must be on disk, so that a restart does not deliver the message again.
		q.SaveDeliveryState(&e)
	}
	q.AddDeadLetter(e)
}

// deadLetterResult is the outcome of one attempt to dead-letter a message.
type deadLetterResult uint8

const (
	sent deadLetterResult = iota
	stillPending
	// needsLock means that an importer's lock was contended. The vhost's worker tries again with that lock.
	needsLock
)

// deadLetter sends a dead entry to its target, or parks it, and then removes it. The entry stays pending if nothing can
// be written now. With mayWait it also does if the queue promises at-least-once and the target did not take it.
func (q *liveQueue) deadLetter(e *queue.Entry, mayWait bool) deadLetterResult {
	if !q.isDeadLettered(e.Death) {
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
	if e.Death == queue.Retried {
		q.delayRetry(e, m)
		return sent
	}
	result := q.sendOrPark(e, m, mayWait)
	if result == sent {
		q.Remove(e)
	}
	return result
}

func (q *liveQueue) sendOrPark(e *queue.Entry, m *message.Message, mayWait bool) deadLetterResult {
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
	if cause != "" && (!e.Transient || e.Death == queue.Undeliverable || e.Death == queue.DeliveryLimit) {
		q.park(m, e.Death, cause)
	}
	return sent
}

// scheduleWithLocks has the vhost's worker send the pending dead letters, while it has the locks of these other vhosts.
func (q *liveQueue) scheduleWithLocks(others []*vhost) {
	q.neededLocks, q.deadLettersDue = slices.Concat(others, q.neededLocks), 0
	q.schedule()
}

// hasUnsentDeadLetters reports whether messages have died and are not dead-lettered yet. Deleting the queue would lose them.
func (q *liveQueue) hasUnsentDeadLetters() bool {
	return q.PendingDeadLetters() > 0 || q.hasDyingFront()
}

// hasDyingFront reports whether the first ready message is to be dead-lettered.
func (q *liveQueue) hasDyingFront() bool {
	front := q.Front()
	return front != nil && q.Settings.DeadLetterExchange != nil && (q.Overflows() || q.vhost.HasPassed(front.DueAt()))
}

// hasTooManyDeadLetters reports whether a full disk or a busy importer has left so many pending that the queue must stop delivering.
func (q *liveQueue) hasTooManyDeadLetters() bool {
	return !q.vhost.canTrack(q.PendingDeadLetters()) && (q.neededLocks != nil || !q.vhost.engine.store.HasRoomToMove())
}

// retryDeadLetters tries as many of the pending ones as the quota allows. Those that fail again go to the back.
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
		q.requeuePendingRetries()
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
		q.neededLocks, q.pendingRetriesDue = nil, 0
	case passed && v.QuotaUsed():
		q.schedule()
	default:
		q.neededLocks = nil
		q.retryLater()
		q.deadLettersDue = v.Now + retryInterval.Milliseconds()
	}
}

// lockContended is not a reason to park. It says that nothing was sent, because an importer's lock was contended.
const lockContended ParkedReason = "lock-contended"

// sendDeadLetter publishes a message to the queue's dead-letter exchange. It gives "", or why a target did not get it.
// A message that overflows never meets lockContended here, since tryLockTargets has taken the locks for that case too.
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
	// A queue in the cycle has had the message already, so it is lost only if there is no other target.
	if v.breakCycles(dead, history, &to); to.count() == 0 {
		return ParkedCycle
	}
	if !v.tryLockTargets(&to) {
		return lockContended
	}
	t := confirmedAttributesOf(properties)
	if t.Redone = true; x.Type == arguments.Delayed {
		t.DueAt, _ = dueAfter(properties.Headers, arguments.DelayHeader, v.Now) // nobody is there to be told of an invalid one
	}
	if settings.DeadLetterAtLeastOnce {
		if slices.ContainsFunc(to.own, func(target *liveQueue) bool { return target.Refuses(len(m.Body)) }) {
			return ParkedTargetFull
		}
		t.Persistent = true
	}
	q.Count(stats.DeadLettered, 1)
	v.Work += deadLetterWork
	tails := v.tailsOnRoute(x, dead, &to)
	outcome, dropped := v.enqueue(dead, &t, &to, overflowState{refusals: refusals})
	if tails != nil {
		seen := v.sight(&to)
		seen.DeadLetterOf = q.Name
		seen.showTo(tails, v.visible(dead), outcome)
	}
	if dropped {
		return ParkedTargetFull
	}
	return ""
}

// flushDeadLetters returns once the queues have sent all the pending dead letters that they can, so that the client may delete them next.
func (v *vhost) flushDeadLetters(queues []*liveQueue) error {
	for _, q := range queues {
		for pending := -1; q.neededLocks != nil || pending != q.PendingDeadLetters() && q.PendingDeadLetters() > 0; q.retryDeadLetters() {
			if err := v.yield(q.neededLocks...); err != nil {
				return err
			}
			pending = q.PendingDeadLetters()
		}
	}
	return nil
}

// flushContendedDeadLetters comes before a delete. It sends the dead letters that are waiting only for an importer's lock.
func (q *liveQueue) flushContendedDeadLetters() error {
	if q.neededLocks == nil {
		return nil
	}
	return q.vhost.flushDeadLetters([]*liveQueue{q})
}

const (
	headerDeaths = "x-death"
	// annotationDied marks a message whose x-death the broker wrote. An x-death that a client sent is not trusted.
	annotationDied = "died"
	// annotationFailures is how many deliveries had failed when the message was dead-lettered.
	annotationFailures = "failures"
	// annotationTrail has the vhosts and queues that a message has died in since its last reject. An import strips
	// x-death, so this is what ends a cycle through several vhosts.
	annotationTrail = "trail"
)

// DeadLetterHistory reports whether this broker has dead-lettered a message, and after how many failed deliveries.
func DeadLetterHistory(m *message.Message) (died bool, failures uint32) {
	if m.Annotations.Get(annotationDied) == nil {
		return false, 0
	}
	n, _ := m.Annotations.Get(annotationFailures).Int()
	return true, uint32(n)
}

func withFailures(m *message.Message, failures uint8) *message.Message {
	noted := *m
	noted.Annotations = m.Annotations.With(annotationFailures, message.Int(int64(failures)))
	return &noted
}

// deaths is the content of x-death: an entry for each queue and reason, the latest first.
type deaths []message.Table

func deathField(death message.Table, name string) string {
	text, _ := death.Get(name).Text()
	return string(text)
}

// sinceReject gives the deaths since a client last rejected the message, and whether those are all of them.
func (d deaths) sinceReject() (unattended deaths, all bool) {
	if i := slices.IndexFunc(d, func(death message.Table) bool { return deathField(death, "reason") == queue.Rejected.String() }); i >= 0 {
		return d[:i], false
	}
	return d, true
}

// breakCycles removes the targets that would close a cycle with no reject in it. If the dead letter goes on by an
// import, it records its trail.
func (v *vhost) breakCycles(dead *message.Message, history deaths, to *targets) {
	unattended, all := history.sinceReject()
	var trail []message.Value
	if all {
		trail = slices.Collect(dead.Annotations.Get(annotationTrail).Items())
	}
	onTrail := func(vhost, queue string) bool {
		if len(trail) == 0 {
			return false
		}
		step := trailStep(vhost, queue)
		return slices.ContainsFunc(trail, func(taken message.Value) bool { return bytes.Equal(taken, step) })
	}
	closesCycle := func(q *liveQueue) bool {
		diedThere := func(death message.Table) bool { return deathField(death, "queue") == q.Name }
		return q.vhost == v && slices.ContainsFunc(unattended, diedThere) || onTrail(q.vhost.name, q.Name)
	}
	if to.own, to.imported = slices.DeleteFunc(to.own, closesCycle), slices.DeleteFunc(to.imported, closesCycle); len(to.imported) == 0 {
		return
	}
	for _, death := range unattended {
		if queue := deathField(death, "queue"); !onTrail(v.name, queue) {
			trail = append(trail, trailStep(v.name, queue))
		}
	}
	dead.Annotations = dead.Annotations.With(annotationTrail, message.Array(trail...))
}

func trailStep(vhost, queue string) message.Value {
	return message.Array(message.Text(vhost), message.Text(queue))
}

// recordDeath gives a copy of a message with one more death in its headers, and without its own TTL.
func recordDeath(m *message.Message, queue, reason string, at time.Time) (*message.Message, *message.Properties, deaths) {
	dead, properties := *m, m.Decoded()
	headers := properties.Headers
	summarize := func(prefix string) {
		headers = headers.Without(prefix+"queue", prefix+"reason", prefix+"exchange").
			Append(prefix+"queue", message.Text(queue)).
			Append(prefix+"reason", message.Text(reason)).
			Append(prefix+"exchange", message.Text(m.Exchange))
	}
	var history deaths
	if m.Annotations.Get(annotationDied) == nil {
		dead.Annotations = m.Annotations.With(annotationDied, message.Void())
		summarize("x-first-death-")
	} else {
		for item := range headers.Get(headerDeaths).Items() {
			death, _ := item.Table()
			history = append(history, death)
		}
	}
	summarize("x-last-death-")

	var latest message.Table
	same := func(d message.Table) bool {
		return deathField(d, "queue") == queue && deathField(d, "reason") == reason
	}
	if i := slices.IndexFunc(history, same); i >= 0 {
		count, _ := history[i].Get("count").Int()
		latest = history[i].With("count", message.Int(count+1))
		history = slices.Delete(history, i, i+1)
	} else {
		latest = firstDeath(m, &properties, queue, reason, at)
	}
	history = slices.Insert(history, 0, latest)

	items := make([]message.Value, len(history))
	for i, death := range history {
		items[i] = message.Nested(death)
	}
	properties.SetHeaders(headers.With(headerDeaths, message.Array(items...)))
	properties.Present &^= message.Expiration
	dead.Properties = properties.Encode()
	return &dead, &properties, history
}

func firstDeath(m *message.Message, properties *message.Properties, queue, reason string, at time.Time) message.Table {
	var keys []message.Value
	for _, key := range appendAnnotatedKeys([][]byte{m.RoutingKey}, m, headerCC) {
		keys = append(keys, message.Text(key))
	}
	death := message.Table{}.
		Append("count", message.Int(1)).
		Append("reason", message.Text(reason)).
		Append("queue", message.Text(queue)).
		Append("time", message.Time(at)).
		Append("exchange", message.Text(m.Exchange)).
		Append("routing-keys", message.Array(keys...))
	if properties.Has(message.Expiration) {
		death = death.Append("original-expiration", message.Text(properties.Expiration))
	}
	return death
}
