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
	heldFrameBytes  = 256
	heldAnswerBytes = 32
	// maxPendingBytes is how much of a connection's transactions waits here, to be routed at the COMMIT.
	// The rest goes to the engine as it comes, which routes it then and keeps it out of memory.
	maxPendingBytes = 256 << 10
)

// transaction is what waits for a COMMIT.
type transaction struct {
	// session has the messages before the pending ones. It is nil until there are such.
	session *engine.Session
	pending []engine.Publication
	// queues has those of the pending messages' /queue/ destinations, which may have been deleted since.
	queues  map[string]engine.Queue
	answers []heldAnswer
	// receipts answers its SENDs.
	receipts []byte
	// Its size, the part of that which is pending, and what its answers and receipts take in memory.
	bytes, pendingBytes, held int
	// failed says that one of its frames was turned down, so that the rest must not be committed.
	failed bool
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
		return nil, recoverableError("Bad transaction", "Invalid transaction identifier: %q", id)
	}
	return t, nil
}

// holdSend adds a message to a transaction. Its receipt follows the commit.
func (c *connection) holdSend(t *transaction, f *frame, m *message.Message, declares bool) error {
	if declares {
		spec := c.declared[string(m.RoutingKey)]
		t.queues[spec.Name] = spec
	}
	earlier := len(t.receipts)
	t.receipts = c.appendReceipt(t.receipts, f.receipt())
	if err := c.charge(t, m.Size()+len(f.receipt()), len(t.receipts)-earlier); err != nil {
		return err
	}
	t.pending = append(t.pending, engine.Publication{Message: *m.Clone()})
	if c.addPending(t, heldFrameBytes+m.Size()); c.pendingBytes > maxPendingBytes {
		return c.handOver(t)
	}
	return nil
}

func (c *connection) addPending(t *transaction, size int) {
	t.pendingBytes += size
	c.pendingBytes += size
	c.Socket.ChargeMemory(size)
}

// handOver gives the pending messages to the engine's transaction.
func (c *connection) handOver(t *transaction) (err error) {
	for _, spec := range t.queues {
		if err := c.ensureQueue(spec); err != nil {
			return err
		}
	}
	if t.session == nil {
		session, refusal := c.openSession(nil)
		if refusal != nil {
			return refusal
		}
		t.session, err = session, session.UseTransactions()
	}
	if err == nil {
		_, _, err = t.session.Publish(t.pending)
	}
	c.addPending(t, -t.pendingBytes)
	t.pending = nil
	clear(t.queues)
	return err
}

// charge counts a frame of a transaction against the connection's limit, and what is held for it until the end.
func (c *connection) charge(t *transaction, size, held int) error {
	if limit := c.Engine.MaxTransactionBytes(); c.transactionBytes > limit {
		return fatalError("precondition_failed", "the open transactions hold more than the limit of %d bytes; commit more often", limit)
	}
	t.bytes += heldFrameBytes + size
	c.transactionBytes += heldFrameBytes + size
	t.held += held
	c.Socket.ChargeMemory(held)
	return nil
}

func (c *connection) begin(f *frame) error {
	switch id := f.text("transaction"); {
	case id == "":
		return recoverableError("Missing transaction", `"BEGIN" must include a 'transaction' header`)
	case len(id) > maxIDBytes:
		return recoverableError("Invalid header", "'transaction' is over the limit of %d bytes", maxIDBytes)
	case c.transactions[id] != nil:
		return recoverableError("Bad transaction", "The transaction %q has already begun", id)
	case len(c.transactions) == maxTransactions:
		return fatalError("not_allowed", "the connection has reached the limit of %d open transactions", maxTransactions)
	default:
		c.transactions[id] = &transaction{queues: map[string]engine.Queue{}}
		return nil
	}
}

// finish takes out the transaction that a COMMIT or an ABORT names. The caller discards it.
func (c *connection) finish(f *frame) (*transaction, error) {
	t, err := c.transactionOf(f)
	if t == nil {
		return nil, cmp.Or(err, recoverableError("Missing transaction", "%q must include a 'transaction' header", f.command))
	}
	delete(c.transactions, f.text("transaction"))
	return t, nil
}

func (c *connection) discard(t *transaction) {
	c.transactionBytes -= t.bytes
	c.addPending(t, -t.pendingBytes)
	c.Socket.ChargeMemory(-t.held)
	if t.session != nil {
		t.session.Close()
	}
}

func (c *connection) abort(f *frame) error {
	t, err := c.finish(f)
	if err == nil {
		c.discard(t)
	}
	return err
}

// commit stores the messages all at once, and only then the answers. A crash between the two
// delivers the answered messages again, and loses nothing.
func (c *connection) commit(f *frame) error {
	t, err := c.finish(f)
	if err != nil {
		return err
	}
	defer c.discard(t)
	if t.failed || slices.ContainsFunc(t.answers, func(a heldAnswer) bool { return c.subscriptions[a.subscription.tag] != a.subscription }) {
		return recoverableError("Transaction aborted", "one of its frames was turned down, or answers a subscription that has ended")
	}
	if err := c.publishAtomically(t); err != nil {
		return err
	}
	for _, a := range t.answers {
		if err := a.subscription.session.Settle(a.Settlement); err != nil {
			return err
		}
	}
	c.receipts.Add(c.EngineConn.LastWrite(), t.receipts)
	return nil
}

func (c *connection) publishAtomically(t *transaction) error {
	if len(t.pending) == 0 && t.session == nil {
		return nil
	}
	if err := c.handOver(t); err != nil {
		return err
	}
	return t.session.Commit(nil) // nothing is mandatory
}
