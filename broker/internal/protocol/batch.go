package protocol

import "github.com/warrenmq/warren/broker/internal/engine"

// maxBatch bounds how long one connection holds its vhost's lock.
const maxBatch = 512

// Batch is a run of one session's publishes or settlements, which goes to the engine in one call so that
// the vhost's lock is taken once. Its messages point into the read buffer.
type Batch[Extra any] struct {
	Session *engine.Session
	// Kind is the protocol's own number for the frames in the batch. Another kind starts a new batch, which keeps their order.
	Kind uint32

	Publishes   []engine.Publication
	Settlements []engine.Settlement
	Ranges      []engine.RangeSettlement
	// Confirms is where the protocol encodes its replies to the batch.
	Confirms []byte
	Extra    Extra
}

func (b *Batch[Extra]) size() int { return len(b.Publishes) + len(b.Settlements) + len(b.Ranges) }

// Settle hands the batch's settlements to the engine.
func (b *Batch[Extra]) Settle() error {
	switch {
	case len(b.Settlements) > 0:
		return b.Session.Settle(b.Settlements...)
	case len(b.Ranges) > 0:
		return b.Session.SettleRanges(b.Ranges)
	default:
		return nil
	}
}

// PrepareBatch makes c.Batch ready to take one more frame. It first submits a batch that is full, or that
// is for another session or kind of frame.
func (c *Connection[Extra]) PrepareBatch(session *engine.Session, kind uint32) (err error) {
	b := c.Batch
	switch {
	case b == nil:
		if b, _ = c.batches.Get().(*Batch[Extra]); b == nil {
			b = new(Batch[Extra])
		}
	case b.Session == session && b.Kind == kind && b.size() < maxBatch:
		return nil
	default:
		err = c.Submit()
	}
	c.Batch, b.Session, b.Kind = b, session, kind
	return err
}

// Submit hands what is in the batch to the engine.
func (c *Connection[Extra]) Submit() error {
	b := c.Batch
	if b == nil || b.size() == 0 {
		return nil
	}
	// The batch is detached meanwhile, so that neither a nested Submit nor one after a panic publishes it twice.
	c.Batch = nil
	err := c.handleBatch(b)
	for i := range b.Publishes {
		b.Publishes[i].Message.Memory.Release()
	}
	clear(b.Publishes)
	clear(b.Ranges)
	b.Publishes, b.Settlements, b.Ranges, b.Confirms = b.Publishes[:0], b.Settlements[:0], b.Ranges[:0], b.Confirms[:0]
	c.Batch = b
	return err
}

// FinishBatch submits the batch and returns it to the pool. It comes before every wait for the client.
func (c *Connection[Extra]) FinishBatch() error {
	err := c.Submit()
	if b := c.Batch; b != nil {
		c.Batch, b.Session = nil, nil
		c.batches.Put(b)
	}
	return err
}
