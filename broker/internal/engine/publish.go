package engine

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// Outcome is what became of a published message.
type Outcome uint8

// The outcomes of a publish.
const (
	// Queued means that every queue it was routed to took it, or that a transaction holds it.
	Queued Outcome = iota
	// Unroutable means that it reached no queue.
	Unroutable
	// Refused means that a full queue turned it away. Other queues may have taken it.
	Refused
)

// Publication is a message on its way in. The engine may rewrite the message, and sets the Outcome.
type Publication struct {
	Message   message.Message
	Mandatory bool
	// Confirmed says that the publisher will be told once the broker has it. It is then stored unless
	// it is marked transient. A session with confirms or transactions need not say so.
	Confirmed bool
	// AfterCommit keeps a stored message from consumers until it can be confirmed.
	AfterCommit bool
	// Retain also keeps it for later subscribers. See Connection.FindRetained.
	Retain  bool
	Outcome Outcome
	// NotTo, if set, names queues that are not to get it.
	NotTo *[]string
	// Receipt, if set, is filled in.
	Receipt *Receipt
}

// Receipt names the queues of its own vhost that have a published message, and those that refused it.
type Receipt struct {
	TakenBy   []string `json:"taken_by"`
	RefusedBy []string `json:"refused_by"`
	// Imports counts the queues that imports have led it to.
	Imports int `json:"imports,omitempty"`
}

func (r *Receipt) note(to *targets, refused []*liveQueue) {
	for _, q := range to.own {
		if len(refused) > 0 && refused[0] == q {
			r.RefusedBy, refused = append(r.RefusedBy, q.Name), refused[1:]
		} else if !q.deleted {
			r.TakenBy = append(r.TakenBy, q.Name)
		}
	}
	r.Imports += len(to.imported)
}

// confirmedAttributesOf is for a message that was validated earlier, and that the broker has taken responsibility for.
func confirmedAttributesOf(p *message.Properties) queue.Attributes {
	t := queue.Attributes{TTL: queue.NoTTL, Priority: p.Priority, HasPriority: p.Has(message.Priority), Persistent: p.DeliveryMode != message.Transient}
	if p.Has(message.Expiration) {
		t.TTL, _ = strconv.ParseInt(string(p.Expiration), 10, 64)
	}
	return t
}

// Publish routes messages in order, and stops at the first that it must refuse with an error. It gives
// how many it took, and the commit index that must be reached before any of them is confirmed. The
// messages' memory is the caller's again when it returns.
func (s *Session) Publish(batch []Publication) (taken int, commit CommitIndex, err error) {
	v := s.connection.vhost
	ready := s.prepare(batch, time.Now().UnixMilli())
	defer ready.release()
	v.lock(s.connection)
	confirming, givesWay := s.confirming.Load(), s.shareProcessor(batch)
	defer func() {
		if commit = v.unlock(); confirming {
			s.unconfirmed.add(taken, commit, v.engine.Committed())
		}
		if s.bypassesStore.Store(commit == 0); givesWay {
			v.engine.processors.GiveWay()
		}
	}()
	if taken, err = s.publishAll(batch, ready, givesWay); confirming {
		s.count(nil, stats.PublishedForConfirm, taken)
		s.count(nil, stats.Confirmed, taken)
	}
	if taken > 0 { // the first stands for the others
		v.engine.processors.NotePublished(taken * batch[0].Message.Size())
	}
	return taken, 0, err
}

// Beside a light session, the others publish in slices of sliceMessages. One takes about a tenth of a millisecond.
const sliceMessages = 256

// shareProcessor reports whether the session is to give way to others.
func (s *Session) shareProcessor(batch []Publication) bool {
	v, bytes := s.connection.vhost, 0
	if len(batch) > 0 { // the first stands for the others
		bytes = len(batch) * len(batch[0].Message.Body)
	}
	return v.engine.processors.NoteBatch(&s.load, v.Now, len(batch), bytes)
}

// publishLocked is for a caller that has the lock already.
func (s *Session) publishLocked(batch []Publication) (taken int, err error) {
	ready := s.prepare(batch, s.connection.vhost.Now)
	defer func() {
		s.connection.vhost.Checksum = nil // the critical section goes on
		ready.release()
	}()
	return s.publishAll(batch, ready, false)
}

