package wal

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

const (
	// LargeBatchBytes is the size from which a batch gains nothing by waiting for more records.
	LargeBatchBytes = 1 << 20
	// MaxReusedBytes keeps the buffer of an unusually large batch from being held for reuse.
	MaxReusedBytes = 4 << 20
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
	data        []byte
	recordStart int
	// removal is not in data yet, so that the next Remove can extend it.
	removal removal
}

type removal struct {
	from   *format.SubQueue
	seqs   seqset.Range
	totals format.Totals
}

func newBatch(index format.Index, at Position, buffer []byte) *Batch {
	return &Batch{Index: index, At: at, data: disk.Resize(buffer, format.BatchHeaderSize)}
}

// IsEmpty reports whether the batch has no record.
func (b *Batch) IsEmpty() bool { return len(b.data) == format.BatchHeaderSize && b.removal.from == nil }

// IsReused reports whether a later batch will take over the buffer.
func (b *Batch) IsReused() bool { return cap(b.data) <= MaxReusedBytes }

// Size includes the header.
func (b *Batch) Size() int { return len(b.data) }

// EndsAt gives the position of the next batch.
func (b *Batch) EndsAt() Position { return b.At + Position(len(b.data)) }

// Records points into the batch's buffer.
func (b *Batch) Records() []byte { return b.data[format.BatchHeaderSize:] }

// AddRecords appends records that another node has encoded.
func (b *Batch) AddRecords(records []byte) { b.data = append(b.data, records...) }

// Begin starts a record. The caller appends its fields to the result and hands that to End.
func (b *Batch) Begin(kind format.RecordKind) []byte {
	b.flushRemoval()
	b.recordStart = len(b.data)
	return append(format.BeginFrame(b.data), byte(kind))
}

// End finishes a record and tells where it lies.
func (b *Batch) End(data []byte) MessageRef {
	b.data = data
	format.EndFrame(data[b.recordStart:])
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
