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
	// A connection is stuck after stuckReviews in which it moved under stuckBytes, which heartbeats never reach.
	stuckReviews = 5
	stuckBytes   = 4 << 10
	// maxGraceReviews is the most intervals that a budget waits before it stretches, which is longer than relief takes.
	maxGraceReviews = stuckReviews + 2
)

// Alarm gives the alarm that must be waited out before the next publish in the inbox is parsed, or
// nil. What was read before an alarm passes, so that a blocked connection holds next to no memory.
func (c *Conn) Alarm() *engine.Alarm {
	if !c.In.readInAlarm {
		return nil
	}
	return c.currentAlarm()
}

func (c *Conn) currentAlarm() *engine.Alarm {
	if link := c.engineConn.Load(); link != nil {
		return link.Alarm()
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

// ChargeMemory counts memory that the connection keeps until its client, or the end of an alarm, lets it go
// on: a half-received message, say. A negative size gives it back. Any goroutine may call it.
func (c *Conn) ChargeMemory(size int) {
	c.charged.Add(int64(size))
	c.server.charged.Add(int64(size))
	if link := c.engineConn.Load(); link != nil {
		link.ChargeMemory(int64(size))
	}
}

// CanBufferMore reports whether connections hold so little that one may take on what it could also leave unread.
func (c *Conn) CanBufferMore() bool { return c.server.charged.Load() < c.server.MaxStuckBytes/2 }

// progress is what Relieve remembers of a connection.
type progress struct {
	moved       uint64
	idleReviews int
}

// Relieve keeps connections from holding up a memory alarm or a budget for good, until the context ends. One
// that is blocked cannot finish its half-received messages, and a client that has stalled may never.
func (s *Server) Relieve(ctx context.Context) {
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

// closeStuck disconnects the stuck connections that hold the most, until the rest are within MaxStuckBytes.
// During the alarm of a vhost it looks only at that one's.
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
