package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// These limits are far above real use. One session may well consume from every queue of a large vhost.
const (
	maxQueueConsumers   = 1 << 16
	maxSessionConsumers = 1 << 20
)

// Subscription is what a consumer is started with. An empty Tag asks for a new one.
type Subscription struct {
	Queue string
	Tag   string
	NoAck bool
	// AckOnlyPersistent is NoAck for the messages whose delivery mode is not persistent.
	AckOnlyPersistent bool
	Exclusive         bool
	Arguments         message.Table
	// FlowControl is nil unless the protocol has flow control of its own.
	FlowControl FlowControl
	// Takes, if set, reports whether the client can be sent a delivery, of which it sees only what the message decides.
	// It runs under the vhost's lock. The Sink still gets those that no other consumer could take.
	Takes func(*Delivery) bool
}

// Consumer is a running subscription. Its Subscription never changes.
type Consumer struct {
	Subscription
	session  *Session
	queue    *liveQueue
	priority int64
	prefetch int
	// timeout, unless it is Unset, takes the place of its queue's.
	timeout int64
	// reader and wants are nil unless its queue is a stream.
	reader *streamReader
	wants  *arguments.StreamConsumer

	unacked      int
	inRoundRobin bool // it is in its queue's round robin
	blockedIn    *blockedConsumers
	cancelled    bool
	draining     bool
	// takenBack says that the delivery being settled has timed out. See timeout.go for the others.
	takenBack, onProbation, warnedOfTimeout bool
}

// Consume starts a consumer. started runs under the vhost's lock, before the first delivery.
func (s *Session) Consume(sub Subscription, started func(*Consumer)) error {
	c := s.connection
	sub.Tag, sub.Arguments = cmp.Or(sub.Tag, generateName("amq.ctag-")), slices.Clone(sub.Arguments)
	return c.run(func(v *vhost) error {
		if err := c.markFronts(sub.Queue); err != nil {
			return err
		}
		if s.consumers[sub.Tag] != nil {
			return refuse(NotAllowed, "attempt to reuse consumer tag '%s'", sub.Tag)
		}
		if len(s.consumers) >= maxSessionConsumers {
			return refuse(NotAllowed, "reached maximum (%d) of consumers per channel", maxSessionConsumers)
		}
		stream, start, err := s.prepareReader(&sub)
		if err != nil {
			return err
		}
		queueType := arguments.LookupQueueType(arguments.Classic)
		known, missing := c.queue(auth.Read, sub.Queue)
		if missing == nil {
			queueType = known.Type
		}
		settings, err := arguments.ParseConsumer(sub.Arguments.Map(), queueType)
		if err != nil {
			return cmp.Or(missing, refuse(Precondition, "invalid arg for %s: %v", v.describe(kindQueue, sub.Queue), err))
		}
		q, err := s.queueToConsume(sub)
		if err != nil {
			return err
		}
		consumer := &Consumer{Subscription: sub, session: s, queue: q, priority: settings.Priority, timeout: settings.Timeout, prefetch: s.prefetch}
		if q.Stream != stream {
			return refuse(NotFound, "%s was replaced while the consumer was starting", q.describe())
		} else if stream != nil {
			if err := consumer.joinStream(settings.Stream, start); err != nil {
				return err
			}
		}
		if s.consumers == nil {
			s.consumers = map[string]*Consumer{}
		}
		s.consumers[sub.Tag] = consumer
		started(consumer)
		c.needFlush()
		q.addConsumer(consumer)
		consumer.emit("consumer.created")
		return nil
	})
}

// markFronts waits for what a queue must store before it delivers, so that a new consumer gets its first messages at once.
func (c *Connection) markFronts(queueName string) (err error) {
	var commit CommitIndex
	if q, refused := c.queue(auth.Read, queueName); refused == nil && q.Stream == nil {
		commit = q.MarkFronts()
	}
	if commit == 0 {
		return nil
	}
	closed := c.vhost.unlockWhile(func(sectionResult) { err = c.vhost.engine.Wait(commit) })
	return cmp.Or(err, closed)
}

