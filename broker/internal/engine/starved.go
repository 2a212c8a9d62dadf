package engine

import "github.com/warrenmq/warren/broker/internal/deque"

// blockedConsumers has the consumers that wait for room which they share: a connection's or a session's.
type blockedConsumers struct {
	waiting   deque.Deque[*Consumer]
	cancelled int
}

func (l *blockedConsumers) add(c *Consumer) {
	c.blockedIn = l
	l.waiting.Push(c)
}

// unblock offers the room to all of them. The first may well take it all, so another is first each time.
func (l *blockedConsumers) unblock() {
	if l.waiting.Len() > 1 {
		l.waiting.Push(l.waiting.Pop())
	}
	for l.cancelled = 0; l.waiting.Len() > 0; {
		c := l.waiting.Pop()
		c.blockedIn = nil
		c.markReady()
	}
}

// noteCancelled drops the cancelled consumers once they are the majority.
func (l *blockedConsumers) noteCancelled() {
	if l.cancelled++; 2*l.cancelled > l.waiting.Len() {
		l.waiting.DeleteFunc(isCancelled)
		l.cancelled = 0
	}
}

func isCancelled(c **Consumer) bool { return (*c).cancelled }
