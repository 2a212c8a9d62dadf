package amqp10

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// maxParkedBytes is where the broker stops reading from a client that publishes during an alarm.
const maxParkedBytes = 4 << 20

// parkedFrames is the transfers that came during an alarm. They earn no new credit, so their sender
// soon stops, while the connection's consumers go on and may end the alarm.
type parkedFrames struct {
	frames []byte
	done   chan struct{} // closed when they have been handled, or the connection has ended
}

// park reports whether it has kept the frame for after the alarm.
func (c *connection) park(f *frame) bool {
	if f.performative != codec.Transfer {
		return false
	}
	alarm := c.socket.Alarm()
	if alarm == nil && c.parked == nil || c.continuesMessage(f) {
		return false
	}
	if c.parked == nil {
		c.parked = &parkedFrames{done: make(chan struct{})}
		go c.waitOut(alarm, c.parked)
	}
	before := cap(c.parked.frames)
	c.parked.frames = append(c.parked.frames, f.raw...)
	c.socket.Hold(cap(c.parked.frames) - before)
	return true
}

// continuesMessage reports whether a transfer belongs to a message that began before the alarm. To finish that frees its memory.
func (c *connection) continuesMessage(f *frame) bool {
	s, fields := c.sessions[f.channel], f.fields
	if s == nil {
		return false
	}
	p := s.publishers[fields.Required()]
	return p != nil && p.arriving != nil
}

// mustFollowParked reports whether a frame ends something that parked transfers may need.
func (c *connection) mustFollowParked(f *frame) bool {
	s := c.sessions[f.channel]
	if fields := f.fields; f.performative == codec.Detach && s != nil {
		return s.publishers[fields.Required()] != nil
	}
	return f.performative == codec.Close || f.performative == codec.End && s != nil && len(s.publishers) > 0
}

// waitForParked gives up the lock and the inbox's buffer meanwhile.
func (c *connection) waitForParked() error {
	done, err := c.parked.done, c.finishBatch()
	if err != nil {
		c.socket.Disconnect(err)
	}
	c.socket.In.Shrink()
	c.socket.Flush()
	c.mu.Unlock()
	<-done
	c.mu.Lock()
	return c.socket.Reason(nil)
}

// waitOut ends with the alarm or the connection, which waits for it.
func (c *connection) waitOut(alarm *engine.Alarm, parked *parkedFrames) {
	defer close(parked.done)
	ended := c.socket.WaitOut(alarm)
	_ = c.work(func() error {
		c.parked = nil
		c.socket.Hold(-cap(parked.frames))
		var f frame
		err := ended
		for rest := parked.frames; err == nil && len(rest) > 0; rest = rest[len(f.raw):] {
			if err = f.parse(rest, maxFrameBytes); err == nil {
				err = c.handle(&f)
			}
		}
		return err
	})
	c.socket.Flush()
}
