package stomp

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	maxSubscriptions = 2047
	// idSeparator parts a message id into the subscription's tag, its serial and the delivery tag.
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
	// serial is unique to the connection and the subscription, lest a late ACK settle a message of a later one with the same id.
	serial string
	// opening is the start of each MESSAGE, and idPrefix that of each message id, both escaped.
	opening, idPrefix []byte
	// owned says that the queue was made for this subscription.
	owned             bool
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

func isDurable(f *frame) bool { return f.flag("durable", f.flag("persistent", false)) }

// ownQueueName is the same each time for a durable subscription, so that it finds its messages again.
func ownQueueName(f *frame) string {
	identity := rand.Text()
	if isDurable(f) {
		identity = f.text("id") + "\x00" + f.text("destination")
	}
	sum := sha256.Sum256([]byte(identity))
	return cmp.Or(f.text("x-queue-name"), "stomp-subscription-"+base64.RawURLEncoding.EncodeToString(sum[:16]))
}

func (c *connection) subscribe(f *frame) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.dropCancelled()
	from, err := parseDestination(f)
	if err != nil {
		return err
	}
	mode := cmp.Or(f.text("ack"), "auto")
	s := &subscription{
		conn: c, tag: tagOf(f), id: f.text("id"), queue: string(from.key),
		owned: from.exchange != "", noAck: mode == "auto", cumulative: mode == "client",
	}
	prefetch, err := strconv.ParseUint(cmp.Or(f.text("prefetch-count"), "0"), 10, 16)
	start := func() error { return c.start(s, int(prefetch), argumentsOf(f, "x-priority"), f.receipt()) }
	switch {
	case err != nil:
		return declined("Invalid header", "'prefetch-count' must be a number from 0 to 65535")
	case len(s.id) > maxIDBytes:
		return declined("Invalid header", "'id' is over the limit of %d bytes", maxIDBytes)
	case !s.noAck && !s.cumulative && mode != "client-individual":
		return declined("Invalid header", "'ack' must be auto, client or client-individual")
	case s.owned && s.id == "" && isDurable(f):
		return declined("Missing Header", "Header 'id' is required for durable subscriptions")
	case c.subscriptions[s.tag] != nil:
		return fatal("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", s.tag)
	case s.owned:
		s.queue = ownQueueName(f)
		return c.startOnOwnQueue(queueOf(f, s.queue, false), from, start)
	case from.declares:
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

func (c *connection) startOnOwnQueue(spec engine.Queue, from destination, start func() error) error {
	declared, err := c.link.DeclareQueue(spec)
	if err != nil {
		return err
	}
	if err = c.link.Bind(engine.Binding{Source: from.exchange, Destination: spec.Name, RoutingKey: string(from.key)}); err == nil {
		err = start()
	}
	if err != nil && declared.Created {
		// No consumer will come whose leaving would delete it.
		_, _, _ = c.link.DeleteQueue(spec.Name, engine.DeleteIf{})
	}
	return err
}

// start sends the receipt, if one is asked for, ahead of the first message.
func (c *connection) start(s *subscription, prefetch int, arguments message.Table, receipt []byte) (err error) {
	if len(c.subscriptions) == maxSubscriptions {
		return fatal("not_allowed", "the connection has reached the limit of %d subscriptions", maxSubscriptions)
	}
	if s.session, err = c.openSession(s); err != nil {
		return err
	}
	s.serial = c.id + "." + strconv.Itoa(c.lastSession)
	s.prepareFrames()
	c.subscriptions[s.tag] = s
	s.session.SetPrefetch(prefetch, false)
	if receipt != nil {
		// Then no earlier receipt is still waiting, and this one goes out at once.
		if err := c.link.Sync(); err != nil {
			return err
		}
	}
	return s.session.Consume(engine.Subscription{Queue: s.queue, Tag: s.tag, NoAck: s.noAck, Arguments: arguments},
		func(*engine.Consumer) { c.receipts.Add(0, c.appendReceipt(nil, receipt)) })
}

// replyQueue gives the name of the queue behind a /temp-queue/ destination, to which the client is subscribed.
func (c *connection) replyQueue(destination string) ([]byte, error) {
	if name := c.replyQueues[destination]; name != nil {
		return name, nil
	}
	declared, err := c.link.DeclareQueue(engine.Queue{Exclusive: true, AutoDelete: true})
	if err != nil {
		return nil, err
	}
	c.replyQueues[destination] = []byte(declared.Name)
	s := &subscription{conn: c, tag: destination, id: destination, queue: declared.Name, noAck: true}
	return c.replyQueues[destination], c.start(s, 0, nil, nil)
}

func (c *connection) unsubscribe(f *frame) error {
	s := c.subscriptions[tagOf(f)]
	if s == nil {
		return declined("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.")
	}
	delete(c.subscriptions, s.tag)
	s.session.Close()
	if !s.owned || !isDurable(f) {
		return nil
	}
	_, _, err := c.link.DeleteQueue(s.queue, engine.DeleteIf{})
	return err
}
