package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// Transaction collects publishes and settlements, which take effect together at Commit. A message is
// routed when it is published, and reaches its queues at the commit. After Commit or Rollback the
// transaction is empty, and can be used again. It is guarded by the vhost's lock.
type Transaction struct {
	// session publishes for it. That is its channel or, for one from Begin, a session that is not listed.
	session *Session
	// ofChannel marks the transaction of an AMQP 0-9-1 channel. It has the limit on bytes to itself,
	// and may settle the deliveries of a consumer that has been cancelled.
	ofChannel bool

	// The messages are in publishes. Once they outgrow the quota or the cache, they are all in the journal.
	publishes []pendingPublish
	journal   *journal
	messages  int
	bytes     int
	// failure is why the broker has dropped the messages.
	failure     error
	settlements []pendingSettlement
}

type pendingSettlement struct {
	session     *Session
	tag         uint64
	disposition Disposition
}

// delivery is nil if the end of its session or its consumer has requeued it.
func (h pendingSettlement) delivery() *unacked {
	list := &h.session.unacked
	if i := list.find(h.tag); i >= 0 && list.At(i).queue != nil && !h.session.closed {
		return list.At(i)
	}
	return nil
}

type pendingPublish struct {
	message    *message.Message
	attributes queue.Attributes
	mandatory  bool
	targets    targets // a queue of this vhost that has gone is nil
}

// Returner is given each mandatory message of a transaction that reached no queue. It runs with no
// lock held, and may wait for the client.
type Returner func(*message.Message)

var errPartialCommit = refuse(Precondition, "partial tx completion: a queue was full or has been deleted")

var errNoTransaction = refuse(Precondition, "channel is not transactional")

// ErrConsumerEnded refuses the commit of a transaction that settles a delivery whose consumer or session has ended.
var ErrConsumerEnded = refuse(Precondition, "the transaction settles a delivery of a consumer that has ended")

// Begin opens a transaction that is tied to no session. Any number may be open, and together they may
// hold MaxTransactionBytes. Closing the connection rolls them back.
func (c *Connection) Begin() *Transaction {
	t := &Transaction{}
	t.session = &Session{connection: c, transaction: t}
	return t
}

// Publish is Session.Publish for messages that wait for Commit.
func (t *Transaction) Publish(batch []Publication) (taken int, err error) {
	taken, _, err = t.session.Publish(batch)
	return taken, err
}

// Settle is Session.Settle, on any session of the connection, for settlements that wait for Commit.
// Until the transaction ends, nothing else can settle those deliveries.
func (t *Transaction) Settle(s *Session, settlements ...Settlement) error {
	return t.session.connection.run(func(*vhost) error { return s.settleEach(settlements, t) })
}

// UseTransactions makes the session's publishes and settlements wait for Commit.
func (s *Session) UseTransactions() error {
	return s.connection.run(func(*vhost) error {
		if s.confirming.Load() {
			return refuse(Precondition, "cannot switch from confirm to tx mode")
		}
		if s.transaction == nil {
			s.transaction = &Transaction{session: s, ofChannel: true}
		}
		return nil
	})
}

func (t *Transaction) addPublish(p *Publication, attributes queue.Attributes, to *targets) error {
	c, v := t.session.connection, t.session.connection.vhost
	switch limit := v.engine.config.MaxTransactionBytes; {
	case t.ofChannel && t.bytes > limit:
		return refuse(Precondition, "the transaction holds more than the limit of %d bytes; commit more often", limit)
	case !t.ofChannel && c.transactionBytes > limit:
		return refuse(Precondition, "the open transactions hold more than the limit of %d bytes; commit more often", limit)
	case t.failure != nil:
		return t.failure
	}
	weight := queue.Weight(&p.Message, 1+to.count())
	fits := (t.messages == 0 || t.bytes+weight <= v.engine.config.QuotaBytes) && int64(weight) <= v.engine.cache.Free.Load()/2
	if t.journal == nil && !fits {
		t.startJournal()
	}
	t.messages, t.bytes = t.messages+1, t.bytes+weight
	if !t.ofChannel {
		if c.transactions == nil {
			c.transactions = map[*Transaction]struct{}{}
		}
		c.transactions[t], c.transactionBytes = struct{}{}, c.transactionBytes+weight
	}
	if t.journal != nil {
		v.stage(t.journal, pendingPublish{&p.Message, attributes, p.Mandatory, *to})
	} else {
		kept := targets{slices.Clone(to.own), slices.Clone(to.imported)}
		t.publishes = append(t.publishes, pendingPublish{p.Message.Clone(), attributes, p.Mandatory, kept})
		v.engine.cache.Free.Add(-int64(weight))
	}
	return nil
}

// addSettlement keeps the settlement of the delivery at a position and, if it is multiple, of those before.
func (t *Transaction) addSettlement(s *Session, a Settlement, last int) {
	first := last
	if a.Multiple {
		first, s.settledInTxUpTo = s.unacked.from(s.settledInTxUpTo), s.unacked.At(last).tag
	}
	for i := first; i <= last; i++ {
		if u := s.unacked.At(i); u.open() {
			u.inTransaction = true
			t.settlements = append(t.settlements, pendingSettlement{s, u.tag, a.Disposition})
		}
	}
}

