package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// DeleteIf holds the conditions on a queue's deletion.
type DeleteIf struct {
	// Unused asks for no consumers.
	Unused bool
	// Empty asks for no ready messages. As in RabbitMQ, it overlooks unacknowledged ones.
	Empty bool
	// Drained asks for no messages at all, and makes any refusal a *NotDrainedError.
	Drained bool
}

// NonEmptyQueue is a queue that keeps a guarded delete from going ahead.
type NonEmptyQueue struct {
	Name string
	stats.Depth
}

// NotDrainedError refuses a delete that would have destroyed messages.
type NotDrainedError struct {
	Queues []NonEmptyQueue // sorted by name
}

func (e *NotDrainedError) Error() string {
	first := e.Queues[0]
	text := fmt.Sprintf("queue '%s' has %d ready and %d unacknowledged messages, and %d consumers",
		first.Name, first.Ready, first.Unacked, first.Consumers)
	if more := len(e.Queues) - 1; more > 0 {
		text += fmt.Sprintf("; %d more queues hold messages", more)
	}
	return text
}

// DeleteQueue removes a queue with its messages and bindings, and cancels its consumers.
// It gives the number of ready messages, and whether there was such a queue.
func (c *Connection) DeleteQueue(name string, only DeleteIf) (ready int64, existed bool, err error) {
	err = c.update(func(*vhost) error {
		q, err := c.queue(auth.Configure, name)
		for err == nil && q.neededLocks != nil {
			if err = q.flushContendedDeadLetters(); err == nil {
				q, err = c.queue(auth.Configure, name)
			}
		}
		if err != nil {
			return ignoreNotFound(err)
		}
		inUse := only.Unused && q.Depth.Consumers > 0
		switch {
		case only.Drained && (inUse || !q.Empty()):
			return &NotDrainedError{[]NonEmptyQueue{{name, q.Depth}}}
		case q.Type.NoConditionalDelete && !only.Drained && (only.Empty || only.Unused):
			return refuse(Unsupported, "cannot delete %s: as in RabbitMQ, if-empty and if-unused are not for %s queues", q.describe(), q.Type.Name)
		case inUse:
			return refuse(Precondition, "%s in use", q.describe())
		case only.Empty && (q.Depth.Ready > 0 || q.hasUnsentDeadLetters()):
			return refuse(Precondition, "%s not empty", q.describe())
		}
		ready, existed = q.Depth.Ready, true
		q.delete(c.username)
		return nil
	})
	return ready, existed, err
}

func (v *vhost) checkDrained() error {
	var holding []NonEmptyQueue
	for node := range v.router.Queues() {
		if q := node.Value; !q.Empty() {
			holding = append(holding, NonEmptyQueue{q.Name, q.Depth})
		}
	}
	if len(holding) == 0 {
		return nil
	}
	slices.SortFunc(holding, func(a, b NonEmptyQueue) int { return cmp.Compare(a.Name, b.Name) })
	return &NotDrainedError{holding}
}

func (q *liveQueue) autoDelete(by string) {
	if !q.hasUnsentDeadLetters() {
		q.delete(by)
		return
	}
	q.autoDeleteBy = by
	q.schedule()
}

func (q *liveQueue) delete(by string) {
	if q.deleted {
		return
	}
	v := q.vhost
	q.deleted = true
	v.Work += queueWork
	for len(q.consumers) > 0 {
		q.consumers[len(q.consumers)-1].cancelByBroker()
	}
	q.stopTimer()
	q.Clear()
	q.neededLocks = nil
	v.parking.forget(q)
	q.forgetImports(by)
	if q.Stored != nil {
		v.topologyTx().DeleteQueue(q.Stored)
	}
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	v.forgetBindings(by, v.router.RemoveQueue(q.node))
	if q.isReplyQueue {
		v.replyQueues--
		return
	}
	v.engine.churn.QueuesDeleted.Add(1)
	q.emit("queue.deleted", by)
}
