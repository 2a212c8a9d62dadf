package transport

import (
	"slices"
	"sync"
	"sync/atomic"
)

// budget is a weighted semaphore for the bytes of the large bodies that are in flight in one
// direction. Waiters are served in order. One body always fits, whatever its size.
type budget struct {
	limit int
	// contended says that there are waiters.
	contended atomic.Bool

	mu          sync.Mutex // guards the fields below, and all allocations and waiters
	used        int
	allocations map[*Conn]*allocation
	waiters     []*waiter
	// waitersBytes is the part of used that belongs to connections that are waiting for more.
	waitersBytes int
	// overcommit is the part of used that does not count, because stalled clients hold it.
	overcommit int
	// idleReviews counts the reviews since anything moved. A release sets it to -1.
	idleReviews int
}

// allocation is what one connection holds of a budget.
type allocation struct {
	bytes int
	// bodies counts the connection's references to each body that it is sending.
	bodies  map[bodyID]int
	waiting bool
	// moved is the connection's byte count at the last review, if there has been one.
	moved    uint64
	reviewed bool
}

// waiter is a request for room that could not be granted at once.
type waiter struct {
	size int
	// allocation is set if the request is to enlarge one.
	allocation *allocation
	// admit is called under the budget's lock, and must not block.
	admit    func()
	admitted bool
}

func (b *budget) allocationOf(c *Conn) *allocation {
	s := b.allocations[c]
	if s == nil {
		if s = new(allocation); b.allocations == nil {
			b.allocations = map[*Conn]*allocation{}
		}
		b.allocations[c] = s
	}
	return s
}

func (b *budget) waiterCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiters)
}

// fits is also true if every holder is waiting for more, since none of them would ever make room.
func (b *budget) fits(size int) bool {
	counted := b.used - b.overcommit
	return counted+size <= b.limit || counted <= b.waitersBytes
}

// take uses room if there is enough. Only a caller that may go first can overtake the waiters.
func (b *budget) take(size int, first bool) bool {
	if !first && len(b.waiters) > 0 || !b.fits(size) {
		return false
	}
	b.used += size
	return true
}

func (b *budget) enqueue(c *waiter, first bool) {
	at := len(b.waiters)
	if first {
		at = 0
	}
	if b.waiters = slices.Insert(b.waiters, at, c); c.allocation != nil {
		c.allocation.waiting = true
		b.waitersBytes += c.allocation.bytes
	}
	b.admitWaiters()
}

func (b *budget) dequeue(c *waiter) {
	at := slices.Index(b.waiters, c)
	if b.waiters = slices.Delete(b.waiters, at, at+1); c.allocation != nil {
		c.allocation.waiting = false
		b.waitersBytes -= c.allocation.bytes
	}
}

func (b *budget) release(size int) {
	b.used, b.idleReviews = b.used-size, -1
	b.admitWaiters()
}

// admitWaiters grants requests in order, for as long as there is room.
func (b *budget) admitWaiters() {
	for len(b.waiters) > 0 && b.take(b.waiters[0].size, true) {
		c := b.waiters[0]
		b.dequeue(c)
		c.admitted = true
		c.admit()
	}
	b.contended.Store(len(b.waiters) > 0)
}

// review keeps stalled clients from blocking all others. After graceReviews in which nothing has moved, a
// part of what they hold stops counting until they move or leave. If that raises the memory alarm, closeStuck
// closes them. progress gives a connection's byte count, and whether the broker is waiting for its client.
func (b *budget) review(graceReviews int, progress func(*Conn) (moved uint64, upToClient bool)) {
	stalled := 0
	for c, s := range b.allocations {
		switch moved, upToClient := progress(c); {
		case s.waiting:
			s.reviewed = false
		case s.reviewed && upToClient && moved-s.moved < stuckBytes:
			s.moved, stalled = moved, stalled+s.bytes
		default:
			s.moved, s.reviewed, b.idleReviews = moved, true, -1
		}
	}
	if b.idleReviews++; b.idleReviews >= graceReviews && len(b.waiters) > 0 {
		b.overcommit, b.idleReviews = b.overcommit+max(b.waiters[0].size, b.limit/4), 0
	}
	b.overcommit = min(b.overcommit, stalled, b.used)
	b.admitWaiters()
}