// takePublishes empties the transaction of its messages, and gives them.
func (t *Transaction) takePublishes() (held []pendingPublish, staged *journal) {
	c, v := t.session.connection, t.session.connection.vhost
	if held, staged = t.publishes, t.journal; staged == nil {
		v.engine.cache.Free.Add(int64(t.bytes))
	} else {
		delete(v.staging, t)
	}
	if !t.ofChannel {
		delete(c.transactions, t)
		c.transactionBytes -= t.bytes
	}
	t.publishes, t.journal, t.messages, t.bytes = nil, nil, 0, 0
	return held, staged
}

func (t *Transaction) dropPublishes() {
	if _, staged := t.takePublishes(); staged != nil {
		t.session.connection.vhost.Tx().DeleteQueue(staged.queue)
	}
}

// tryLockTargets tries to lock the vhosts of all the messages that the transaction has in memory.
func (t *Transaction) tryLockTargets(v *vhost) bool {
	for i := range t.publishes {
		if !v.tryLockTargets(&t.publishes[i].targets) {
			return false
		}
	}
	return true
}

// commitResult is what the client must be told of a commit: the messages to return, and whether a queue missed one.
type commitResult struct {
	returned []*message.Message
	partial  bool
}

func (c *commitResult) apply(v *vhost, p pendingPublish) {
	routed := len(p.targets.own)
	p.targets.own = slices.DeleteFunc(p.targets.own, func(q *liveQueue) bool { return q == nil || q.deleted })
	lacksQueue := len(p.targets.own) < routed
	filters, stopped := v.takeFilters(p.message, p.attributes, &p.targets)
	if stopped && p.targets.count() == 0 {
		return
	}
	outcome, _ := v.enqueue(p.message, &p.attributes, &p.targets, overflowState{})
	if outcome == Queued {
		rememberAt(filters, p.message, p.attributes)
	}
	c.partial = c.partial || outcome == Refused || lacksQueue
	if outcome == Unroutable && p.mandatory {
		c.returned = append(c.returned, p.message)
	}
}

func (c *commitResult) sendReturns(to Returner) {
	for _, m := range c.returned {
		to(m)
	}
	c.returned = nil
}

// Commit commits the session's transaction.
func (s *Session) Commit(returner Returner) error {
	if s.transaction == nil {
		return errNoTransaction
	}
	return s.transaction.Commit(returner)
}

// Commit applies the transaction, all of it or after a crash none, and returns once it is stored.
// If it is refused before anything is applied, it is rolled back.
func (t *Transaction) Commit(returner Returner) error {
	var c commitResult
	err := t.session.connection.update(func(v *vhost) error {
		if err := cmp.Or(v.relockUntil(func() bool { return t.tryLockTargets(v) }), t.failure, t.checkSettlements()); err != nil {
			t.rollback()
			return err
		}
		held, staged := t.takePublishes()
		for _, p := range held {
			c.apply(v, p)
		}
		inSteps := staged != nil && staged.commit(v.engine.store, v.Tx(), catalog.TransactionJournal, v.name)
		v.mustBeAtomic = true
		pending := t.applySettlements()
		if staged != nil {
			if err := v.applyStaged(staged, &c, inSteps, func() { c.sendReturns(returner) }); err != nil {
				return err
			}
		}
		return v.flushDeadLetters(pending)
	})
	if c.sendReturns(returner); err == nil && c.partial {
		return errPartialCommit
	}
	return err
}

func (t *Transaction) checkSettlements() error {
	for _, h := range t.settlements {
		if u := h.delivery(); u == nil || !t.ofChannel && u.consumer != nil && u.consumer.cancelled {
			return ErrConsumerEnded
		}
	}
	return nil
}

// applySettlements gives the queues in which that has left dead letters pending.
func (t *Transaction) applySettlements() (pending []*liveQueue) {
	for _, h := range t.settlements {
		s := h.session
		i := s.unacked.find(h.tag)
		q := s.unacked.At(i).queue
		before := q.PendingDeadLetters()
		if s.settle(i, h.disposition, nil); q.PendingDeadLetters() > before && (len(pending) == 0 || pending[len(pending)-1] != q) {
			pending = append(pending, q)
		}
		s.unacked.compact()
	}
	t.settlements = nil
	return pending
}

// Rollback rolls back the session's transaction.
func (s *Session) Rollback() error {
	if s.transaction == nil {
		return errNoTransaction
	}
	s.transaction.Rollback()
	return nil
}

// Rollback drops the transaction's publishes. What it settled is unacknowledged again.
func (t *Transaction) Rollback() {
	c := t.session.connection
	c.vhost.lock(c)
	defer c.vhost.unlock()
	t.rollback()
}

func (t *Transaction) rollback() {
	t.dropPublishes()
	for _, h := range t.settlements {
		if u := h.delivery(); u != nil {
			u.inTransaction, h.session.settledInTxUpTo = false, 0
		}
	}
	t.settlements, t.failure = nil, nil
}
