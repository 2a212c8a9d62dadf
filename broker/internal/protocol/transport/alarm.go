package transport

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	reviewInterval = time.Second
	// A connection is stuck if it moves less than stuckBytes in each of stuckReviews. Heartbeats alone are less.
	stuckReviews = 5
	stuckBytes   = 4 << 10
	// maxGraceReviews is the longest that a budget waits before it overcommits. Stuck connections are closed sooner.
	maxGraceReviews = stuckReviews + 2
)

// Alarm gives the alarm that blocks the next publish in the read buffer, or nil. Publishes that
// were read before the alarm go through, so that a blocked connection holds almost no memory.
func (c *Conn) Alarm() *engine.Alarm {
	if !c.In.readInAlarm {
		return nil
	}
	return c.currentAlarm()
}

func (c *Conn) currentAlarm() *engine.Alarm {
	if engineConn := c.engineConn.Load(); engineConn != nil {
		return engineConn.Alarm()
	}
	return c.server.Alarm()
}

// WaitUntilCleared returns when the alarm is over, or with the reason if the connection ends first.
func (c *Conn) WaitUntilCleared(alarm *engine.Alarm) error {
	c.Flush()
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	select {
	case <-alarm.Cleared:
		return nil
	case <-c.ended:
		return c.Reason(nil)
	}
}

// ChargeMemory counts memory that only the client, or the end of an alarm, can free: a
// half-received message, for example. A negative size gives it back. Any goroutine may call it.
func (c *Conn) ChargeMemory(size int) {
	c.charged.Add(int64(size))
	c.server.charged.Add(int64(size))
	if engineConn := c.engineConn.Load(); engineConn != nil {
		engineConn.ChargeMemory(int64(size))
	}
}

// CanBufferMore reports whether all connections together hold so little that a blocked one may go on reading.
func (c *Conn) CanBufferMore() bool { return c.server.charged.Load() < c.server.MaxStuckBytes/2 }

// progress is what one review remembers of a connection for the next.
type progress struct {
	moved       uint64
	idleReviews int
}

// WatchConnections reviews the connections every second until the context ends. Otherwise a memory alarm could last
// forever: a blocked connection cannot finish its half-received messages, and a stalled client may never do so.
func (s *Server) WatchConnections(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for seen := map[*Conn]progress(nil); ; {
		select {
		case <-ticker.C:
			seen = s.closeStuck(seen)
			s.reviewBudgets()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) reviewBudgets() {
	alarm := s.Alarm()
	s.receiving.reviewSenders(alarm != nil && alarm.Memory)
	s.sending.reviewReceivers()
}

// closeStuck disconnects the stuck connections that hold the most, until the rest are within
// MaxStuckBytes. If only one vhost has an alarm, only its connections are considered.
func (s *Server) closeStuck(before map[*Conn]progress) (now map[*Conn]progress) {
	if alarm := s.Alarm(); (alarm == nil || !alarm.Memory) && (s.BlockedVhosts == nil || s.BlockedVhosts().Memory == 0) {
		return nil
	}
	type holder struct {
		*Conn
		bytes int64
	}
	var stuck []holder
	var total int64
	now = map[*Conn]progress{}
	for _, c := range s.all() {
		stats, held := c.Stats(), c.charged.Load()+int64(c.Out.size())
		if alarm := c.currentAlarm(); held == 0 || alarm == nil || !alarm.Memory || c.Reason(nil) != nil {
			continue
		}
		p := progress{moved: stats.BytesReceived + stats.BytesSent}
		if last, known := before[c]; known && p.moved-last.moved < stuckBytes {
			p.idleReviews = last.idleReviews + 1
		}
		if now[c] = p; p.idleReviews >= stuckReviews {
			stuck, total = append(stuck, holder{c, held}), total+held
		}
	}
	slices.SortFunc(stuck, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; total > s.MaxStuckBytes; total, stuck = total-stuck[0].bytes, stuck[1:] {
		stuck[0].Disconnect(&engine.Error{Kind: engine.NotAllowed, Text: fmt.Sprintf(
			"the broker is low on memory (--memory-limit), and this connection holds %d bytes of messages that are half sent or unread", stuck[0].bytes)})
	}
	return now
}
