package engine

import (
	"fmt"
	"runtime/debug"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// What is stored outlives the process, so a panic that a stored message causes would end each leader
// in turn. The engine therefore releases its locks on a panic, and recovers where no client's
// goroutine is to blame.

// recoverFrom does a queue's own work. After a panic the queue tries again later, and a message that was
// on its way out stays in the store until the next start.
func (q *liveQueue) recoverFrom(work func(*liveQueue)) {
	defer func() {
		if cause := recover(); cause != nil {
			q.logPanic("a queue's work has failed", cause)
			q.retryLater()
		}
	}()
	work(q)
}

// CountPanic adds one that was contained outside the engine to Totals.Panics.
func (e *Engine) CountPanic() { e.panics.Add(1) }

// recoverJournalPanic is deferred where a start applies a journal. What is left of it waits for the next start.
func (e *Engine) recoverJournalPanic() {
	if cause := recover(); cause != nil {
		e.logPanic("a stored change could not be finished", cause)
	}
}

func (e *Engine) logPanic(what string, cause any, where ...any) {
	e.CountPanic()
	e.config.Logger.Error(what, append(where, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))...)
}

func (q *liveQueue) logPanic(what string, cause any) {
	q.vhost.engine.logPanic(what, cause, "vhost", q.vhost.name, "queue", q.Name)
}

// abandonDelivery follows a panic in a protocol that was given a message. The message is parked, so
// that it does the same to no other consumer, and the client, whose state is in doubt, is disconnected.
func (s *Session) abandonDelivery(q *liveQueue, e queue.Entry, m *message.Message, cause any) {
	q.logPanic("a message could not be delivered, and is parked", cause)
	if e.Seq == 0 && e.Cached() == nil {
		q.Cache(&e, m)
	}
	// Later, since the store may not have it yet.
	e.Death = queue.Undeliverable
	q.AddDeadLetter(e)
	q.schedule()
	if c := s.connection; c.client != nil {
		c.congested = true
		c.client.Disconnect(errUndeliverable)
	}
}

var errUndeliverable = refuse(Unavailable, "a message could not be delivered, and is parked in '%s'; see the broker's log", arguments.ParkedQueue)