func (s *Session) publishAll(batch []Publication, ready *preparation, givesWay bool) (taken int, err error) {
	c, v := s.connection, s.connection.vhost
	var x *exchange
	for err = v.closed; err == nil && taken < len(batch); {
		p := &batch[taken]
		if x == nil || x.deleted || x.Name != p.Message.Exchange {
			if x, err = c.exchangeToPublish(p.Message.Exchange); err != nil {
				break
			}
		}
		if taken == len(ready.messages) {
			return taken, ready.refusal
		}
		if err = s.publish(x, p, &ready.messages[taken]); err != nil {
			if errors.Is(err, errLockContended) {
				x, err = nil, v.unlockWhile(nil, v.neededLocks()...)
			}
			continue
		}
		switch taken++; {
		case v.slowConsumer != nil:
			v.applyBackPressure()
			x, err = nil, v.closed
		case taken == len(batch):
		case v.QuotaUsed():
			x, err = nil, v.unlockWhile(func(sectionResult) { c.throttle() })
		case givesWay && taken%sliceMessages == 0:
			x, err = nil, v.unlockWhile(func(sectionResult) { v.engine.processors.GiveWay() })
		}
	}
	return taken, err
}

// CheckPublish fails if the exchange is missing, or the user may not publish to it.
func (c *Connection) CheckPublish(exchange string) error {
	return c.run(func(*vhost) error {
		_, err := c.exchangeToPublish(exchange)
		return err
	})
}

func (c *Connection) exchangeToPublish(name string) (*exchange, error) {
	if err := c.checkAccess(auth.Write, kindExchange, name); err != nil {
		return nil, err
	}
	x, err := c.vhost.exchange(name)
	if err == nil && x.Internal {
		return nil, refuse(AccessRefused, "cannot publish to internal %s", c.vhost.describe(kindExchange, name))
	}
	return x, err
}

// publish gives errLockContended if it has done nothing, and must be called again with more vhosts locked.
func (s *Session) publish(x *exchange, p *Publication, ready *prepared) error {
	v, m := s.connection.vhost, &p.Message
	if ready.wantsDirectReply {
		if err := s.addressReplies(m); err != nil {
			return err
		}
	}
	if s.transaction != nil {
		ready.confirm()
	}
	attributes, to := &ready.Attributes, &v.targets
	v.route(x.node, m, nil, to)
	if x.isTopic {
		if err := s.connection.checkTopicAccess(auth.Write, x, v.input.Keys...); err != nil {
			return err
		}
	}
	if s.transaction == nil && !v.tryLockTargets(to) {
		return errLockContended
	}
	var tails []*Tail
	if len(v.tails) > 0 {
		tails = v.tailsOnRoute(x.node, m, to)
	}
	var passed *passage
	if v.gates > 0 && ready.hasHeaders {
		found, err := v.passGates(x.node, m, v.input.Decoded(), !attributes.Persistent, to)
		if err != nil {
			return err
		}
		passed = &found
	}
	if p.NotTo != nil {
		if to.without(*p.NotTo); passed != nil {
			passed.undelayed.without(*p.NotTo)
		}
	}
	if p.Retain {
		if err := v.retain(m); err != nil {
			return err
		}
	}
	s.count(&x.meter, stats.Published, 1)
	v.sizes.Observe(len(m.Body))
	switch {
	case passed != nil && passed.undelayed.count()+len(passed.stoppedBy) > 0:
		s.count(&x.meter, stats.Routed, to.count()+passed.undelayed.count())
	case to.count() > 0:
		s.count(&x.meter, stats.Routed, to.count())
	default:
		s.noteUnroutable(x, p)
	}
	if v.Checksum = ready.checksum; tails != nil || v.spec.IsTraced() {
		return s.placeObserved(p, attributes, to, passed, tails)
	}
	return s.place(p, attributes, to, passed)
}

