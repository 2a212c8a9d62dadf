package amqp10

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// maxBlockedBytes is where the broker stops reading from a client that publishes during an alarm.
const maxBlockedBytes = 4 << 20

// blockedTransfers buffers the transfers that arrive during an alarm. They earn no new link credit, so their sender
// soon stops. The connection is still read meanwhile, so that its consumers can go on and perhaps end the alarm.
type blockedTransfers struct {
	frames []byte
	done   chan struct{} // closed when they have been handled, or the connection has ended
}

// bufferIfBlocked reports whether it has kept the frame for after the alarm.
func (c *connection) bufferIfBlocked(f *frame) bool {
	if f.performative != codec.Transfer {
		return false
	}
	alarm := c.Socket.Alarm()
	if alarm == nil && c.blocked == nil || c.passesAlarm(f) {
		return false
	}
	if c.blocked == nil {
		c.blocked = &blockedTransfers{done: make(chan struct{})}
		go c.resumeAfterAlarm(alarm, c.blocked)
	}
	before := cap(c.blocked.frames)
	c.blocked.frames = append(c.blocked.frames, f.raw...)
	c.Socket.ChargeMemory(cap(c.blocked.frames) - before)
	return true
}

// passesAlarm reports whether a transfer may help to end the alarm: it finishes a message that began before, which
// frees memory, or it is a request to the management node, such as a purge.
func (c *connection) passesAlarm(f *frame) bool {
	s, fields := c.sessions[f.channel], f.fields
	if s == nil {
		return false
	}
	p := s.publishers[fields.Required()]
	return p != nil && (p.partial != nil || p.pair != nil)
}

// mustFollowBlocked reports whether a frame ends a link, session or connection that the blocked transfers may need.
func (c *connection) mustFollowBlocked(f *frame) bool {
	s := c.sessions[f.channel]
	if fields := f.fields; f.performative == codec.Detach && s != nil {
		p := s.publishers[fields.Required()]
		return p != nil && p.pair == nil
	}
	return f.performative == codec.Close || f.performative == codec.End && s != nil && len(s.publishers) > 0
}

// waitForBlocked returns once the blocked transfers are handled. It releases the lock and the read buffer meanwhile.
func (c *connection) waitForBlocked() error {
	done, err := c.blocked.done, c.FinishBatch()
	if err != nil {
		c.Socket.Disconnect(err)
	}
	c.Socket.In.Shrink()
	c.Socket.Flush()
	c.mu.Unlock()
	<-done
	c.mu.Lock()
	return c.Socket.Reason(nil)
}

// resumeAfterAlarm runs on its own goroutine until the alarm or the connection ends. connection.end waits for it.
func (c *connection) resumeAfterAlarm(alarm *engine.Alarm, blocked *blockedTransfers) {
	defer close(blocked.done)
	ended := c.Socket.WaitUntilCleared(alarm)
	_ = c.handleLocked(func() error {
		c.blocked = nil
		c.Socket.ChargeMemory(-cap(blocked.frames))
		var f frame
		err := ended
		for rest := blocked.frames; err == nil && len(rest) > 0; rest = rest[len(f.raw):] {
			if err = f.parse(rest, maxFrameBytes); err == nil {
				err = c.handle(&f)
			}
		}
		return err
	})
	c.Socket.Flush()
}
