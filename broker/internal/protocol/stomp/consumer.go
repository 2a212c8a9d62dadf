package stomp

import (
	"cmp"
	"strconv"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	maxSubscriptions = 2047
	// idSeparator separates the parts of a message id: the subscription's tag, its serial and the delivery tag.
	idSeparator = "@@"
)

// subscription has a session of its own, so that its prefetch and a cumulative ACK concern it alone.
// It is that session's engine.Sink. Once it runs, only cancelled changes.
type subscription struct {
	conn    *connection
	session *engine.Session
	tag     string
	id      string // empty if the client gave none
	queue   string
	// legacyQueue is a second queue of a durable subscription, which is read until it is empty.
	legacyQueue string
	// serial is unique, so that a late ACK cannot settle a message of a later subscription with the same id.
	serial string
	// framePrefix is the start of each MESSAGE, and idPrefix is the start of each message id. Both are escaped.
	framePrefix, idPrefix []byte
	// toExchange says that the destination is an exchange, so the queue was declared for this subscription.
	toExchange        bool
	noAck, cumulative bool
	cancelled         atomic.Bool
}

// tagOf names a subscription by its id or, as STOMP 1.0 allows, by its destination.
func tagOf(f *frame) string {
	if id := f.text("id"); id != "" {
		return "T_" + id
	}
	return "Q_" + f.text("destination")
}

// queues lists those that the subscription reads, the older first.
func (s *subscription) queues() []string {
	if s.legacyQueue != "" {
		return []string{s.legacyQueue, s.queue}
	}
	return []string{s.queue}
}

func (c *connection) subscribe(f *frame) error {
	if err := c.Submit(); err != nil {
		return err
	}
	c.dropCancelled()
	from, err := parseDestination(f)
	if err != nil {
		return err
	}
	mode := cmp.Or(f.text("ack"), "auto")
	s := &subscription{
		conn: c, tag: tagOf(f), id: f.text("id"), queue: string(from.Key),
		toExchange: from.Exchange != "", noAck: mode == "auto", cumulative: mode == "client",
	}
	prefetch, err := strconv.ParseUint(cmp.Or(f.text("prefetch-count"), "0"), 10, 16)
	start := func() error {
		return c.startSubscription(s, int(prefetch), consumerArgumentsOf(f), f.receipt())
	}
	switch {
	case err != nil:
		return recoverableError("Invalid header", "'prefetch-count' must be a number from 0 to 65535")
	case len(s.id) > maxIDBytes:
		return recoverableError("Invalid header", "'id' is over the limit of %d bytes", maxIDBytes)
	case !s.noAck && !s.cumulative && mode != "client-individual":
		return recoverableError("Invalid header", "'ack' must be auto, client or client-individual")
	case s.toExchange && s.id == "" && isDurable(f):
		return recoverableError("Missing Header", "Header 'id' is required for durable subscriptions")
	case c.subscriptions[s.tag] != nil:
		return fatalError("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", s.tag)
	case s.toExchange:
		return c.subscribeToExchange(s, f, from, start)
	case from.Declares:
		if err := c.ensureQueue(queueOf(f, s.queue, true)); err != nil {
			return err
		}
	}
	return start()
}

// dropCancelled frees the ids of the subscriptions that the broker has ended.
func (c *connection) dropCancelled() {
	for tag, s := range c.subscriptions {
		if s.cancelled.Load() {
			s.session.Close()
			delete(c.subscriptions, tag)
			delete(c.replyQueues, tag)
		}
	}
}

// startSubscription sends the receipt, if one is asked for, ahead of the first message.
func (c *connection) startSubscription(s *subscription, prefetch int, arguments message.Table, receipt []byte) (err error) {
	if len(c.subscriptions) == maxSubscriptions {
		return fatalError("not_allowed", "the connection has reached the limit of %d subscriptions", maxSubscriptions)
	}
	if s.session, err = c.openSession(s); err != nil {
		return err
	}
	s.serial = c.sessionID + "." + strconv.Itoa(c.lastSession)
	s.prepareFrames()
	c.subscriptions[s.tag] = s
	s.session.SetPrefetch(prefetch, false)
	if receipt != nil {
		// After this no earlier receipt is pending, so this one goes out at once.
		if err := c.EngineConn.Sync(); err != nil {
			return err
		}
	}
	for _, queue := range s.queues() {
		consumer := engine.Subscription{Queue: queue, Tag: s.tag, NoAck: s.noAck, Arguments: arguments}
		if queue == s.legacyQueue {
			consumer.Tag = "retired_" + s.tag
		}
		if err := s.session.Consume(consumer, func(*engine.Consumer) { c.receipts.Add(0, c.appendReceipt(nil, receipt)) }); err != nil {
			return err
		}
		receipt = nil
	}
	return nil
}

// replyQueue gives the name of the queue behind a /temp-queue/ destination, to which the client is subscribed.
func (c *connection) replyQueue(destination string) ([]byte, error) {
	if name := c.replyQueues[destination]; name != nil {
		return name, nil
	}
	declared, err := c.EngineConn.DeclareQueue(catalog.Queue{Exclusive: true, AutoDelete: true})
	if err != nil {
		return nil, err
	}
	c.replyQueues[destination] = []byte(declared.Name)
	s := &subscription{conn: c, tag: destination, id: destination, queue: declared.Name, noAck: true}
	return c.replyQueues[destination], c.startSubscription(s, 0, nil, nil)
}

func (c *connection) unsubscribe(f *frame) error {
	s := c.subscriptions[tagOf(f)]
	if s == nil {
		return recoverableError("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.")
	}
	delete(c.subscriptions, s.tag)
	s.session.Close()
	if !s.toExchange || !isDurable(f) {
		return nil
	}
	return c.deleteSubscriptionQueues(s)
}

// Cancelled tells the client which subscription has ended. As in RabbitMQ, the others go on.
func (s *subscription) Cancelled(consumer *engine.Consumer) {
	if consumer.Queue == s.legacyQueue {
		return
	}
	s.cancelled.Store(true)
	ended := errorFrame{summary: "Server cancelled subscription", detail: "The queue '" + s.queue + "' is gone, or the user may no longer read it."}
	s.conn.Socket.Out.Send(ended.encode(s.conn.version, "subscription", s.id))
}
