package stomp

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	maxSubscriptions = 2047
	// idSeparator parts a message id into the subscription's tag, the session and the delivery tag.
	idSeparator = "@@"
)

// subscription has a session of its own, so that its prefetch and a cumulative ACK concern it alone.
// It is that session's engine.Sink, and never changes once it runs.
type subscription struct {
	conn    *connection
	session *engine.Session
	tag     string
	id      string // empty if the client gave none
	queue   string
	// owned says that the queue was made for this subscription.
	owned             bool
	noAck, cumulative bool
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
	switch {
	case err != nil:
		return declined("Invalid header", "'prefetch-count' must be a number from 0 to 65535")
	case !s.noAck && !s.cumulative && mode != "client-individual":
		return declined("Invalid header", "'ack' must be auto, client or client-individual")
	case s.owned && s.id == "" && isDurable(f):
		return declined("Missing Header", "Header 'id' is required for durable subscriptions")
	case c.subscriptions[s.tag] != nil:
		return fatal("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", s.tag)
	case s.owned:
		s.queue = ownQueueName(f)
		err = c.bindOwnQueue(queueOf(f, s.queue, false), from)
	case from.declares:
		err = c.declare(f, s.queue)
	}
	if err != nil {
		return err
	}
	return c.start(s, int(prefetch), argumentsOf(f, "x-priority"))
}

func (c *connection) bindOwnQueue(spec engine.Queue, from destination) error {
	declared, err := c.link.DeclareQueue(spec)
	if err != nil {
		return err
	}
	err = c.link.Bind(engine.Binding{Source: from.exchange, Destination: spec.Name, RoutingKey: string(from.key)})
	if err != nil && declared.Created {
		// No consumer will come whose leaving would delete it.
		_, _, _ = c.link.DeleteQueue(spec.Name, engine.DeleteIf{Unused: true, Drained: true})
	}
	return err
}

func (c *connection) start(s *subscription, prefetch int, arguments message.Table) (err error) {
	if len(c.subscriptions) == maxSubscriptions {
		return fatal("not_allowed", "the connection has reached the limit of %d subscriptions", maxSubscriptions)
	}
	if s.session, err = c.openSession(s); err != nil {
		return err
	}
	c.subscriptions[s.tag] = s
	s.session.SetPrefetch(prefetch, false)
	return s.session.Consume(engine.Subscription{Queue: s.queue, Tag: s.tag, NoAck: s.noAck, Arguments: arguments}, func(*engine.Consumer) {})
}

// replyQueue gives the name of the queue behind a /temp-queue/ destination, to which the client is subscribed.
func (c *connection) replyQueue(destination string) (string, error) {
	if name := c.replyQueues[destination]; name != "" {
		return name, nil
	}
	declared, err := c.link.DeclareQueue(engine.Queue{Exclusive: true, AutoDelete: true})
	if err != nil {
		return "", err
	}
	c.replyQueues[destination] = declared.Name
	return declared.Name, c.start(&subscription{conn: c, tag: destination, id: destination, queue: declared.Name, noAck: true}, 0, nil)
}

func (c *connection) unsubscribe(f *frame) error {
	s := c.subscriptions[tagOf(f)]
	if s == nil {
		return declined("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.")
	}
	delete(c.subscriptions, s.tag)
	delete(c.declared, s.queue)
	s.session.Close()
	if !s.owned || !isDurable(f) {
		return nil
	}
	_, _, err := c.link.DeleteQueue(s.queue, engine.DeleteIf{})
	return err
}

// answer takes an ACK or a NACK.
func (c *connection) answer(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, answer, err := c.settlementOf(f)
	if err != nil {
		return err
	}
	if t != nil {
		t.answers = append(t.answers, heldAnswer{s, answer})
		return c.hold(t, f, 0)
	}
	b := c.openBatch()
	if b.answered != s || len(b.answers) == maxBatch {
		if err := c.flush(); err != nil {
			return err
		}
	}
	b.answers, b.answered = append(b.answers, answer), s
	return c.sendReceipt(f)
}

func (c *connection) settlementOf(f *frame) (*subscription, engine.Settlement, error) {
	name := "id"
	if c.version < 2 {
		name = "message-id"
	}
	id, _ := f.get(name)
	// The session's id is in the middle, and unlike a client's subscription id cannot be mistaken.
	before, after, _ := bytes.Cut(id, []byte(c.id))
	tag, err := strconv.ParseUint(string(bytes.TrimPrefix(after, []byte(idSeparator))), 10, 64)
	if err != nil || tag == 0 {
		return nil, engine.Settlement{}, declined("Invalid header", "%q must include a valid %q header", f.command, name)
	}
	s := c.subscriptions[string(bytes.TrimSuffix(before, []byte(idSeparator)))]
	if s == nil {
		return nil, engine.Settlement{}, declined("Subscription not found", "Message with id %q has no subscription", id)
	}
	answer := engine.Settlement{Tag: tag, Multiple: s.cumulative}
	if string(f.command) == "NACK" {
		if answer.Fate = engine.Reject; f.flag("requeue", true) {
			answer.Fate = engine.Requeue
		}
	}
	return s, answer, nil
}
