package stomp

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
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
	receipts  []byte
	bytes     int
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

// hold notes a frame that was added to a transaction. Its receipt follows the commit.
func (c *connection) hold(t *transaction, f *frame, size int) error {
	if limit := c.Engine.MaxTransactionBytes(); c.transactionBytes > limit {
		return fatal("precondition_failed", "the open transactions hold more than the limit of %d bytes; commit more often", limit)
	}
	before := len(t.receipts)
	t.receipts = c.appendReceipt(t.receipts, f)
	size += heldFrameBytes + len(t.receipts) - before
	t.bytes, c.transactionBytes = t.bytes+size, c.transactionBytes+size
	return nil
}

func (c *connection) begin(f *frame) error {
	switch id := f.text("transaction"); {
	case id == "":
		return declined("Missing transaction", `"BEGIN" must include a 'transaction' header`)
	case c.transactions[id] != nil:
		return declined("Bad transaction", "The transaction %q has already begun", id)
	case len(c.transactions) == maxTransactions:
		return fatal("not_allowed", "the connection has reached the limit of %d open transactions", maxTransactions)
	default:
		c.transactions[id] = &transaction{}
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
	if err == nil && len(t.publishes) > 0 {
		err = c.publishAtomically(t.publishes)
	}
	if err != nil {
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

func (c *connection) publishAtomically(publishes []engine.Publication) error {
	session, err := c.openSession(nil)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := cmp.Or(c.socket.WaitOutAlarm(c.Engine), session.UseTransactions()); err != nil {
		return err
	}
	if _, _, err := session.Publish(publishes); err != nil {
		return err
	}
	_, err = session.Commit()
	return err
}
