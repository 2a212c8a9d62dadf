package wal

import (
	"bytes"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

const (
	// LargeBatchBytes is the size from which a batch gains nothing by waiting for more records.
	LargeBatchBytes = 1 << 20
	// FullBatchBytes is the size from which a batch takes no further transaction.
	FullBatchBytes = 4 << 20
)

// Batch is the records that are written, synced and committed as one.
type Batch struct {
	Index format.Index
	Term  uint64
	At    Position
	// Placements counts each message once for each sub-queue that it went to.
	Placements int
	// ReadySince is when the batch first held a whole transaction, or zero.
	ReadySince time.Time

	// data is room for the header, then the records.
	data   []byte
	memory *message.Memory
	// expected is how large it may become, going by the last ones.
	expected    int
	recordStart int
	// removal is not in data yet, so that the next Remove can extend it.
	removal removal
}

type removal struct {
	from   *format.SubQueue
	seqs   seqset.Range
	totals format.Totals
}

func newBatch(index format.Index, at Position, expected int) *Batch {
	return &Batch{Index: index, At: at, expected: expected, data: make([]byte, format.BatchHeaderSize, 256)}
}

// IsEmpty reports whether the batch has no record.
func (b *Batch) IsEmpty() bool { return len(b.data) == format.BatchHeaderSize && b.removal.from == nil }

// Size includes the header.
func (b *Batch) Size() int { return len(b.data) }

// EndsAt gives the position of the next batch.
func (b *Batch) EndsAt() Position { return b.At + Position(len(b.data)) }

// Records points into the batch's buffer.
func (b *Batch) Records() []byte { return b.data[format.BatchHeaderSize:] }

// AddRecords appends records that another node has encoded.
func (b *Batch) AddRecords(records []byte) {
	b.Grow(len(records))
	b.data = append(b.data, records...)
}

// Grow makes room for so many more bytes.
func (b *Batch) Grow(bytes int) {
	if needed := len(b.data) + bytes; needed > cap(b.data) {
		b.move(needed)
	}
}

func (b *Batch) move(needed int) {
	old := *b
	if size := max(needed, b.expected, len(b.data)+len(b.data)/4); size < message.MinMemoryBytes {
		b.memory, b.data = nil, make([]byte, 0, max(size, 2*len(b.data)))
	} else {
		b.memory, b.data = message.NewMemory(message.RoundUpForReuse(size))
	}
	b.data = append(b.data, old.data...)
	old.memory.Release()
}

// Share gives the records of a sealed batch, to last until the caller releases their memory.
func (b *Batch) Share() ([]byte, *message.Memory) {
	if len(b.data) < cap(b.data)/4 { // most of that memory would lie idle meanwhile
		return bytes.Clone(b.Records()), nil
	}
	b.memory.Hold()
	return b.Records(), b.memory
}

// Begin starts a record. The caller appends its fields to the result and hands that to End.
func (b *Batch) Begin(kind format.RecordKind) []byte {
	b.flushRemoval()
	b.recordStart = len(b.data)
	return append(format.BeginFrame(b.data), byte(kind))
}

// End finishes a record and tells where it lies.
func (b *Batch) End(data []byte) MessageRef {
	return b.EndWith(format.Checksum(data[b.recordStart+format.FrameHeaderSize:]), data)
}

// EndWith is End for a record whose checksum is known.
func (b *Batch) EndWith(checksum uint32, data []byte) MessageRef {
	if cap(data) != cap(b.data) {
		b.memory = nil // append has moved it
	}
	b.data = data
	format.EndFrameWith(checksum, data[b.recordStart:])
	return MessageRef{At: b.At + Position(b.recordStart), Size: uint32(len(data) - b.recordStart)}
}

// Remove logs that messages are gone. Removals that continue one another become one record.
func (b *Batch) Remove(from *format.SubQueue, seqs seqset.Range, totals format.Totals) {
	if last := &b.removal; last.from == from && last.seqs.To == seqs.From {
		last.seqs.To = seqs.To
		last.totals.Add(totals, +1)
		return
	}
	b.flushRemoval()
	b.removal = removal{from, seqs, totals}
}

func (b *Batch) flushRemoval() {
	r := b.removal
	if r.from == nil {
		return
	}
	b.removal.from = nil
	record := format.AppendNumbers(b.Begin(format.RecordRemove), r.from.QueueID, uint64(r.from.Priority), r.seqs.From, r.seqs.To-r.seqs.From)
	b.End(format.AppendTotals(record, r.totals))
}
