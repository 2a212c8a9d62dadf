package amqp1

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/amqp1/codec"
	"github.com/warrenmq/warren/broker/internal/engine"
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
func (c *connection) park(f *frame) (parked bool, err error) {
	if f.performative != codec.Transfer {
		if c.parked != nil && c.mustFollowParked(f) {
			err = c.waitForParked()
		}
		return false, err
	}
	if c.parked == nil {
		alarm := c.Engine.Alarm()
		if alarm == nil {
			return false, nil
		}
		c.parked = &parkedFrames{done: make(chan struct{})}
		go c.waitOut(alarm, c.parked)
	}
	if c.parked.frames = append(c.parked.frames, f.raw...); len(c.parked.frames) > maxParkedBytes {
		err = c.waitForParked()
	}
	return true, err
}

// mustFollowParked reports whether a frame ends something that parked transfers may need.
func (c *connection) mustFollowParked(f *frame) bool {
	s := c.sessions[f.channel]
	if fields := f.fields; f.performative == codec.Detach && s != nil {
		return s.publishers[fields.Required()] != nil
	}
	return f.performative == codec.Close || f.performative == codec.End && s != nil && len(s.publishers) > 0
}

// waitForParked gives up the lock meanwhile.
func (c *connection) waitForParked() error {
	done, err := c.parked.done, c.finishBatch()
	if err != nil {
		c.socket.Disconnect(err)
	}
	c.socket.Flush()
	c.mu.Unlock()
	<-done
	c.mu.Lock()
	return c.socket.Reason(nil)
}

// waitOut ends with the alarm or the connection, which waits for it.
func (c *connection) waitOut(alarm *engine.Alarm, parked *parkedFrames) {
	defer close(parked.done)
	err := c.socket.WaitOut(alarm)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parked = nil
	var f frame
	for rest := parked.frames; err == nil && len(rest) > 0; rest = rest[len(f.raw):] {
		if err = f.parse(rest, maxFrameBytes); err == nil {
			err = c.handle(&f)
		}
	}
	if err = cmp.Or(c.finishBatch(), err); err != nil {
		c.socket.Disconnect(err)
	}
	c.socket.Flush()
}
