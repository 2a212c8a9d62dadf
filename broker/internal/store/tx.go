package store

import (
	"github.com/warrenmq/warren/broker/internal/message"
)

// Tx makes changes that a crash keeps or loses together. Each is visible at once. Changes to a
// deleted queue do nothing.
type Tx struct{ s *Store }

// Placement is one lane that a message goes to.
type Placement struct {
	SubQueue *SubQueue
	// Expires is in Unix milliseconds, and zero for never. The store only keeps it.
	Expires int64
	// Transient marks a message spilled from memory, which is gone at the next Open.
	Transient bool
	// DeliveryState is what the queue remembers of the message's past. The store only keeps it.
	DeliveryState uint64
	// Seq is set by Publish.
	Seq uint64
}

// Begin opens a Tx. No batch is written until it ends, and a batch that waits to be written holds
// up Begin, so the holder of a Tx must not wait for a commit or for anyone who may call Begin.
func (s *Store) Begin() Tx {
	// While the writer is busy, large messages would otherwise gather in one batch without end.
	if s.overgrown.Load() {
		s.sealOpenBatch()
		s.writerWork.raise()
	}
	s.gate.RLock()
	return Tx{s}
}

// End gives the index whose commit makes the changes, and all earlier ones, durable.
func (t Tx) End() Index {
	s := t.s
	s.mu.Lock()
	index := s.open.index
	if s.open.isEmpty() {
		index--
	} else if s.open.noteEnd() {
		s.writerWork.raise()
		s.updateThrottle()
		s.overgrown.Store(len(s.open.data) > maxSpareBytes)
	}
	s.mu.Unlock()
	s.gate.RUnlock()
	return index
}

// Put sets a key of the catalog.
func (t Tx) Put(key string, value []byte) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.open
	b.end(appendBytes(appendBytes(b.begin(recordPut), key), value))
	t.s.put(key, value)
}

// Delete removes a key from the catalog.
func (t Tx) Delete(key string) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.open
	b.end(appendBytes(b.begin(recordDelete), key))
	t.s.deleteKey(key)
}

// CreateQueue makes a queue. One whose definition is nil is temporary: it is gone at the next Open.
func (t Tx) CreateQueue(definition []byte) *Queue {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b, id := t.s.open, t.s.lastQueueID+1
	b.end(appendDefinition(appendNumbers(b.begin(recordCreateQueue), id), definition))
	return t.s.createQueue(id, definition)
}

// DefineQueue replaces a queue's definition.
func (t Tx) DefineQueue(q *Queue, definition []byte) {
	if q.deleted {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.open
	b.end(appendDefinition(appendNumbers(b.begin(recordDefineQueue), q.id), definition))
	q.define(definition)
}

// DeleteQueue removes a queue with its messages.
func (t Tx) DeleteQueue(q *Queue) {
	if q.deleted {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.open
	b.end(appendNumbers(b.begin(recordDeleteQueue), q.id))
	t.s.deleteQueue(q)
}

// Publish copies m to the log once, adds it to the lane of each place, and sets each place's Seq.
func (t Tx) Publish(m *message.Message, places []Placement) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b, keepsHistory := t.s.open, t.s.Format() > firstFormat
	entry := b.end(appendMessage(b.begin(recordMessage), m))
	entry.bodySize, entry.shared = uint32(len(m.Body)), len(places) > 1
	record := b.begin(recordPlaces)
	for i := range places {
		p := &places[i]
		p.Seq = p.SubQueue.live.next
		if p.SubQueue.queue.deleted {
			continue
		}
		entry.expires, entry.transient, entry.history = p.Expires, p.Transient, p.DeliveryState*bit(keepsHistory)
		record = appendPlace(appendLane(record, p.SubQueue), p.Seq, p.Expires, entry.history, bit(p.Transient)*flagTransient)
		p.SubQueue.add(entry)
	}
	b.end(record)
	b.places += len(places)
	for i := 0; i < len(places) && !keepsHistory; i++ {
		if p := &places[i]; p.DeliveryState != 0 {
			t.setHistory(p.SubQueue, p.Seq, p.DeliveryState)
		}
	}
}

// Remove ends the messages from seq from up to, but not including, to. Some may be gone already:
// removed counts those that were not.
func (t Tx) Remove(l *SubQueue, from, to uint64, removed Totals) {
	gone := span{from, min(to, l.live.next)}
	if l.queue.deleted || gone.from >= gone.to {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.s.open.remove(removal{l, gone, removed})
	l.remove(gone, removed)
	t.s.noteFreed(removed)
}

// CorrectTotals takes what a lane's tally has too much off it, after guesses at lost messages.
func (t Tx) CorrectTotals(l *SubQueue, excess Totals) { t.Remove(l, 0, 1, excess) } // no message has the seq 0

// SetDeliveryState replaces the history that a message was published with.
func (t Tx) SetDeliveryState(l *SubQueue, seq, history uint64) {
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	t.setHistory(l, seq, history)
}

func (t Tx) setHistory(l *SubQueue, seq, history uint64) {
	if !l.queue.deleted {
		b := t.s.open
		b.end(appendNumbers(appendLane(b.begin(recordHistory), l), seq, history))
		l.setHistory(seq, history)
	}
}

// MarkDelivered notes that the seqs below one may have been sent. It is needed only just before
// Close: after a crash every message counts as sent.
func (t Tx) MarkDelivered(l *SubQueue, below uint64) {
	if l.queue.deleted || below <= l.delivered {
		return
	}
	t.s.mu.Lock()
	defer t.s.mu.Unlock()
	b := t.s.open
	b.end(appendNumbers(appendLane(b.begin(recordDelivered), l), below))
	l.markDelivered(below)
}
