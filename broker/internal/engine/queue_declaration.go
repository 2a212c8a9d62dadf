package engine

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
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
		if err := cmp.Or(invalid(invalidSpec), c.checkForwardAccess(kindQueue, spec.Name, settings.DeadLetterExchange), c.checkNewQueue(spec)); err != nil {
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
		return refuse(Precondition, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached",
			spec.Name, v.name, v.spec.Limits[catalog.LimitQueues])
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
		checkSameArguments(q.describe(), spec.Arguments, q.Arguments, q.edited, arguments.QueueDifferences),
	)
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

// PurgeQueue removes the ready messages, and gives their number.
func (c *Connection) PurgeQueue(name string) (purged int64, err error) {
	err = c.update(func(v *vhost) error {
		q, err := c.queue(auth.Read, name)
		if err != nil {
			return err
		}
		for {
			if purged += q.Purge(); q.Depth.Ready == 0 || v.ReadErr != nil {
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
