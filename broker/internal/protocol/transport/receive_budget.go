package transport

// Reserve sets how many bytes of the receive budget the connection holds. To get more it may have
// to wait, which fails only if the connection ends. Nothing may point into the read buffer.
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

// receiveBudget is for the bodies that clients send.
type receiveBudget struct{ budget }

// resize gives a waiter if there is no room yet. A connection that already holds some goes first,
// because it can give that back only by finishing its message.
func (b *receiveBudget) resize(c *Conn, size int) (waiting *waiter, admitted <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.allocationOf(c)
	more, hasSome := size-s.bytes, s.bytes > 0
	if more <= 0 {
		if s.bytes = size; size == 0 {
			delete(b.allocations, c)
		}
		if more < 0 {
			b.release(-more)
		}
		return nil, nil
	}
	if b.take(more, hasSome) {
		s.bytes = size
		return nil, nil
	}
	granted := make(chan struct{})
	waiting = &waiter{size: more, allocation: s, admit: func() {
		s.bytes = size
		close(granted)
	}}
	if b.enqueue(waiting, hasSome); waiting.admitted {
		return nil, nil
	}
	return waiting, granted
}

func (b *receiveBudget) cancel(waiting *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !waiting.admitted {
		b.dequeue(waiting)
		b.admitWaiters()
	}
}

// reviewSenders does not count the time for which a client's message waits for the disk. During a
// memory alarm it gives WatchConnections time to close stuck connections first.
func (b *receiveBudget) reviewSenders(shortOfMemory bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	graceReviews := 1
	if shortOfMemory {
		graceReviews = maxGraceReviews
	}
	b.review(graceReviews, func(c *Conn) (uint64, bool) { return c.In.received.Load(), c.waitsForClient() })
}
