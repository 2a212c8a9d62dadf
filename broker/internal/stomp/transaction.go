package stomp

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	maxTransactions = 1024
	// heldFrameBytes is what a frame in a transaction is taken to cost beside its message.
	heldFrameBytes = 256
)

// transaction is what waits for a COMMIT.
type transaction struct {
	publishes []engine.Publication
	answers   []heldAnswer
	// queues has those of its /queue/ destinations, which may be deleted before the commit.
	queues map[string]engine.Queue
	// receipts answers its SENDs.
	receipts []byte
	bytes    int
	// spoiled says that one of its frames was turned down, so that the rest must not be committed.
	spoiled bool
}

type heldAnswer struct {
	subscription *subscription
	engine.Settlement
}

// transactionOf gives the transaction that a frame names, or nil if it names none.
func (c *connection) transactionOf(f *frame) (*transaction, error) {
	id, named := f.get("transaction")
	t := c.transactions[string(id)]
	if named && t == nil {
		return nil, declined("Bad transaction", "Invalid transaction identifier: %q", id)
	}
	return t, nil
}

// holdSend adds a message to a transaction. Its receipt follows the commit.
func (c *connection) holdSend(t *transaction, f *frame, m *message.Message, declares bool) error {
	if declares {
		spec := c.declared[string(m.RoutingKey)]
		t.queues[spec.Name] = spec
	}
	t.publishes = append(t.publishes, engine.Publication{Message: *m.Clone()})
	t.receipts = c.appendReceipt(t.receipts, f.receipt())
	return c.charge(t, m.Size()+len(f.receipt()))
}

// charge counts a frame that a transaction holds against the connection's limit.
func (c *connection) charge(t *transaction, size int) error {
	if limit := c.Engine.MaxTransactionBytes(); c.transactionBytes > limit {
		return fatal("precondition_failed", "the open transactions hold more than the limit of %d bytes; commit more often", limit)
	}
	t.bytes += heldFrameBytes + size
	c.transactionBytes += heldFrameBytes + size
	return nil
}

func (c *connection) begin(f *frame) error {
	switch id := f.text("transaction"); {
	case id == "":
		return declined("Missing transaction", `"BEGIN" must include a 'transaction' header`)
	case len(id) > maxIDBytes:
		return declined("Invalid header", "'transaction' is over the limit of %d bytes", maxIDBytes)
	case c.transactions[id] != nil:
		return declined("Bad transaction", "The transaction %q has already begun", id)
	case len(c.transactions) == maxTransactions:
		return fatal("not_allowed", "the connection has reached the limit of %d open transactions", maxTransactions)
	default:
		c.transactions[id] = &transaction{queues: map[string]engine.Queue{}}
		return nil
	}
}

// finish takes out the transaction that a COMMIT or an ABORT names.
func (c *connection) finish(f *frame) (*transaction, error) {
	t, err := c.transactionOf(f)
	if t == nil {
		return nil, cmp.Or(err, declined("Missing transaction", "%q must include a 'transaction' header", f.command))
	}
	delete(c.transactions, f.text("transaction"))
	c.transactionBytes -= t.bytes
	return t, nil
}

func (c *connection) abort(f *frame) error {
	_, err := c.finish(f)
	return err
}

// commit stores the messages all at once, and only then the answers. A crash between the two
// delivers the answered messages again, and loses nothing.
func (c *connection) commit(f *frame) error {
	t, err := c.finish(f)
	if err != nil {
		return err
	}
	if t.spoiled || slices.ContainsFunc(t.answers, func(a heldAnswer) bool { return c.subscriptions[a.subscription.tag] != a.subscription }) {
		return declined("Transaction aborted", "one of its frames was turned down, or answers a subscription that has ended")
	}
	if err := c.publishAtomically(t); err != nil {
		return err
	}
	for _, a := range t.answers {
		if err := a.subscription.session.Settle(a.Settlement); err != nil {
			return err
		}
	}
	c.receipts.Add(c.link.Written(), t.receipts)
	return nil
}

func (c *connection) publishAtomically(t *transaction) error {
	if len(t.publishes) == 0 {
		return nil
	}
	for _, spec := range t.queues {
		if err := c.ensureQueue(spec); err != nil {
			return err
		}
	}
	session, err := c.openSession(nil)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := session.UseTransactions(); err != nil {
		return err
	}
	if _, _, err := session.Publish(t.publishes); err != nil {
		return err
	}
	_, err = session.Commit()
	return err
}
