package transport

import (
	"context"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/engine"
)

func TestAMemoryAlarmClosesTheStuckConnectionsThatHoldTheMost(t *testing.T) {
	server, alarm := newServer(t), &engine.Alarm{Disk: true}
	server.Alarm, server.MaxStuckBytes = func() *engine.Alarm { return alarm }, 100
	connect := func(held int) *Conn {
		served, _ := socketPair(t)
		c := server.newConn(served)
		server.register(c, context.CancelFunc(func() {}))
		t.Cleanup(func() { _ = served.Close() })
		c.ChargeMemory(held)
		return c
	}
	moving, unread, large, small, idle := connect(1000), connect(0), connect(90), connect(20), connect(0)
	unread.Out.Send(make([]byte, 500))
	var seen map[*Conn]progress
	expectClosed := func(intervals int, want ...*Conn) {
		t.Helper()
		for range intervals {
			moving.In.received.Add(stuckBytes)
			large.In.received.Add(8) // a heartbeat
			seen = server.closeStuck(seen)
		}
		for i, c := range []*Conn{moving, unread, large, small, idle} {
			if reason := c.Reason(nil); reason != nil != slices.Contains(want, c) {
				t.Fatalf("connection %d has the reason %v", i, reason)
			}
		}
	}
	expectClosed(2 * stuckReviews)
	alarm.Memory = true
	expectClosed(stuckReviews)
	expectClosed(2*stuckReviews, unread, large)
}
