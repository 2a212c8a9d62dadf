package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
)

// transaction is what a session has done since its last commit. Messages are routed when they are
// published, and reach their queues at the commit.
type transaction struct {
	// The messages are in publishes or, from when they outgrow a share of work or the cache, all in the journal.
	publishes []heldPublish
	journal   *journal
	messages  int
	bytes     int
	// failure is why the broker has dropped the messages.
	failure error

	answers []Settlement
	// answeredUpTo is the tag of the last multiple answer, before which the next need not look.
	answeredUpTo uint64
}

type heldPublish struct {
	message   *message.Message
	traits    traits
	mandatory bool
	targets   targets // nil in the place of one of its own that is gone
}

// Returner is given each mandatory message of a transaction that reached no queue. It runs with no
// lock held, and may wait for the client.
type Returner func(*message.Message)

var errPartialCommit = refuse(Precondition, "partial tx completion: a queue was full or has been deleted")

var errNoTransaction = refuse(Precondition, "channel is not transactional")

// UseTransactions makes the session's publishes and answers wait for Commit.
func (s *Session) UseTransactions() error {
	return s.connection.act(func(*vhost) error {
		if s.confirming {
			return refuse(Precondition, "cannot switch from confirm to tx mode")
		}
		if s.transaction == nil {
			s.transaction = &transaction{}
		}
		return nil
	})
}

func (s *Session) holdPublish(p *Publication, traits traits, to *targets) error {
	t, v := s.transaction, s.connection.vhost
	if limit := v.engine.config.MaxTransactionBytes; t.bytes > limit {
		return refuse(Precondition, "the transaction holds more than the limit of %d bytes; commit more often", limit)
	} else if t.failure != nil {
		return t.failure
	}
	weight := int(weightOf(&p.Message)) + entryOverhead*(1+to.count())
	fits := (t.messages == 0 || t.bytes+weight <= v.engine.config.ShareBytes) && int64(weight) <= v.engine.cache.free.Load()/2
	if t.journal == nil && !fits {
		s.startJournal()
	}
	t.messages, t.bytes = t.messages+1, t.bytes+weight
	if t.journal != nil {
		v.stage(t.journal, heldPublish{&p.Message, traits, p.Mandatory, *to})
	} else {
		kept := targets{slices.Clone(to.own), slices.Clone(to.imported)}
		t.publishes = append(t.publishes, heldPublish{p.Message.Clone(), traits, p.Mandatory, kept})
		v.engine.cache.free.Add(-int64(weight))
	}
	return nil
}

// holdAnswer keeps the answer to the delivery at a position and, if it is multiple, to those before.
func (s *Session) holdAnswer(a Settlement, last int) {
	t, first := s.transaction, last
	if a.Multiple {
		first, t.answeredUpTo = s.unacked.from(t.answeredUpTo), s.unacked.At(last).tag
	}
	for i := first; i <= last; i++ {
		if u := s.unacked.At(i); u.open() {
			u.answered = true
			t.answers = append(t.answers, Settlement{Tag: u.tag, Disposition: a.Disposition})
		}
	}
}

// takePublishes empties the transaction of its messages, and gives them.
func (s *Session) takePublishes() (held []heldPublish, staged *journal) {
	t, v := s.transaction, s.connection.vhost
	if held, staged = t.publishes, t.journal; staged == nil {
		v.engine.cache.free.Add(int64(t.bytes))
	} else {
		delete(v.staging, s)
	}
	t.publishes, t.journal, t.messages, t.bytes = nil, nil, 0, 0
	return held, staged
}

func (s *Session) dropPublishes() {
	if _, staged := s.takePublishes(); staged != nil {
		s.connection.vhost.write().DeleteQueue(staged.queue)
	}
}

// join is joinFor for all the messages that the transaction has in memory.
func (t *transaction) join(v *vhost) bool {
	for i := range t.publishes {
		if !v.joinFor(&t.publishes[i].targets) {
			return false
		}
	}
	return true
}

// commitment is a transaction's messages on their way to their queues.
type commitment struct {
	returned []*message.Message
	partial  bool
}

func (c *commitment) apply(v *vhost, p heldPublish) {
	routed := len(p.targets.own)
	p.targets.own = slices.DeleteFunc(p.targets.own, func(q *queue) bool { return q == nil || q.deleted })
	outcome, _ := v.enqueue(p.message, p.traits, &p.targets)
	c.partial = c.partial || outcome == Refused || len(p.targets.own) < routed
	if outcome == Unroutable && p.mandatory {
		c.returned = append(c.returned, p.message)
	}
}

func (c *commitment) sendReturns(to Returner) {
	for _, m := range c.returned {
		to(m)
	}
	c.returned = nil
}

// Commit applies the transaction, all of it or after a crash none, and returns once it is stored.
func (s *Session) Commit(returner Returner) error {
	var c commitment
	err := s.connection.change(func(v *vhost) error {
		t := s.transaction
		if t == nil {
			return errNoTransaction
		}
		if err := cmp.Or(s.connection.waitUntil(func() bool { return t.join(v) }), t.failure); err != nil {
			return err
		}
		held, staged := s.takePublishes()
		for _, p := range held {
			c.apply(v, p)
		}
		inShares := staged != nil && staged.commit(v.engine.store, v.write(), journalOfTransaction, v.name)
		v.indivisible = true
		owing := s.settleAnswers(t.answers)
		*t = transaction{}
		if staged != nil {
			err := v.applyStaged(staged, &c, inShares, func(wait func(holdResult), guests ...*vhost) {
				s.connection.unlocked(func(ended holdResult) {
					c.sendReturns(returner)
					wait(ended)
				}, guests...)
			})
			if err != nil {
				return err
			}
		}
		return s.connection.passOnDeferred(owing)
	})
	if c.sendReturns(returner); err == nil && c.partial {
		return errPartialCommit
	}
	return err
}

// settleAnswers gives the queues in which that has left dead letters pending.
func (s *Session) settleAnswers(answers []Settlement) (owing []*queue) {
	for _, a := range answers {
		i := s.unacked.find(a.Tag)
		q := s.unacked.At(i).lane.queue
		before := q.pendingDeadLetters.Len()
		if s.settle(i, a.Disposition, nil); q.pendingDeadLetters.Len() > before && (len(owing) == 0 || owing[len(owing)-1] != q) {
			owing = append(owing, q)
		}
	}
	s.unacked.sweep()
	return owing
}

// passOnDeferred returns when the queues have passed on the dead letters that they can, so that the
// client may delete them next.
func (c *Connection) passOnDeferred(owing []*queue) error {
	for _, q := range owing {
		for pending := -1; q.awaited != nil || pending != q.pendingDeadLetters.Len() && q.pendingDeadLetters.Len() > 0; q.retryDeadLetters() {
			if err := c.yield(q.awaited...); err != nil {
				return err
			}
			pending = q.pendingDeadLetters.Len()
		}
	}
	return nil
}

// passOnAwaited keeps the dead letters that only wait for an importer's lock from going with their queue.
func (c *Connection) passOnAwaited(q *queue) error {
	if q.awaited == nil {
		return nil
	}
	return c.passOnDeferred([]*queue{q})
}

// Rollback drops the transaction's publishes. What it answered is unacknowledged again.
func (s *Session) Rollback() error {
	return s.connection.act(func(*vhost) error {
		t := s.transaction
		if t == nil {
			return errNoTransaction
		}
		s.dropPublishes()
		for _, a := range t.answers {
			s.unacked.At(s.unacked.find(a.Tag)).answered = false
		}
		*t = transaction{}
		return nil
	})
}
