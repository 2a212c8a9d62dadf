package transport

import (
	"github.com/warrenmq/warren/broker/internal/message"
)

// bodyID is a body that is being sent. A fanout shares one among many connections, and it counts once.
type bodyID struct {
	start *byte
	size  int
}

func idOf(body []byte) bodyID { return bodyID{&body[0], len(body)} }

// sendBudget is for the bodies that wait for clients, and is the engine.Budget.
type sendBudget struct {
	budget
	// pins counts the connections that have each body.
	pins map[bodyID]int
	// requests has the requesters that are waiting, or that have been admitted and have yet to retry.
	requests map[any]*waiter
}

// Reserve always succeeds for a body that is already counted, since that takes no more memory.
func (b *sendBudget) Reserve(requester any, size int, body []byte, retry func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if body != nil && b.pins[idOf(body)] > 0 {
		b.used += size
		return true
	}
	earlier := b.requests[requester]
	isRetry := earlier != nil
	if isRetry {
		if !earlier.admitted {
			return false
		}
		delete(b.requests, requester)
		b.used -= earlier.size // the retry may be for a different message
	}
	if b.take(size, isRetry) {
		return true
	}
	c := &waiter{size: size}
	c.admit = func() {
		go func() { // it ends after one dispatch, or with its basic.get
			defer b.releaseUnused(requester, c)
			retry()
		}()
	}
	b.requests[requester] = c
	b.enqueue(c, isRetry)
	return false
}

// releaseUnused gives back room that was granted to a requester whose retry did not use it.
func (b *sendBudget) releaseUnused(requester any, c *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests[requester] == c {
		delete(b.requests, requester)
		b.release(c.size)
	}
}

// Release ends a reservation.
func (b *sendBudget) Release(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(size)
}

// Pin counts a large body against the send budget, until Unpin or the connection's end. Any goroutine may call both.
func (c *Conn) Pin(body []byte) {
	if message.IsLarge(len(body)) {
		c.server.sending.pin(c, idOf(body))
	}
}

// Unpin undoes one Pin.
func (c *Conn) Unpin(body []byte) {
	if message.IsLarge(len(body)) {
		c.server.sending.unpin(c, idOf(body))
	}
}

func (b *sendBudget) pin(c *Conn, id bodyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.allocationOf(c)
	if s.bodies == nil {
		s.bodies = map[bodyID]int{}
	}
	if s.bodies[id]++; s.bodies[id] > 1 {
		return
	}
	s.bytes += id.size
	if b.pins[id]++; b.pins[id] == 1 {
		b.used += id.size
	}
}

func (b *sendBudget) unpin(c *Conn, id bodyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.allocations[c]; s != nil {
		if s.bodies[id]--; s.bodies[id] == 0 {
			b.drop(c, s, id)
		}
	}
}

func (b *sendBudget) unpinAll(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.allocations[c]; s != nil {
		for id := range s.bodies {
			b.drop(c, s, id)
		}
	}
}

func (b *sendBudget) drop(c *Conn, s *allocation, id bodyID) {
	delete(s.bodies, id)
	if s.bytes -= id.size; s.bytes == 0 {
		delete(b.allocations, c)
	}
	if b.pins[id]--; b.pins[id] == 0 {
		delete(b.pins, id)
		b.release(id.size)
	}
}

// hasHeadroom reports whether so many more bytes would leave half of the budget to others.
func (b *sendBudget) hasHeadroom(size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used-b.overcommit+size <= b.limit/2
}

// reviewReceivers allows more time the further the budget is overcommitted. A socket takes bytes
// in bursts, so a slow client looks stalled for seconds at a time.
func (b *sendBudget) reviewReceivers() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.review(min(1+2*b.overcommit/b.limit, maxGraceReviews), func(c *Conn) (uint64, bool) { return c.Out.sent.Load(), true })
}
