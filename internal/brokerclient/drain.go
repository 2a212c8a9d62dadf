package brokerclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// statisticsLag is longer than RabbitMQ takes to publish a quorum queue's counts.
	statisticsLag = 6 * time.Second
	// emptyMemory is how long it counts that a queue was once seen empty.
	emptyMemory = time.Minute
	// maxNamedQueues is how many queues an InUseError names in its text.
	maxNamedQueues = 20
)

// DeleteConditions says what a queue must be for it to be deleted.
type DeleteConditions struct {
	// Empty is without ready, unacknowledged and delayed messages. Unused is without consumers.
	Empty, Unused bool
}

// Backlog is what one queue holds.
type Backlog struct {
	Name           string `json:"name"`
	Ready          int64  `json:"messages_ready"`
	Unacknowledged int64  `json:"messages_unacknowledged"`
	Delayed        int64  `json:"messages_delayed"`
	Consumers      int64  `json:"consumers"`
	// Uncertain is set when the queue looks empty, but may have unacknowledged messages that the broker does not show yet.
	Uncertain bool `json:"-"`
	// Unknown says why the counts cannot be believed. Such a queue meets no condition.
	Unknown string `json:"-"`
}

// Messages counts ready, unacknowledged and delayed messages.
func (b Backlog) Messages() int64 { return b.Ready + b.Unacknowledged + b.Delayed }

