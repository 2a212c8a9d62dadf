package engine

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

// FlowControl is a protocol's own flow control for one consumer, such as link credit. Its methods run
// under the vhost's lock, as a Sink's do.
type FlowControl interface {
	// Open reports whether the consumer may be sent a message. After false, it may open again only inside Session.UpdateFlow.
	Open() bool
	// Drained answers a drain: the queue has nothing more for the consumer.
	Drained()
}

// UpdateFlow runs change under the vhost's lock, and then delivers what the session's flow controls allow. change may
// give a consumer to drain. Its FlowControl is told as soon as the queue has nothing left for it.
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

// finishDrains is called after dispatch. A drain is not over while messages are ready, unless the consumer is a standby.
func (q *liveQueue) finishDrains() {
	q.draining = slices.DeleteFunc(q.draining, func(c *Consumer) bool {
		if c.hasMoreToGet() && !c.isStandby() && !c.onProbation {
			return false
		}
		c.draining = false
		c.FlowControl.Drained()
		c.session.connection.needFlush()
		return true
	})
}

func (c *Consumer) hasMoreToGet() bool {
	if c.reader != nil {
		return !c.reader.CaughtUp()
	}
	return c.queue.Depth.Ready > 0
}

// Back-pressure. A message that goes straight from one socket to another costs half as much as one that waits in a
// queue. So a publisher that gets ahead of a fast consumer's socket pauses until that has caught up, and both go
// faster. These bounds keep a slow consumer from costing a publisher more than a twentieth of its time.
const (
	// backPressureStep is how quickly a connection must make room, each time, for the publisher to go on waiting.
	backPressureStep       = 2 * time.Millisecond
	maxBackPressure        = 20 * time.Millisecond
	backPressureRestFactor = 20
)

// noteSlowConsumer is called when a message has to wait in memory.
func (q *liveQueue) noteSlowConsumer() {
	if c, v := q.congestedBy, q.vhost; c != nil && c.congested && v.Now >= *c.backPressureResumesAt(v.owner) {
		v.slowConsumer = c
	}
}

// backPressureResumesAt points to the time from which that vhost's publishers may wait for the connection again. To
// other vhosts all of an importer's connections count as one, so that many slow ones cost no more than one.
func (c *Connection) backPressureResumesAt(publishers *vhost) *int64 {
	if publishers == c.vhost {
		return &c.noBackPressureUntil
	}
	return &c.vhost.noBackPressureUntil
}

// applyBackPressure gives up the lock until the slow consumer's connection has caught up, or has proved too slow to wait for.
func (v *vhost) applyBackPressure() {
	behind, start := v.slowConsumer, time.Now()
	for v.slowConsumer = nil; behind.congested; {
		if behind.resumed == nil {
			behind.resumed = make(chan struct{})
		}
		resumed, timely := behind.resumed, false
		_ = v.unlockWhile(func(sectionResult) {
			select {
			case <-resumed:
				timely = true
			case <-time.After(backPressureStep):
			}
		}, behind.vhost)
		if spent := time.Since(start); !timely || spent > maxBackPressure {
			*behind.backPressureResumesAt(v) = v.Now + (backPressureRestFactor * min(spent, maxBackPressure)).Milliseconds()
			break
		}
	}
}

// Budget bounds the memory of the large bodies that are on their way to clients. Its methods do not block.
type Budget interface {
	// Reserve makes room for a body, which is nil if it has not been read yet. If there is no room, the caller is
	// queued. retry is later called on a goroutine of its own, and the room is kept for the caller until retry returns.
	Reserve(asker any, size int, body []byte, retry func()) bool
	// Release must follow each Reserve that succeeded, once the client's connection counts the body.
	Release(size int)
}

// budgetFor gives nil if a body of that size needs no room.
func (v *vhost) budgetFor(size int32) Budget {
	if !message.IsLarge(int(size)) {
		return nil
	}
	return v.engine.config.Budget
}

// dispatchNow dispatches before it returns, as the retry of a Reserve must: the room is kept only that long.
func (q *liveQueue) dispatchNow() {
	_ = q.vhost.run(nil, func(*vhost) error { q.markDirty(); return nil }) // a closed vhost delivers nothing
}
