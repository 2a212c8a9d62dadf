package engine

import (
	"fmt"
	"runtime/debug"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// A stored message outlives the process, so a panic that it causes would stop each leader in turn. The engine therefore
// releases its locks on a panic, and recovers from one in its own work. A protocol recovers in its clients' goroutines.

// recoverFrom does a queue's own work, and recovers from a panic in it. The queue then tries again later. A message
// that was on its way out stays in the store until the next start.
func (q *liveQueue) recoverFrom(work func(*liveQueue)) {
	defer func() {
		if cause := recover(); cause != nil {
			q.logPanic("a queue's work has failed", cause)
			q.retryLater()
		}
	}()
	work(q)
}

// recoverJournalPanic is deferred where a start applies a journal. After a panic, the rest of the journal waits for the next start.
func (e *Engine) recoverJournalPanic() {
	if cause := recover(); cause != nil {
		e.LogPanic("a stored change could not be finished", cause)
	}
}

// LogPanic logs and counts a panic. It must be called from the deferred function that recovered it, to get its stack.
func (e *Engine) LogPanic(what string, cause any, where ...any) {
	e.panics.Add(1)
	e.config.Logger.Error(what, append(where, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))...)
}

func (q *liveQueue) logPanic(what string, cause any) {
	q.vhost.engine.LogPanic(what, cause, "vhost", q.vhost.name, "queue", q.Name)
}

// abandonDelivery is called after a protocol has panicked over a message. The message is parked, so that it cannot do
// the same to another consumer. The client is disconnected, since its state is unknown.
func (s *Session) abandonDelivery(q *liveQueue, e queue.Entry, m *message.Message, cause any) {
	q.logPanic("a message could not be delivered, and is parked", cause)
	if e.Seq == 0 && e.Cached() == nil {
		q.Cache(&e, m)
	}
	// The worker parks it later, since the store may not have it yet.
	e.Death = queue.Undeliverable
	q.AddDeadLetter(e)
	q.schedule()
	if c := s.connection; c.client != nil {
		c.congested = true
		c.client.Disconnect(errUndeliverable)
	}
}

var errUndeliverable = refuse(Unavailable, "a message could not be delivered, and is parked in '%s'; see the broker's log", arguments.ParkedQueue)
