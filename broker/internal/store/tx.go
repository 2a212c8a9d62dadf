package store

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// Tx makes changes that a crash keeps or loses together. Each is visible at once. Changes to a
// deleted queue do nothing.
type Tx struct{ s *Store }

// Placement is one sub-queue that a message goes to.
type Placement struct {
	SubQueue *SubQueue
	// Expires is in Unix milliseconds, and zero for never. The store only keeps it.
	Expires int64
	// Transient marks a message spilled from memory, which is gone at the next start that follows no handover.
	Transient bool
	// DeliveryState is what the queue remembers of the message's past. The store only keeps it.
	DeliveryState uint64
	// Seq is set by Publish.
	Seq uint64
}

// What the records of a message take beside its own bytes is seldom more than this.
const maxFramingBytes, maxPlacementBytes = 256, 32

// Begin opens a Tx. No batch is written until it ends, and a batch that waits to be written holds
// up Begin, so the holder of a Tx must not wait for a commit or for anyone who may call Begin.
func (s *Store) Begin() Tx {
	// While the committer is busy, large messages would otherwise gather in one batch without end.
	if s.batchFull.Load() {
		s.sealOpenBatch()
		s.committerWork.raise()
	}
	s.txMu.RLock()
	return Tx{s}
}

// Index gives the index of the batch that the changes are in.
func (t Tx) Index() Index {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	return t.s.wal.OpenBatch().Index
}

// End gives the index whose commit makes the changes, and all earlier ones, durable.
func (t Tx) End() Index {
	s := t.s
	s.mu.Lock()
	b := s.wal.OpenBatch()
	index := b.Index
	if b.IsEmpty() {
		index--
	} else if first := b.ReadySince.IsZero(); first || b.Size() >= wal.LargeBatchBytes {
		if first {
			b.ReadySince = time.Now()
		}
		s.committerWork.raise()
		s.updateThrottle()
		s.batchFull.Store(b.Size() > wal.FullBatchBytes)
	}
	s.mu.Unlock()
	s.txMu.RUnlock()
	return index
}

// logNumbers appends a record that has only numbers. It needs mu.
func (s *Store) logNumbers(kind format.RecordKind, numbers ...uint64) {
	b := s.wal.OpenBatch()
	b.End(format.AppendNumbers(b.Begin(kind), numbers...))
}

// logDefinition needs mu.
func (s *Store) logDefinition(kind format.RecordKind, id uint64, definition []byte) {
	b := s.wal.OpenBatch()
	b.End(format.AppendDefinition(format.AppendNumbers(b.Begin(kind), id), definition))
}

// Put sets a key of the catalog.
func (t Tx) Put(key string, value []byte) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.wal.OpenBatch()
	b.End(format.AppendBytes(format.AppendBytes(b.Begin(format.RecordPut), key), value))
	t.s.put(key, value)
}

// Delete removes a key from the catalog.
func (t Tx) Delete(key string) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.wal.OpenBatch()
	b.End(format.AppendBytes(b.Begin(format.RecordDelete), key))
	t.s.deleteKey(key)
}

// CreateQueue makes a queue. One whose definition is nil is temporary: only a handover keeps it.
func (t Tx) CreateQueue(definition []byte) *Queue {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	id := t.s.lastQueueID + 1
	t.s.logDefinition(format.RecordCreateQueue, id, definition)
	return t.s.createQueue(id, definition)
}

// DefineQueue replaces a queue's definition.
func (t Tx) DefineQueue(q *Queue, definition []byte) {
	if q.deleted {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.s.logDefinition(format.RecordDefineQueue, q.id, definition)
	q.define(definition)
}

// DeleteQueue removes a queue with its messages.
func (t Tx) DeleteQueue(q *Queue) {
	if q.deleted {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.s.logNumbers(format.RecordDeleteQueue, q.id)
	t.s.deleteQueue(q)
}

// Publish copies m to the log once, adds it to the sub-queue of each placement, and sets each one's Seq.
func (t Tx) Publish(m *message.Message, placements []Placement) { t.PublishWith(nil, m, placements) }

// PublishWith is Publish that saves the work of a checksum, if it is given the one of that message.
func (t Tx) PublishWith(ahead *Checksum, m *message.Message, placements []Placement) {
	var checksum uint32
	if ahead.isOf(m) {
		checksum = ahead.sum
	} else {
		checksum = format.MessageChecksum(m)
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	// In the first format a delivery state takes a record of its own.
	b, statesInline := t.s.wal.OpenBatch(), t.s.Format() > format.First
	b.Grow(m.Size() + len(placements)*maxPlacementBytes + maxFramingBytes)
	ref := b.EndWith(checksum, format.AppendMessage(b.Begin(format.RecordMessage), m))
	ref.BodySize, ref.Shared = uint32(len(m.Body)), len(placements) > 1
	record := b.Begin(format.RecordPlacements)
	for i := range placements {
		p, q := &placements[i], placements[i].SubQueue
		if p.Seq = q.Next(); q.queue.deleted {
			continue
		}
		ref.Expires, ref.Transient, ref.DeliveryState = p.Expires, p.Transient, p.DeliveryState*format.Bit(statesInline)
		record = format.AppendNumbers(record, q.state.QueueID, uint64(q.state.Priority))
		record = format.AppendPlacement(record, p.Seq, p.Expires, ref.DeliveryState, p.Transient)
		q.add(ref)
	}
	b.End(record)
	b.Placements += len(placements)
	for i := 0; i < len(placements) && !statesInline; i++ {
		if p := &placements[i]; p.DeliveryState != 0 {
			t.setDeliveryState(p.SubQueue, p.Seq, p.DeliveryState)
		}
	}
}

// Remove ends the messages from seq from up to, but not including, to. Some may be gone already:
// removed counts those that were not.
func (t Tx) Remove(q *SubQueue, from, to uint64, removed Totals) {
	gone := seqset.Between(from, min(to, q.Next()))
	if q.queue.deleted || gone.From >= gone.To {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.s.wal.OpenBatch().Remove(&q.state, gone, removed)
	q.remove(gone, removed)
}

// CorrectTotals takes an excess off a sub-queue's totals, after guesses at the sizes of lost messages.
func (t Tx) CorrectTotals(q *SubQueue, excess Totals) { t.Remove(q, 0, 1, excess) } // no message has the seq 0

// SetDeliveryState replaces the state that a message was published with.
func (t Tx) SetDeliveryState(q *SubQueue, seq, state uint64) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.setDeliveryState(q, seq, state)
}

func (t Tx) setDeliveryState(q *SubQueue, seq, state uint64) {
	if !q.queue.deleted {
		t.s.logNumbers(format.RecordDeliveryState, q.state.QueueID, uint64(q.state.Priority), seq, state)
		q.setDeliveryState(seq, state)
	}
}

// MarkDelivered notes that only the seqs below one may have been sent. That may be past the last message.
func (t Tx) MarkDelivered(q *SubQueue, below uint64) {
	if q.queue.deleted {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.s.logNumbers(format.RecordDelivered, q.state.QueueID, uint64(q.state.Priority), below)
	q.markDelivered(below)
}
