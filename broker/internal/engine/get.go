package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
)

// endCheckInterval is how soon a get that waits for room notices the end of its connection.
const endCheckInterval = 50 * time.Millisecond

// What a get has to wait for.
var (
	errUncommitted = errors.New("the first message is not committed yet")
	errNoBudget    = errors.New("no room for a large body")
	errUnread      = errors.New("the first message is on the disk")
)

// maxGetFetches is how often a get gives up the lock to read. Others may take its message meanwhile, so after that it keeps the lock.
const maxGetFetches = 3

// Get takes one message, and reports whether there was one. got runs under the vhost's lock, and
// learns how many are still ready.
func (s *Session) Get(queueName string, noAck bool, got func(d *Delivery, ready int64)) (found bool, err error) {
	c := s.connection
	var g waitingGet
	defer g.leave()
	err = c.run(func(v *vhost) error {
		for {
			q, err := s.queueToGet(queueName, noAck)
			if err != nil {
				return err
			}
			if v.leaseExpired {
				err = cmp.Or(v.unlockWhile(func(sectionResult) { time.Sleep(leaseRetryInterval) }), c.endReason())
			} else if found, err = s.get(q, noAck, &g, got); errors.Is(err, errNoBudget) {
				err = g.await(c)
			} else if errors.Is(err, errUnread) {
				g.fetches++
				err = q.fetchFor(g.fetch)
			} else if errors.Is(err, errUncommitted) {
				closed := v.unlockWhile(func(sectionResult) { err = v.engine.Sync() })
				err = cmp.Or(err, closed)
			} else if found || !v.QuotaUsed() {
				return err
			} else if err == nil {
				err = v.yield() // the quota ran out among expired messages
			}
			if err != nil {
				return err
			}
		}
	})
	return found, err
}

func (s *Session) queueToGet(name string, noAck bool) (*liveQueue, error) {
	q, err := s.connection.queue(auth.Read, name)
	switch {
	case err != nil:
		return nil, err
	case q.Stream != nil:
		return nil, q.refuseInStream("basic.get")
	case q.Type.NoGetWithSingleActiveConsumer && q.Settings.SingleActiveConsumer:
		return nil, refuse(Locked, "%s has a single active consumer, and cannot be read by get", q.describe())
	case !noAck && s.hasTooManyUnacked():
		return nil, refuse(Precondition, "the channel holds %d unacknowledged messages, which is all that --memory-limit allows", s.unacked.live)
	}
	return q, nil
}

func (s *Session) get(q *liveQueue, noAck bool, g *waitingGet, got func(*Delivery, int64)) (found bool, err error) {
	if q.markUsed(); q.Depth.Ready == 0 && q.vhost.HasPassed(q.NextDue()) {
		q.releaseDue(true)
	}
	counter := stats.Got
	if noAck {
		counter = stats.GotNoAck
	}
	mayFetch := g.fetches < maxGetFetches
	if front := q.Front(); front != nil && front.Peek() == nil && mayFetch {
		g.fetch = front.PlanPageIn(false)
		return false, errUnread
	}
	for front := q.unexpiredFront(true, false); front != nil; front = q.unexpiredFront(true, false) {
		first := front.Peek()
		if first == nil {
			front.PageIn()
			continue
		}
		if front.AwaitedCommit() != 0 {
			return false, errUncommitted
		}
		if budget := q.vhost.budgetFor(first.Size); budget != nil && s.connection.client != nil {
			if !g.reserve(budget, first) {
				return false, errNoBudget
			}
		}
		if mayFetch && !front.IsAtHand() {
			g.fetch = front.PlanLoad()
			return false, errUnread
		}
		if e, m := q.take(front); m != nil {
			q.markDirty()
			if !s.send(q, &e, m, nil, counter, got) {
				return false, errUndeliverable
			}
			return true, nil
		}
	}
	if !q.vhost.QuotaUsed() {
		s.count(&q.Meter, stats.GotEmpty, 1)
	}
	return false, q.vhost.ReadErr
}

// waitingGet is what a get keeps while it gives up the lock.
type waitingGet struct {
	// The channels are for its place in the budget's queue, and are made when it first meets a large body.
	granted, done chan struct{}
	// room is what it holds of the budget.
	budget Budget
	room   int

	fetch   *store.Fetch
	fetches int
}

func (g *waitingGet) reserve(budget Budget, e *queue.Entry) bool {
	if g.room >= int(e.Size) {
		return true
	}
	if g.releaseRoom(); g.granted == nil {
		g.granted, g.done = make(chan struct{}), make(chan struct{})
	}
	turn, done := g.granted, g.done
	reserved := budget.Reserve(turn, int(e.Size), e.CachedBody(), func() {
		select {
		case turn <- struct{}{}:
			<-done
		case <-done:
		}
	})
	if reserved {
		g.budget, g.room = budget, int(e.Size)
	}
	return reserved
}

func (g *waitingGet) releaseRoom() {
	if g.room > 0 {
		g.budget.Release(g.room)
		g.room = 0
	}
}

// await gives up the lock until the budget has room for the get. It gives an error if the connection ends first.
func (g *waitingGet) await(c *Connection) (err error) {
	closed := c.vhost.unlockWhile(func(sectionResult) {
		for ; err == nil; err = c.endReason() {
			select {
			case <-g.granted:
				return
			case <-time.After(endCheckInterval):
			}
		}
	})
	return cmp.Or(err, closed)
}

func (g *waitingGet) leave() {
	if g.releaseRoom(); g.done != nil {
		close(g.done)
	}
}
