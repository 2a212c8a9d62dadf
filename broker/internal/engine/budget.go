package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// Budget bounds the memory of the large bodies that are on their way to clients. Its methods do not block.
type Budget interface {
	// Reserve makes room for a body, which is nil if it has not been read yet. If there is no room, the caller is
	// queued. retry is later called on a goroutine of its own, and the room is kept for the caller until retry returns.
	Reserve(asker any, size int, body []byte, retry func()) bool
	// Release must follow each Reserve that succeeded, once the client's connection counts the body.
	Release(size int)
}

// endCheckInterval is how soon a get that waits for room notices the end of its connection.
const endCheckInterval = 50 * time.Millisecond

var errNoBudget = errors.New("no room for a large body")

// budgetFor gives nil if a body of that size needs no room.
func (v *vhost) budgetFor(size int32) Budget {
	if !message.IsLarge(int(size)) {
		return nil
	}
	return v.engine.config.Budget
}

// cachedBody is nil if only the store has the message.
func cachedBody(e *queue.Entry) []byte {
	if m := e.Cached(); m != nil {
		return m.Body
	}
	return nil
}

// dispatchWithBudget is the retry of a Reserve. It dispatches before it returns, since the room is kept only that long.
func (q *liveQueue) dispatchWithBudget() {
	_ = q.vhost.run(nil, func(*vhost) error { q.markDirty(); return nil }) // a closed vhost delivers nothing
}

// waitingGet is a get's place in the budget's queue. Its channels are made when it first meets a large body.
type waitingGet struct{ granted, done chan struct{} }

func (g *waitingGet) reserve(budget Budget, e *queue.Entry) bool {
	if g.granted == nil {
		g.granted, g.done = make(chan struct{}), make(chan struct{})
	}
	turn, done := g.granted, g.done
	return budget.Reserve(turn, int(e.Size), cachedBody(e), func() {
		select {
		case turn <- struct{}{}:
			<-done
		case <-done:
		}
	})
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
	if g.done != nil {
		close(g.done)
	}
}
