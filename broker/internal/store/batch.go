package store

import (
	"bytes"
	"hash/crc32"
	"time"
)

// batch is the records that are written, synced and committed as one.
type batch struct {
	index Index
	term  uint64
	at    position
	// data is room for the header, then the records.
	data   []byte
	places int
	// removal is not in data yet, so that the next Remove can extend it.
	removal     removal
	recordStart int
	// since is when the first Tx in the batch ended.
	since time.Time
}

type removal struct {
	lane  *SubQueue
	gone  span
	tally Totals
}

func newBatch(index Index, at position, buffer []byte) *batch {
	return &batch{index: index, at: at, data: resize(buffer, batchHeaderSize)}
}

func (b *batch) isEmpty() bool { return len(b.data) == batchHeaderSize && b.removal.lane == nil }

func (b *batch) isLarge() bool { return len(b.data) >= largeBatchBytes }

func (b *batch) endsAt() position { return b.at + position(len(b.data)) }

// noteEnd notes the end of a Tx, and reports whether that is news to the writer.
func (b *batch) noteEnd() bool {
	if b.since.IsZero() {
		b.since = time.Now()
		return true
	}
	return b.isLarge()
}

// begin starts a record. The caller appends its fields to the result and hands that to end.
func (b *batch) begin(kind recordKind) []byte {
	b.flushRemoval()
	b.recordStart = len(b.data)
	return append(beginFrame(b.data), byte(kind))
}

// end finishes a record and tells where it lies.
func (b *batch) end(data []byte) logEntry {
	b.data = data
	endFrame(data[b.recordStart:])
	return logEntry{at: b.at + position(b.recordStart), size: uint32(len(data) - b.recordStart)}
}

func (b *batch) remove(r removal) {
	if last := &b.removal; last.lane == r.lane && last.gone.to == r.gone.from {
		last.gone.to = r.gone.to
		last.tally.Add(r.tally, +1)
		return
	}
	b.flushRemoval()
	b.removal = r
}

func (b *batch) flushRemoval() {
	r := b.removal
	if r.lane == nil {
		return
	}
	b.removal.lane = nil
	record := appendNumbers(appendLane(b.begin(recordRemove), r.lane), r.gone.from, r.gone.to-r.gone.from)
	b.end(appendTally(record, r.tally))
}

// headerKind says what a batchHeader stands before.
type headerKind byte

const (
	// headerBatch stands before the records of the batch of its index.
	headerBatch headerKind = 'B'
	// headerJoined does too, for a batch that was written before the one before it was synced.
	headerJoined headerKind = 'J'
	// headerSynced stands where the batch of its index will go. It is written after the batch
	// before was synced, and so shows that a fault in that one is not a torn write.
	headerSynced headerKind = 'S'
	// headerContinued ends a segment: the batch of its index is in the next.
	headerContinued headerKind = 'C'
)

func (k headerKind) hasRecords() bool { return k == headerBatch || k == headerJoined }

type batchHeader struct {
	kind  headerKind
	index Index
	// term is that of the leader who made the batch, and zero on a single node.
	term     uint64
	size     uint64 // of the records
	checksum uint32 // of the records
}

const batchHeaderSize = 36

var batchMagic = []byte{0xB7, 'W', firstFormat}

func (h batchHeader) put(out []byte, salt uint32) {
	out[copy(out, batchMagic)] = byte(h.kind)
	order.PutUint64(out[4:], uint64(h.index))
	order.PutUint64(out[12:], h.term)
	order.PutUint64(out[20:], h.size)
	order.PutUint32(out[28:], h.checksum)
	order.PutUint32(out[32:], crc32.Update(salt, castagnoli, out[:32]))
}

func parseBatchHeader(data []byte, salt uint32) (batchHeader, bool) {
	if len(data) < batchHeaderSize || !bytes.HasPrefix(data, batchMagic) ||
		order.Uint32(data[32:]) != crc32.Update(salt, castagnoli, data[:32]) {
		return batchHeader{}, false
	}
	return batchHeader{
		kind:     headerKind(data[3]),
		index:    Index(order.Uint64(data[4:])),
		term:     order.Uint64(data[12:]),
		size:     order.Uint64(data[20:]),
		checksum: order.Uint32(data[28:]),
	}, true
}

// parseBatch gives the records of the batch at the start of data, if that is whole and has this index.
func parseBatch(data []byte, salt uint32, index Index) (h batchHeader, records []byte, ok bool) {
	h, ok = parseBatchHeader(data, salt)
	if !ok || !h.kind.hasRecords() || h.index != index || h.size > uint64(len(data)-batchHeaderSize) {
		return h, nil, false
	}
	records = data[batchHeaderSize:][:h.size]
	return h, records, checksum(records) == h.checksum
}

// showsSync reports whether a header in data was written after the batch of this index was synced.
func showsSync(data []byte, salt uint32, index Index) bool {
	for {
		h, offset, found := findHeader(data, salt, index)
		if !found || h.kind != headerJoined {
			return found
		}
		data = data[offset+batchHeaderSize:]
	}
}

// findHeader gives the first header in data whose index is above after.
func findHeader(data []byte, salt uint32, after Index) (h batchHeader, offset int, found bool) {
	for ; ; offset++ {
		skip := bytes.Index(data[offset:], batchMagic)
		if skip < 0 {
			return batchHeader{}, len(data), false
		}
		offset += skip
		if h, ok := parseBatchHeader(data[offset:], salt); ok && h.index > after {
			return h, offset, true
		}
	}
}
