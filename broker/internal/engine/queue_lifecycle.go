package engine

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

const generatedQueuePrefix = "amq.gen-"

// DeclareResult is the answer to a queue's declaration.
type DeclareResult struct {
	Name             string
	Ready, Consumers int64
	Created          bool
}

func generateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// queue finds a queue that clients may name.
func (v *vhost) queue(name string) (*liveQueue, error) {
	node := v.router.Queue(name)
	if node == nil || node.Value.isReplyQueue {
		return nil, refuse(NotFound, "no %s", v.describe(kindQueue, name))
	}
	return node.Value, nil
}

// queue finds a queue that the connection has this access to.
func (c *Connection) queue(access auth.Access, name string) (*liveQueue, error) {
	q, err := c.vhost.queue(name)
	if err := cmp.Or(c.checkAccess(access, kindQueue, name), err); err != nil {
		return nil, err
	}
	return q, q.checkOwner(c)
}

func (q *liveQueue) checkOwner(c *Connection) error {
	if q.owner != nil && q.owner != c {
		return q.lockedError()
	}
	return nil
}

func (q *liveQueue) lockedError() error {
	return refuse(Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", q.describe())
}

// DeclareQueue creates a queue, or checks that the one of that name is equivalent. An empty name asks for a new one.
func (c *Connection) DeclareQueue(spec catalog.Queue) (declared DeclareResult, err error) {
	if isReplyAddress(spec.Name) {
		return c.CheckQueue(spec.Name)
	}
	if strings.HasPrefix(spec.Name, reservedPrefix) {
		return declared, refuse(AccessRefused, "queue name '%s' contains reserved prefix 'amq.*'", spec.Name)
	}
	err = c.update(func(v *vhost) error {
		spec, settings, invalidSpec := spec.Complete(v.spec.DefaultQueueType)
		if spec.Name == "" {
			spec.Name = generateName(generatedQueuePrefix)
		}
		if err := c.checkAccess(auth.Configure, kindQueue, spec.Name); err != nil {
			return err
		}
		v.engine.churn.QueuesDeclared.Add(1)
		if node := v.router.Queue(spec.Name); node != nil {
			if err := cmp.Or(node.Value.checkEquivalent(c, spec), invalid(invalidSpec)); err != nil {
				return err
			}
			declared = node.Value.redeclare()
			return nil
		}
		if err := cmp.Or(invalid(invalidSpec), c.checkForwardAccess(kindQueue, spec.Name, settings.DeadLetterExchange), c.checkNewQueue(spec), v.engine.checkQueueFormat(settings)); err != nil {
			return err
		}
		c.createQueue(spec)
		declared = DeclareResult{Name: spec.Name, Created: true}
		return nil
	})
	return declared, err
}

// limitedQueues counts the queues that max-queues applies to. The broker's own do not count.
func (v *vhost) limitedQueues() int {
	queues := v.router.QueueCount() - v.replyQueues
	if v.parking.queue != nil {
		queues--
	}
	return queues
}

func (c *Connection) checkNewQueue(spec catalog.Queue) error {
	v := c.vhost
	if spec.Exclusive && c.client == nil {
		return refuse(Precondition, "queue '%s' cannot be exclusive: no connection would own it", spec.Name)
	}
	if spec.Name != arguments.ParkedQueue && v.spec.Limits.Reached(catalog.LimitQueues, v.limitedQueues()) {
		return QueueLimitError{refuse(Precondition, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached",
			spec.Name, v.name, v.spec.Limits[catalog.LimitQueues])}
	}
	return nil
}

func (c *Connection) createQueue(spec catalog.Queue) {
	q := c.vhost.createQueue(c.username, spec)
	if spec.Exclusive {
		if c.exclusive == nil {
			c.exclusive = map[*liveQueue]struct{}{}
		}
		q.owner, c.exclusive[q] = c, struct{}{}
		if q.isEventFeed() {
			q.configure()
		}
	}
}

func (v *vhost) createQueue(by string, spec catalog.Queue) *liveQueue {
	q := v.addQueue(spec)
	q.configure()
	q.save()
	v.engine.churn.QueuesCreated.Add(1)
	q.emit("queue.created", by)
	return q
}

func (q *liveQueue) checkEquivalent(c *Connection, spec catalog.Queue) error {
	if spec.Exclusive != q.Exclusive {
		return q.lockedError()
	}
	if q.Exclusive {
		spec.Durable = q.Durable // it ends with its connection either way
	}
	return cmp.Or(
		q.checkOwner(c),
		checkSame(q.describe(), "durable", spec.Durable, q.Durable),
		checkSame(q.describe(), "auto_delete", spec.AutoDelete, q.AutoDelete),
		checkSameArguments(q.describe(), spec.Arguments, q.Arguments, q.edited, q.redeclareDifferences),
	)
}

func (q *liveQueue) redeclareDifferences(current, wanted map[string]any) []string {
	return slices.DeleteFunc(arguments.QueueDifferences(current, wanted), func(key string) bool {
		return wanted[key] == nil && arguments.MayOmit(key, q.Settings.Type)
	})
}

func (q *liveQueue) redeclare() DeclareResult {
	q.markUsed()
	q.dispatch()
	declared := DeclareResult{Name: q.Name, Ready: q.Depth.Ready, Consumers: q.Depth.Consumers}
	if q.Type.HidesStandbyConsumers && q.active != nil {
		declared.Consumers = 1 // as in RabbitMQ
	}
	return declared
}

// CheckQueue is a passive declare: it fails unless the queue exists, and counts as a use of it.
func (c *Connection) CheckQueue(name string) (declared DeclareResult, err error) {
	err = c.update(func(v *vhost) error {
		if err := c.checkVhostAccess(); err != nil {
			return err
		}
		if name == ReplyTo || isReplyAddress(name) && v.router.Queue(name) != nil {
			declared = DeclareResult{Name: name, Consumers: 1}
			return nil
		}
		q, err := v.queue(name)
		if err != nil {
			return err
		}
		if err := q.checkOwner(c); err != nil {
			return err
		}
		declared = q.redeclare()
		return nil
	})
	return declared, err
}

// PurgeQueue removes the ready and the delayed messages, and gives their number.
func (c *Connection) PurgeQueue(name string) (int64, error) {
	refusal := func(q *liveQueue) error { return q.refuseInStream("queue.purge") }
	return c.purge(name, refusal, func(q *liveQueue) (int64, bool) { return q.PurgeDelayed() + q.Purge(), q.Depth.Waiting() == 0 })
}

// PurgeDelayed removes only the delayed messages, and gives their number.
func (c *Connection) PurgeDelayed(name string) (int64, error) {
	return c.purge(name, func(*liveQueue) error { return nil }, func(q *liveQueue) (int64, bool) { return q.PurgeDelayed(), q.Depth.Delayed == 0 })
}

func (c *Connection) purge(name string, refusal func(*liveQueue) error, step func(*liveQueue) (purged int64, done bool)) (purged int64, err error) {
	err = c.update(func(v *vhost) error {
		q, err := c.queue(auth.Read, name)
		if err != nil {
			return err
		} else if err := refusal(q); err != nil {
			return err
		}
		for {
			n, done := step(q)
			if purged += n; done || v.ReadErr != nil {
				return v.ReadErr
			}
			if err := v.yield(); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return 0, err
	}
	// Messages that it did not find may have been removed by a write that is not stored yet.
	return purged, c.vhost.engine.Sync()
}

// DeleteIf holds the conditions on a queue's deletion.
type DeleteIf struct {
	// Unused asks for no consumers.
	Unused bool
	// Empty asks for no ready or delayed messages. As in RabbitMQ, it overlooks unacknowledged ones.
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
	if first.Delayed > 0 {
		text += fmt.Sprintf("; %d more messages are delayed", first.Delayed)
	}
	if more := len(e.Queues) - 1; more > 0 {
		text += fmt.Sprintf("; %d more queues hold messages", more)
	}
	return text
}

// DeleteQueue removes a queue with its messages and bindings, and cancels its consumers.
// It gives the number of ready and delayed messages, and whether there was such a queue.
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
		case only.Empty && (q.Depth.Waiting() > 0 || q.hasUnsentDeadLetters()):
			return refuse(Precondition, "%s not empty", q.describe())
		}
		ready, existed = q.Depth.Waiting(), true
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

func (q *liveQueue) cancelConsumers() {
	for len(q.consumers) > 0 {
		q.consumers[len(q.consumers)-1].cancelByBroker()
	}
}

func (q *liveQueue) delete(by string) {
	if q.deleted {
		return
	}
	v := q.vhost
	q.deleted = true
	v.Work += queueWork
	if q.cancelConsumers(); q.stream != nil {
		for _, key := range q.abandonReaders() {
			v.topologyTx().Delete(key)
		}
	}
	q.timer.stop()
	q.Clear()
	if q.memory != nil {
		q.memory.clear()
	}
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
