package flow

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// clock paces a producer and times each of its messages. A nil clock does neither.
type clock struct {
	interval time.Duration
	due      time.Time // of the next message

	mu        sync.Mutex  // guards the fields below
	sentAt    []time.Time // by sequence number, modulo the window
	latencies []time.Duration
}

func newClock(perSecond int, window uint64) *clock {
	return &clock{interval: time.Second / time.Duration(perSecond), sentAt: make([]time.Time, window)}
}

func (c *clock) start() {
	if c != nil {
		c.due = time.Now()
	}
}

// admit waits until a message is due, and says how many of the n that have room may go.
func (c *clock) admit(sequence uint64, n int) int {
	if c == nil {
		return n
	}
	// Go's timers round a short sleep up to a millisecond, which would send in bursts.
	for wait := time.Until(c.due); wait > 0; wait = time.Until(c.due) {
		timeout := unix.NsecToTimeval(int64(wait))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // If interrupted, the loop sleeps again.
	}
	c.due = c.due.Add(c.interval)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sentAt[sequence%uint64(len(c.sentAt))] = time.Now()
	return 1
}

func (c *clock) arrive(sequence uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latencies = append(c.latencies, time.Since(c.sentAt[sequence%uint64(len(c.sentAt))]))
}

func (c *clock) take() []time.Duration {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.latencies
	c.latencies = make([]time.Duration, 0, len(taken))
	return taken
}
