package transport

import "github.com/warrenmq/warren/broker/internal/message"

// Reserve sets how many bytes the connection may have of large bodies that the engine has not taken.
// For more than before it may have to wait, which fails only if the connection ends. Nothing may
// point into the inbox, and no finished message may be pending.
func (c *Conn) Reserve(size int) error {
	if size > 0 {
		size += ReadBufferBytes // which is held for as long as a body arrives
	}
	b := &c.server.receiving
	waiting, admitted := b.resize(c, size)
	if waiting == nil {
		return nil
	}
	c.In.Shrink()
	c.Flush()
	select {
	case <-admitted:
		return nil
	case <-c.ended:
		b.cancel(waiting)
		return c.Reason(nil)
	}
}

// IsLarge reports whether a body of that size needs a reservation.
func IsLarge(size int) bool { return size > message.MaxBorrowedBody }

// receiveBudget is for the bodies that clients send.
type receiveBudget struct{ budget }

// resize gives a claim if the connection has to wait. One that holds a share goes to the front of
// the line, because it can give that back only by going on.
func (b *receiveBudget) resize(c *Conn, size int) (waiting *waiter, admitted <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.allocationOf(c)
	more, holds := size-s.bytes, s.bytes > 0
	if more <= 0 {
		if s.bytes = size; size == 0 {
			delete(b.allocations, c)
		}
		if more < 0 {
			b.release(-more)
		}
		return nil, nil
	}
	if b.take(more, holds) {
		s.bytes = size
		return nil, nil
	}
	turn := make(chan struct{})
	waiting = &waiter{size: more, allocation: s, admit: func() {
		s.bytes = size
		close(turn)
	}}
	if b.enqueue(waiting, holds); waiting.admitted {
		return nil, nil
	}
	return waiting, turn
}

func (b *receiveBudget) cancel(waiting *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !waiting.admitted {
		b.dequeue(waiting)
		b.admitWaiters()
	}
}

// reviewSenders does not blame a client for the time that its message waits for the disk.
// During a memory alarm it lets Relieve act first.
func (b *receiveBudget) reviewSenders(shortOfMemory bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	patience := 1
	if shortOfMemory {
		patience = maxGraceReviews
	}
	b.review(patience, func(c *Conn) (uint64, bool) { return c.In.received.Load(), c.waitsForClient() })
}
