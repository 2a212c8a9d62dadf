package transport

import (
	"errors"
	"time"
)

// ErrMissedHeartbeats ends a connection whose client has stopped sending heartbeats.
var ErrMissedHeartbeats = errors.New("missed heartbeats from the client")

// StartHeartbeats sends beat so that the client never waits longer than sendWithin for a byte, and
// disconnects a client that has sent nothing for silenceLimit. Either may be zero, for never.
func (c *Conn) StartHeartbeats(beat []byte, sendWithin, silenceLimit time.Duration) {
	interval := sendWithin / 2
	if interval == 0 || silenceLimit > 0 && silenceLimit/4 < interval {
		interval = silenceLimit / 4
	}
	if interval == 0 {
		return
	}
	var received, sent uint64
	lastReceived, lastSent := time.Now(), time.Now()
	tick := func() error {
		now, stats := time.Now(), c.Stats()
		// The broker does not read while it waits for an alarm, the disk or the budget, so that time is not counted.
		if stats.BytesReceived != received || !c.waitsForClient() {
			received, lastReceived = stats.BytesReceived, now
		}
		if silenceLimit > 0 && now.Sub(lastReceived) > silenceLimit {
			c.Disconnect(c.missedHeartbeatsError())
		}
		if stats.BytesSent != sent {
			sent, lastSent = stats.BytesSent, now.Add(-interval)
		}
		if sendWithin > 0 && now.Sub(lastSent) >= sendWithin/2 && c.Out.idle() {
			c.Out.Send(beat)
			c.Flush()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.reason == nil {
			c.heartbeat.Reset(interval)
		}
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heartbeat = time.AfterFunc(interval, func() { _ = c.CatchPanic(tick) })
}

func (c *Conn) waitsForClient() bool { return c.In.filling.Load() || c.Out.stalled.Load() }

func (c *Conn) stopHeartbeats() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heartbeat != nil {
		c.heartbeat.Stop()
	}
}
