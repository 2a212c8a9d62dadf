package stomp

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	maxTransactions = 1024
	// maxDeferredBytes is how much of the SENDs of a connection's open transactions is kept here, to be routed at the COMMIT.
	// Beyond that, they go to the engine as they come, which routes them at once and can keep them on disk.
	maxDeferredBytes = 256 << 10
	// The memory that a deferred SEND takes beside its message, and that an ACK or a NACK takes.
	deferredSendBytes, heldAckBytes = 256, 32
)

var errAborted = recoverableError("Transaction aborted", "one of its frames was turned down, or answers a subscription that has ended")

// transaction is the engine's transaction, and the frames that have yet to be passed to it. They are deferred because
// the engine routes a message when it gets it, and a STOMP client expects the queues and bindings as of its COMMIT.
type transaction struct {
	*engine.Transaction
	publishes []engine.Publication
	// queues has the /queue/ destinations of the publishes, which are declared again in case they have been deleted.
	queues        map[string]catalog.Queue
	deferredBytes int
	// settlements always wait for the COMMIT, since the engine lets nothing else settle the deliveries of a transaction.
	settlements []deferredSettlement
	// receipts has those of its SENDs, which follow the commit.
	receipts  []byte
	heldBytes int // of the settlements and the receipts
	// failed says that one of its frames got an ERROR, so that the rest must not be committed.
	failed bool
}

type deferredSettlement struct {
	subscription *subscription
	engine.Settlement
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
		c.transactions[id] = &transaction{Transaction: c.EngineConn.Begin(), queues: map[string]catalog.Queue{}}
		return nil
	}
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

// hold charges the memory of what stays here until the transaction ends.
func (c *connection) hold(t *transaction, size int) error {
	if limit := c.Engine.MaxTransactionBytes(); c.heldBytes > limit {
		return fatalError("precondition_failed", "the open transactions hold more than the limit of %d bytes; commit more often", limit)
	}
	t.heldBytes, c.heldBytes = t.heldBytes+size, c.heldBytes+size
	c.Socket.ChargeMemory(size)
	return nil
}

func (c *connection) deferSend(t *transaction, f *frame, m *message.Message, declares bool) error {
	earlier := len(t.receipts)
	t.receipts = c.appendReceipt(t.receipts, f.receipt())
	if err := c.hold(t, len(t.receipts)-earlier); err != nil {
		return err
	}
	if declares {
		spec := c.declared[string(m.RoutingKey)]
		t.queues[spec.Name] = spec
	}
	size := deferredSendBytes + m.Size()
	t.publishes = append(t.publishes, engine.Publication{Message: *m.Clone()})
	t.deferredBytes, c.deferredBytes = t.deferredBytes+size, c.deferredBytes+size
	if c.Socket.ChargeMemory(size); c.deferredBytes > maxDeferredBytes {
		return c.passToEngine(t)
	}
	return nil
}

// passToEngine adds the deferred SENDs to the engine's transaction. It drops those of one that has failed.
func (c *connection) passToEngine(t *transaction) error {
	defer c.dropDeferred(t)
	if t.failed {
		return nil
	}
	for _, spec := range t.queues {
		if err := c.ensureQueue(spec); err != nil {
			return err
		}
	}
	_, err := t.Publish(t.publishes)
	return err
}

func (c *connection) dropDeferred(t *transaction) {
	c.Socket.ChargeMemory(-t.deferredBytes)
	c.deferredBytes -= t.deferredBytes
	t.publishes, t.deferredBytes = nil, 0
	clear(t.queues)
}

// endTransaction handles a COMMIT or an ABORT.
func (c *connection) endTransaction(f *frame) error {
	t, err := c.transactionOf(f)
	if t == nil {
		return cmp.Or(err, recoverableError("Missing transaction", "%q must include a 'transaction' header", f.command))
	}
	delete(c.transactions, f.text("transaction"))
	if string(f.command) == "COMMIT" {
		err = c.commit(t)
	}
	t.Rollback() // nothing is left to roll back after a commit that succeeded
	c.dropDeferred(t)
	c.Socket.ChargeMemory(-t.heldBytes)
	c.heldBytes -= t.heldBytes
	return err
}

// commit stores the transaction's SENDs, ACKs and NACKs together, or none of them.
func (c *connection) commit(t *transaction) error {
	hasEnded := func(s deferredSettlement) bool { return c.subscriptions[s.subscription.tag] != s.subscription }
	if t.failed || slices.ContainsFunc(t.settlements, hasEnded) {
		return errAborted
	}
	for _, s := range t.settlements {
		if err := t.Settle(s.subscription.session, s.Settlement); err != nil {
			return err
		}
	}
	if err := c.passToEngine(t); err != nil {
		return err
	}
	err := t.Commit(nil) // nothing is mandatory, so nothing is returned
	if errors.Is(err, engine.ErrConsumerEnded) {
		return errAborted
	} else if err == nil {
		c.receipts.Add(c.EngineConn.LastWrite(), t.receipts)
	}
	return err
}
