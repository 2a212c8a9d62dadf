package engine

import "github.com/warrenmq/warren/broker/internal/deque"

// starvedList has the consumers that wait for room which they share: a connection's or a session's.
type starvedList struct {
	waiting   deque.Deque[*Consumer]
	cancelled int
}

func (l *starvedList) add(c *Consumer) {
	c.parkedIn = l
	l.waiting.Push(c)
}

// feed offers the room to all of them. The first may well take it all, so another is first each time.
func (l *starvedList) feed() {
	if l.waiting.Len() > 1 {
		l.waiting.Push(l.waiting.Pop())
	}
	for l.cancelled = 0; l.waiting.Len() > 0; {
		c := l.waiting.Pop()
		c.parkedIn = nil
		c.offer()
	}
}

// noteCancelled drops the cancelled consumers once they are the majority.
func (l *starvedList) noteCancelled() {
	if l.cancelled++; 2*l.cancelled > l.waiting.Len() {
		l.waiting.DeleteFunc(isCancelled)
		l.cancelled = 0
	}
}

func isCancelled(c **Consumer) bool { return (*c).cancelled }
