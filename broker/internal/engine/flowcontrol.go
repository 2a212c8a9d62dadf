package engine

import "slices"

// FlowControl is a protocol's own flow control for one consumer, such as link credit. Its methods run
// under the vhost's lock, as a Sink's do.
type FlowControl interface {
	// Open reports whether the consumer may be sent a message. After false, only Session.Regulate may open it.
	Open() bool
	// Drained answers a drain: the queue has nothing more for the consumer.
	Drained()
}

// UpdateFlow runs change under the vhost's lock, and then delivers what the session's valves let through.
// change may give a consumer to drain, whose Valve is told as soon as nothing is left for it.
func (s *Session) UpdateFlow(change func() (drain *Consumer)) error {
	return s.connection.run(func(*vhost) error {
		if c := change(); c != nil && !c.cancelled {
			if !c.draining {
				c.draining, c.queue.draining = true, append(c.queue.draining, c)
			}
			c.queue.markDirty()
		}
		s.blocked.unblock()
		return nil
	})
}

// finishDrains follows advance. A consumer that lacks room while messages are ready has yet to get them.
func (q *liveQueue) finishDrains() {
	q.draining = slices.DeleteFunc(q.draining, func(c *Consumer) bool {
		if q.Depth.Ready > 0 && !c.isStandby() {
			return false
		}
		c.draining = false
		c.FlowControl.Drained()
		c.session.connection.needFlush()
		return true
	})
}