func (s *Session) queueToConsume(sub Subscription) (*liveQueue, error) {
	if sub.Queue == ReplyTo {
		if err := s.connection.checkVhostAccess(); err != nil {
			return nil, err
		}
		return s.openReplyQueue(sub)
	}
	q, err := s.connection.queue(auth.Read, sub.Queue)
	if err != nil {
		return nil, err
	}
	if q.Stream != nil {
		if err := s.checkStreamConsumer(q, &sub); err != nil {
			return nil, err
		}
	}
	if q.Type.NoGlobalPrefetch && s.sharedPrefetch > 0 {
		return nil, refuse(Unsupported, "%s does not support global qos", q.describe())
	}
	if len(q.consumers) >= maxQueueConsumers {
		return nil, refuse(NotAllowed, "reached maximum (%d) of consumers on %s", maxQueueConsumers, q.describe())
	}
	taken := len(q.consumers) > 0 && (sub.Exclusive || q.consumers[0].Exclusive)
	if taken || sub.Exclusive && q.Settings.SingleActiveConsumer {
		return nil, refuse(AccessRefused, "%s in exclusive use", q.describe())
	}
	return q, nil
}

// Cancel ends a consumer, if there is one with that tag. What it was sent stays unacknowledged.
func (s *Session) Cancel(tag string) {
	s.connection.vhost.lock(s.connection)
	defer s.connection.vhost.unlock()
	if consumer := s.consumers[tag]; consumer != nil {
		consumer.cancel()
	}
}

// CancelAndRequeue ends the consumer, if the broker has not, and requeues what it leaves unacknowledged.
func (c *Consumer) CancelAndRequeue() {
	s := c.session
	s.connection.vhost.lock(s.connection)
	defer s.connection.vhost.unlock()
	if !c.cancelled {
		c.cancel()
	}
	if c.unacked > 0 {
		s.settleAll(RangeSettlement{Last: s.lastTag, Disposition: Requeue}, func(u *unacked) bool { return u.consumer == c })
	}
}

// IsStream reports whether the user may read a stream of that name.
func (c *Connection) IsStream(name string) (is bool) {
	_ = c.run(func(*vhost) error { // a closed vhost has none
		q, refused := c.queue(auth.Read, name)
		is = refused == nil && q.Stream != nil
		return nil
	})
	return is
}

// QueueName is Queue or, for direct replies, the address that they are sent to.
func (c *Consumer) QueueName() string { return c.queue.Name }

// cancelByBroker cancels the consumer, and tells the client.
func (c *Consumer) cancelByBroker() {
	if !c.cancelled {
		c.session.sink.Cancelled(c)
		c.session.connection.needFlush()
		c.cancel()
	}
}

func (c *Consumer) cancel() {
	s, q := c.session, c.queue
	c.cancelled = true
	delete(s.consumers, c.Tag)
	if c.blockedIn != nil {
		c.blockedIn.noteCancelled()
	}
	delete(s.onProbation, c)
	if s.replyQueue == q {
		s.replyQueue = nil
	}
	if q.removeConsumer(c); c.reader != nil {
		c.leaveStream()
	}
	c.emit("consumer.deleted")
	if len(q.consumers) > 0 || q.deleted {
		return
	}
	if q.AutoDelete && (q.isReplyQueue || !q.survivesRestart() || !s.connection.endsForShutdown()) {
		q.autoDelete(s.connection.username)
	} else {
		q.markUsed()
	}
}

func (c *Consumer) emit(key string) {
	connection := c.session.connection
	connection.vhost.engine.events.emit(key, connection.username, func() fields {
		return fields{"vhost": connection.vhost.name, "queue": c.Queue, "consumer_tag": c.Tag, "channel": c.session.name(),
			"exclusive": c.Exclusive, "ack_required": !c.NoAck, "prefetch_count": c.prefetch, "arguments": c.Arguments.Map()}
	})
}