func (b Backlog) String() string {
	switch {
	case b.Unknown != "":
		return fmt.Sprintf("queue %q cannot be counted, since %s", b.Name, b.Unknown)
	case b.Delayed > 0:
		return fmt.Sprintf("queue %q holds %s (%d ready, %d unacknowledged, %d delayed)", b.Name, count(b.Messages(), "message"), b.Ready, b.Unacknowledged, b.Delayed)
	case b.Messages() > 0:
		return fmt.Sprintf("queue %q holds %s (%d ready, %d unacknowledged)", b.Name, count(b.Messages(), "message"), b.Ready, b.Unacknowledged)
	case b.Uncertain && b.Consumers > 0:
		return fmt.Sprintf("queue %q has %s, whose unacknowledged messages RabbitMQ shows only later", b.Name, count(b.Consumers, "consumer"))
	case b.Uncertain:
		return fmt.Sprintf("queue %q looks empty, which RabbitMQ takes a few seconds to confirm", b.Name)
	default:
		return fmt.Sprintf("queue %q has %s", b.Name, count(b.Consumers, "consumer"))
	}
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (b Backlog) passes(only DeleteConditions) bool {
	return b.Unknown == "" && (!only.Empty || b.Messages() == 0 && !b.Uncertain) && (!only.Unused || b.Consumers == 0)
}

// InUseError is the error of a conditional delete that did not happen.
type InUseError struct{ Queues []Backlog }

func (e *InUseError) Error() string {
	var parts []string
	for _, queue := range e.Queues[:min(len(e.Queues), maxNamedQueues)] {
		parts = append(parts, queue.String())
	}
	if more := len(e.Queues) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}

// DeleteQueue deletes a queue that meets the conditions, and otherwise returns an *InUseError.
// On Warren the check and the delete are one step. On RabbitMQ the check comes just before.
func (c *Client) DeleteQueue(ctx context.Context, queue Queue, only DeleteConditions) error {
	switch {
	case only == DeleteConditions{}:
		return c.Delete(ctx, queue)
	case only.Empty && c.Info.has(deleteIfDrained):
		route := path("warren", "queues", queue.Vhost, queue.Name)
		if only.Unused {
			route += "?if-unused=true"
		}
		return ignoreNotFound(c.send(ctx, http.MethodDelete, route, nil))
	}
	if backlog, err := c.measure(ctx, queue, only); err != nil {
		return ignoreNotFound(err)
	} else if !backlog.passes(only) {
		return &InUseError{[]Backlog{backlog}}
	}
	defer c.idleFor(queue.Key(), false) // a new queue of this name starts afresh
	if queue.Type != amqp.QueueTypeClassic {
		return c.Delete(ctx, queue) // RabbitMQ answers a condition on any other type by closing the connection
	}
	err := queue.removeIf(ctx, c, only)
	if errors.As(err, new(*RefusedError)) {
		if inUse := c.check(ctx, only, queue); inUse != nil {
			return inUse
		}
	}
	return ignoreNotFound(err)
}

// DeleteVhost deletes a vhost whose queues are all empty, and otherwise returns an *InUseError.
func (c *Client) DeleteVhost(ctx context.Context, vhost Vhost) error {
	if c.Info.has(deleteIfDrained) {
		c.closeIdleConnection(vhost.Name)
		return ignoreNotFound(c.send(ctx, http.MethodDelete, path("warren", "vhosts", vhost.Name), nil))
	}
	queues, err := c.queuesAt(ctx, path("queues", vhost.Name))
	if err != nil {
		return ignoreNotFound(err)
	}
	if err := c.check(ctx, DeleteConditions{Empty: true}, queues...); err != nil {
		return err
	}
	return c.Delete(ctx, vhost)
}

func (c *Client) check(ctx context.Context, only DeleteConditions, queues ...Queue) error {
	var inUse InUseError
	for _, queue := range queues {
		backlog, err := c.measure(ctx, queue, only)
		if ignoreNotFound(err) != nil {
			return err
		}
		if err == nil && !backlog.passes(only) {
			inUse.Queues = append(inUse.Queues, backlog)
		}
	}
	if len(inUse.Queues) > 0 {
		return &inUse
	}
	return nil
}

// measure counts as exactly as RabbitMQ allows. With these parameters it asks a classic queue itself,
// but gives a quorum queue's statistics, which lag. A passive declare is current, but overlooks
// unacknowledged messages and renews the queue's expiry, so it comes last.
func (c *Client) measure(ctx context.Context, queue Queue, only DeleteConditions) (Backlog, error) {
	var reply struct {
		Backlog
		queueHealth
		Total *int64 `json:"messages"`
	}
	err := c.get(ctx, path("queues", queue.Vhost, queue.Name)+"?disable_stats=true&enable_queue_totals=true", &reply)
	backlog := reply.Backlog
	backlog.Name, backlog.Unknown = queue.Name, reply.outage(queue.Type)
	if reply.Total == nil && queue.Type != amqp.QueueTypeStream { // only the passive declare counts a stream
		backlog.Unknown = cmp.Or(backlog.Unknown, "the broker gives no count")
	}
	if err == nil && backlog.passes(only) && !queue.Exclusive {
		err = c.onChannel(ctx, queue.Vhost, func(channel *amqp.Channel) error {
			state, err := channel.QueueDeclarePassive(queue.Name, false, false, false, false, nil)
			backlog.Ready, backlog.Consumers = int64(state.Messages), int64(state.Consumers)
			return err
		})
		if errors.Is(err, ErrNotFound) {
			backlog.Unknown, err = "it is listed, and does not answer", nil
		}
	}
	if err == nil && only.Empty && queue.Type != amqp.QueueTypeClassic {
		// A node that does not lead the queue gives 0 as its totals. The queue's own count is from the whole cluster.
		idle := backlog.Unknown == "" && backlog.Messages() == 0 && backlog.Consumers == 0 && (queue.Messages == nil || *queue.Messages == 0)
		backlog.Uncertain = c.idleFor(queue.Key(), idle) < statisticsLag && backlog.Messages() == 0
	}
	return backlog, err
}

// idleFor notes whether a queue is idle now, and gives how long it has been at every look.
func (c *Client) idleFor(key Key, idle bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.emptySince, func(_ Key, since time.Time) bool { return time.Since(since) > emptyMemory })
	since, seen := c.emptySince[key]
	switch {
	case !idle:
		delete(c.emptySince, key)
	case !seen:
		c.emptySince[key] = time.Now()
	default:
		return time.Since(since)
	}
	return 0
}
