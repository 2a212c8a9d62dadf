package amqp10

import (
	"strconv"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/internal/arguments"
)

// The capabilities of a dynamic terminus: an exclusive queue, or RabbitMQ's direct reply-to.
const (
	temporaryQueue = "temporary-queue"
	volatileQueue  = "rabbitmq:volatile-queue"
)

// consumer is a link on which the client receives. Its link credit is the engine.FlowControl of its engine consumer.
type consumer struct {
	link
	engineConsumer  *engine.Consumer // nil if the attach was refused, or the link is for responses
	maxMessageBytes uint64           // zero for no limit
	// responses are those of the management node that wait for credit, or for the session's window.
	responses deque.Deque[[]byte]

	// Guarded by the vhost's lock.
	deliveryCount, linkCredit uint32
	draining                  bool
	// flowPending says that the link's state is to be sent, after the message that waits for the session's window.
	flowPending bool
}

func (s *session) attachConsumer(a *attachFrame) error {
	c := &consumer{link: link{session: s, handle: a.handle}, maxMessageBytes: a.maxMessageBytes}
	s.consumers[a.handle] = c
	if a.sndSettleMode != sendSettled {
		a.sndSettleMode = sendUnsettled
	}
	sub := engine.Subscription{Tag: "link-" + strconv.Itoa(int(a.handle)), NoAck: a.sndSettleMode == sendSettled, FlowControl: c}
	sub.Arguments = consumerArguments(a.properties)
	t, err := readTerminus(a.source, codec.Source)
	if err == nil && t.address == managementAddress {
		return c.attachForResponses(a)
	}
	if err == nil {
		sub.Queue, err = c.queueOf(&t)
	}
	var inForce codec.Encoder
	isStream := err == nil && s.conn.EngineConn.IsStream(sub.Queue)
	if isStream {
		sub.Arguments, inForce, err = readStreamFilters(t.filters, sub.Arguments)
	}
	if err == nil {
		// Under the vhost's lock, the attach goes out before the queue's deletion can send a detach.
		err = s.engineSession.Consume(sub, func(started *engine.Consumer) {
			c.engineConsumer = started
			s.conn.send(s.channel, codec.Attach, a.replyFields(a.rcvSettleMode, c.source(&t, isStream, inForce), a.target).Nulls(2).Uint(0))
		})
	}
	if err != nil {
		return c.refuse(a, err)
	}
	return nil
}

// consumerArguments gives those that a link's properties stand for.
func consumerArguments(properties codec.Value) (args message.Table) {
	if priority, given := integer(properties.Get("rabbitmq:priority")); given {
		args = args.Append(arguments.Priority, message.Int(priority))
	}
	timeout := properties.Get("rabbitmq:consumer-timeout")
	if n, isNumber := integer(timeout); isNumber {
		args = args.Append(arguments.ConsumerTimeout, message.Int(n))
	} else if timeout.Kind() != codec.Null { // the engine takes digits, and refuses the rest
		args = args.Append(arguments.ConsumerTimeout, message.Text(timeout.Text()))
	}
	if name := properties.Get(arguments.StreamConsumerName); name.Kind() != codec.Null {
		args = args.Append(arguments.StreamConsumerName, convert.FieldValue(name))
	}
	return args
}

func integer(v codec.Value) (int64, bool) {
	if n, ok := v.Uint(); ok {
		return int64(n), true
	}
	return v.Int()
}

// queueOf finds or makes the queue that a source stands for.
func (c *consumer) queueOf(t *terminus) (string, error) {
	conn := c.session.conn
	if t.dynamic && t.capabilities.Has(volatileQueue) {
		return engine.ReplyTo, nil
	}
	if t.dynamic {
		_, err := c.declareExclusiveQueue()
		return c.exclusiveQueue, err
	}
	from, err := parseAddress(t.address, true)
	switch {
	case err != nil:
	case from.Declares:
		err = conn.findQueue(&from, t.durable)
	case !from.IsQueue:
		if _, err = c.declareExclusiveQueue(); err == nil {
			err = conn.EngineConn.Bind(catalog.Binding{Source: from.Exchange, Destination: c.exclusiveQueue, RoutingKey: string(from.Key)})
		}
		return c.exclusiveQueue, err
	}
	return string(from.Key), err
}

// source encodes the link's source. A filter that it lacks tells the client that it does not apply.
func (c *consumer) source(t *terminus, isStream bool, filters codec.Encoder) codec.Encoder {
	if t.dynamic {
		t.address = convert.QueueAddress(c.engineConsumer.QueueName())
	}
	fields := t.fields().Symbol("move").Null()
	if isStream {
		fields = t.fields().Symbol("copy").Map(filters)
	}
	fields = fields.Composite(codec.Released, nil).
		Symbols("amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list")
	switch {
	case c.engineConsumer.Queue == engine.ReplyTo:
		fields = fields.Symbols(volatileQueue)
	case t.dynamic:
		fields = fields.Symbols(temporaryQueue)
	}
	return codec.Encoder{}.Composite(codec.Source, fields)
}

// release requeues what the link leaves unsettled.
func (c *consumer) release() {
	if c.pair != nil {
		c.dropResponses()
	}
	if s := c.session; !s.ended {
		if c.engineConsumer != nil {
			c.engineConsumer.CancelAndRequeue()
		}
		_ = s.engineSession.UpdateFlow(func() *engine.Consumer { // fails only with the connection
			s.dropOutgoing(c)
			return nil
		})
	}
	c.deleteExclusiveQueue()
}

// The methods below run under the vhost's lock.

// Open reports whether the link has credit, and its session can start a message.
func (c *consumer) Open() bool {
	return c.linkCredit > 0 && c.session.remoteIncomingWindow > 0 && c.session.sending == nil && !c.detached.Load()
}

// applyFlow acts on the client's drain and echo flags, and gives the consumer that the engine is to drain, if any.
func (c *consumer) applyFlow(drain, echo bool) *engine.Consumer {
	if c.draining = drain; drain && c.linkCredit > 0 {
		return c.engineConsumer
	}
	if drain || echo {
		c.sendFlow()
	}
	return nil
}

// Drained uses up the credit that is left.
func (c *consumer) Drained() {
	if c.draining && c.linkCredit > 0 {
		c.deliveryCount, c.linkCredit = c.deliveryCount+c.linkCredit, 0
		c.sendFlow()
	}
}

func (c *consumer) sendFlow() {
	if c.flowPending = c.session.sending == c; !c.flowPending && !c.detached.Load() {
		c.session.sendFlow(newFields().Uint(c.handle).Uint(c.deliveryCount).Uint(c.linkCredit).Uint(0).Bool(c.draining))
	}
}

// forceDetach detaches the link. Its unsettled deliveries are requeued when the client's detach arrives.
func (c *consumer) forceDetach(reason *amqpError) {
	if !c.detached.Swap(true) {
		c.session.conn.Socket.Out.Append(func(out []byte) []byte { return c.appendDetach(out, true, reason) })
	}
}

// Cancelled detaches a link whose queue is gone, or whose user may no longer read it.
func (s *session) Cancelled(engineConsumer *engine.Consumer) {
	c := engineConsumer.FlowControl.(*consumer)
	s.dropOutgoing(c)
	c.forceDetach(linkError(resourceDeleted, "the queue '%s' has been deleted, or the user may no longer read it", engineConsumer.Queue))
}