// placeObserved is place for a message that is traced or tailed.
func (s *Session) placeObserved(p *Publication, attributes *queue.Attributes, to *targets, passed *passage, tails []*Tail) error {
	v, undelayed := s.connection.vhost, &targets{}
	if passed != nil {
		undelayed = &passed.undelayed
	}
	if v.spec.IsTraced() {
		s.tracePublish(&p.Message, slices.Concat(to.own, undelayed.own))
	}
	seen := v.sight(to, undelayed)
	seen.User, seen.Uncommitted = s.connection.username, s.transaction != nil
	err := s.place(p, attributes, to, passed)
	if err == nil {
		seen.showTo(tails, &p.Message, p.Outcome)
	}
	return err
}

// place is the rest of publish, for a message that has been routed. passed may be nil.
func (s *Session) place(p *Publication, attributes *queue.Attributes, to *targets, passed *passage) error {
	if passed != nil && (passed.dueAt != 0 || len(passed.filters)+len(passed.stoppedBy) > 0) {
		return s.publishPastGates(p, *attributes, to, passed)
	}
	return s.enqueueOrHold(p, attributes, to, overflowState{mayYield: true})
}

// enqueueOrHold puts a message in its queues, or in the session's transaction.
func (s *Session) enqueueOrHold(p *Publication, attributes *queue.Attributes, to *targets, state overflowState) error {
	v, m := s.connection.vhost, &p.Message
	if s.transaction != nil {
		p.Outcome = Queued
		return s.transaction.addPublish(p, *attributes, to)
	}
	for _, q := range to.own {
		q.dropExpiredIfFull(len(m.Body))
	}
	for _, q := range to.imported {
		q.dropExpiredIfFull(len(m.Body))
	}
	state.receipt = p.Receipt
	p.Outcome, _ = v.enqueue(m, attributes, to, state)
	return v.closed
}

// dropExpiredIfFull keeps expired messages from taking the room of one that arrives.
func (q *liveQueue) dropExpiredIfFull(size int) {
	if q.Depth.Ready > 0 && q.Refuses(size) {
		q.unexpiredFront(false, false)
	}
}

// targets are the queues that a message reaches.
type targets struct {
	own []*liveQueue
	// imported has the queues that only imports lead to. Until tryLockTargets succeeds, only their constant fields may be read.
	imported []*liveQueue
}

func (t *targets) count() int { return len(t.own) + len(t.imported) }

// route finds the queues that a message reaches, and may add to its annotations. It leaves the message's keys in v.input.
// properties is nil if they are not decoded yet.
func (v *vhost) route(from *exchangeNode, m *message.Message, properties *message.Properties, to *targets) {
	v.input.Serial++
	v.routeAgain(from, m, properties, to)
}

// routeAgain is route for the message that was last routed. An exchange that picks at random repeats its pick.
func (v *vhost) routeAgain(from *exchangeNode, m *message.Message, properties *message.Properties, to *targets) {
	in := &v.input
	in.Keys, in.Properties, in.Encoded = append(in.Keys[:0], m.RoutingKey), properties, m.Properties
	if len(m.Annotations) > 0 {
		in.Keys = appendAnnotatedKeys(appendAnnotatedKeys(in.Keys, m, headerCC), m, headerBCC)
	}
	to.own, to.imported = v.router.Route(from, in, to.own[:0]), to.imported[:0]
	if len(v.importers) == 0 {
		return
	}
	v.dropOrphans()
	if to.imported = v.router.RouteImports(in, to.imported); len(to.imported) > 0 {
		v.markPrivate(m, in.Decoded())
	}
}

func appendAnnotatedKeys(keys [][]byte, m *message.Message, annotation string) [][]byte {
	for item := range m.Annotations.Get(annotation).Items() {
		if key, _ := item.Text(); item.Kind() == message.KindText && len(key) <= message.MaxShortString {
			keys = append(keys, key)
		}
	}
	return keys
}

// overflowState is what enqueue needs to know if it meets full queues that dead-letter the message at once.
type overflowState struct {
	// refusals counts the full queues that have done so before.
	refusals uint8
	// mayYield says that the lock may be given up between one dead letter and the next.
	mayYield bool
	receipt  *Receipt
}

