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
	heard, spoke := time.Now(), time.Now()
	tick := func() error {
		now, stats := time.Now(), c.Stats()
		// While the broker waits for an alarm, the disk or room for a body it does not read, so it cannot tell.
		if stats.BytesReceived != received || !c.waitsForClient() {
			received, heard = stats.BytesReceived, now
		}
		if silenceLimit > 0 && now.Sub(heard) > silenceLimit {
			c.Disconnect(c.missedHeartbeatsError())
		}
		if stats.BytesSent != sent {
			sent, spoke = stats.BytesSent, now.Add(-interval)
		}
		if sendWithin > 0 && now.Sub(spoke) >= sendWithin/2 && c.Out.idle() {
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