// enqueue puts a message in queues, and writes one record for all of them that store it. Their vhosts
// must be locked. dropped says that a full queue of this vhost neither took it nor dead-lettered it.
func (v *vhost) enqueue(m *message.Message, t *queue.Attributes, to *targets, state overflowState) (outcome Outcome, dropped bool) {
	if to.count() == 0 {
		return Unroutable, false
	}
	a := queue.Arrival{Attributes: *t, Message: m}
	var full targets
	var ids messageIDs
	var refused []*liveQueue // in the order of to.own
	outcome = Unroutable
	v.BeginMessage()
	for _, q := range to.own {
		switch {
		case q.deleted:
		case q.memory != nil && t.Published:
			own, overflows := q.acceptOnce(&a, &ids, q.Refuses(len(m.Body)), t.Confirmed)
			if outcome = Queued; own == Refused {
				refused = append(refused, q)
			}
			if overflows {
				full.own = append(full.own, q)
			}
		case q.Refuses(len(m.Body)):
			full.own, refused = append(full.own, q), append(refused, q)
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
		overflows := q.refusesImport(len(m.Body))
		if q.memory != nil && t.Published {
			_, overflows = q.acceptOnce(&a, &ids, overflows, false)
		} else if !overflows {
			q.accept(&a)
		}
		if outcome = Queued; overflows {
			full.imported = append(full.imported, q)
		}
		q.vhost.imported++
	}
	v.arrivals += to.count()
	v.Work += to.count() * handlingWork
	v.EndMessage(m)
	if len(refused) > 0 {
		outcome = Refused
	}
	if state.receipt != nil {
		state.receipt.note(to, refused)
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

// accept takes a message into the queue, to be delayed or offered.
func (q *liveQueue) accept(a *queue.Arrival) {
	var e queue.Entry
	v := q.vhost
	if q.Admit(a, q.survivesRestart(), &e); a.Tag != 0 && q == v.parking.queue {
		v.parking.count(a.Tag, +1)
	}
	if a.DueAt <= v.Now {
		// If a crash took back a message that a consumer has seen, its second copy would look like a first.
		q.offer(&e, a, q.memory != nil || a.Redone || a.AfterCommit)
		return
	}
	q.Delay(&e, a.DueAt)
	q.wakeForDelayed()
	q.markDirty()
}

// offer hands a message straight to a waiting consumer, or else makes it wait among the ready ones. With
// onlyCommitted, a stored message waits at least until its arrival is committed.
func (q *liveQueue) offer(e *queue.Entry, a *queue.Arrival, onlyCommitted bool) {
	v := q.vhost
	if q.Stream != nil {
		q.Stream.Append(e)
		q.markDirty()
		return
	}
	var consumers *roundRobin
	if onlyCommitted && !e.Transient && e.Expires != v.Now {
		q.HoldUntilCommitted(e)
		q.heldBack = true
	} else if q.Depth.Ready == 0 && (e.Expires == 0 || e.Expires >= v.Now) {
		consumers = q.readyRoundRobin()
	}
	// A message with a TTL of zero cannot wait for the budget.
	if budget := v.budgetFor(e.Size); budget != nil && consumers != nil && e.Expires != v.Now {
		if budget.Reserve(q, int(e.Size), a.Message.Body, q.dispatchNow) {
			defer budget.Release(int(e.Size))
		} else {
			consumers = nil
		}
	}
	var consumer *Consumer
	if consumers != nil && q.selective > 0 {
		consumer = q.nextTaker(e, v.visible(a.Message))
		q.passedOver.unblock()
	} else if consumers != nil {
		consumer = consumers.next()
	}
	if consumer == nil {
		if q.Enqueue(e, a) {
			q.noteSlowConsumer()
		}
		q.markDirty()
		return
	}
	settled := consumer.settlesOnSending(a.Message)
	q.Bypass(e, a, settled)
	if consumer.deliver(e, v.visible(a.Message), settled); message.IsLarge(int(e.Size)) {
		// It has filled the connection by itself, so the next would have to wait in the queue, and perhaps be stored.
		q.congestedBy = consumer.session.connection
		q.noteSlowConsumer()
	}
}
