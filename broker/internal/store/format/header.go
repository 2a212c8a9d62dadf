// Package format encodes and decodes what the files of a data folder hold. It does no I/O and keeps
// no state. Released data folders depend on every byte here; the manual's page on storage describes them.
package format

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// The versions of the format. Only manifests and backlog files name one above the first.
const (
	First  = 1
	Latest = 2
)

// ErrNewer marks data that a later release wrote.
var ErrNewer = errors.New("use a newer release of Warren")

// CheckVersion refuses a version that this release cannot read. The subject completes "… format 3".
func CheckVersion(subject string, version uint64) error {
	if version > Latest {
		return fmt.Errorf("%s format %d, and this release reads up to format %d: %w", subject, version, Latest, ErrNewer)
	}
	return nil
}

// Index numbers the batches of the log from 1. Zero is always committed.
type Index uint64

// The sizes of the two headers.
const (
	FileHeaderSize  = 28
	BatchHeaderSize = 36
)

const fileMagic = "WARRENMQ"

// FileHeader opens every file. Its layout is the same in every version, so that any release can
// tell a newer file from a damaged one.
type FileHeader struct {
	// Number is a segment's first index, a backlog file's number, or the last index that a manifest or a marker covers.
	Number uint64
	// Salt goes into the checksums of a segment's batch headers, so that no message can pose as one.
	Salt uint32
	// Version may be left out for the first.
	Version uint32
}

// Encode gives the header's bytes.
func (h FileHeader) Encode() []byte {
	out := order.AppendUint32([]byte(fileMagic), max(h.Version, First))
	out = order.AppendUint32(order.AppendUint64(out, h.Number), h.Salt)
	return order.AppendUint32(out, Checksum(out))
}

// ParseFileHeader gives the fields as they stand even with an error, for a repair to try.
func ParseFileHeader(data []byte) (FileHeader, error) {
	if len(data) < FileHeaderSize {
		return FileHeader{}, errors.New("its header is cut short")
	}
	h := FileHeader{Number: order.Uint64(data[12:]), Salt: order.Uint32(data[20:]), Version: order.Uint32(data[8:])}
	if string(data[:8]) != fileMagic || order.Uint32(data[24:]) != Checksum(data[:24]) {
		return h, errors.New("its header fails its checksum")
	}
	return h, nil
}

// HeaderKind says what follows a BatchHeader.
type HeaderKind byte

const (
	// HeaderBatch is followed by the records of the batch of its index.
	HeaderBatch HeaderKind = 'B'
	// HeaderJoined is too, for a batch that was written before the previous one was synced.
	HeaderJoined HeaderKind = 'J'
	// HeaderSynced stands where the batch of its index will go. It is written after the previous batch
	// was synced, and so shows that a fault in that one is not a torn write.
	HeaderSynced HeaderKind = 'S'
	// HeaderContinued ends a segment: the batch of its index is in the next.
	HeaderContinued HeaderKind = 'C'
)

// HasRecords reports whether a header of this kind opens a batch.
func (k HeaderKind) HasRecords() bool { return k == HeaderBatch || k == HeaderJoined }

// BatchHeader opens each batch in a segment of the log.
type BatchHeader struct {
	Kind  HeaderKind
	Index Index
	// Term is that of the leader who made the batch, and zero on a single node.
	Term     uint64
	Size     uint64 // of the records
	Checksum uint32 // of the records
}

var batchMagic = []byte{0xB7, 'W', First}

// Put writes the header at the start of out.
func (h BatchHeader) Put(out []byte, salt uint32) {
	out[copy(out, batchMagic)] = byte(h.Kind)
	order.PutUint64(out[4:], uint64(h.Index))
	order.PutUint64(out[12:], h.Term)
	order.PutUint64(out[20:], h.Size)
	order.PutUint32(out[28:], h.Checksum)
	order.PutUint32(out[32:], crc32.Update(salt, castagnoli, out[:32]))
}

// ParseBatchHeader reads the header at the start of data, if that is intact.
func ParseBatchHeader(data []byte, salt uint32) (BatchHeader, bool) {
	if len(data) < BatchHeaderSize || !bytes.HasPrefix(data, batchMagic) ||
		order.Uint32(data[32:]) != crc32.Update(salt, castagnoli, data[:32]) {
		return BatchHeader{}, false
	}
	return BatchHeader{
		Kind: HeaderKind(data[3]), Index: Index(order.Uint64(data[4:])), Term: order.Uint64(data[12:]),
		Size: order.Uint64(data[20:]), Checksum: order.Uint32(data[28:]),
	}, true
}

// ParseBatch gives the records of the batch at the start of data, if all are there and it has this
// index. It reports whether they pass their checksum.
func ParseBatch(data []byte, salt uint32, index Index) (h BatchHeader, records []byte, ok bool) {
	h, ok = ParseBatchHeader(data, salt)
	if !ok || !h.Kind.HasRecords() || h.Index != index || h.Size > uint64(len(data)-BatchHeaderSize) {
		return h, nil, false
	}
	records = data[BatchHeaderSize:][:h.Size]
	return h, records, Checksum(records) == h.Checksum
}

// FindBatchHeader gives the first header in data whose index is above after, or else the end of data.
func FindBatchHeader(data []byte, salt uint32, after Index) (h BatchHeader, offset int, found bool) {
	for ; ; offset++ {
		skip := bytes.Index(data[offset:], batchMagic)
		if skip < 0 {
			return BatchHeader{}, len(data), false
		}
		offset += skip
		if h, ok := ParseBatchHeader(data[offset:], salt); ok && h.Index > after {
			return h, offset, true
		}
	}
}

// RecoverSalt works a segment's salt out of the batch header at the start of data, by running the
// checksum backwards. It gives fallback if there is no such header.
func RecoverSalt(data []byte, fallback uint32) uint32 {
	if len(data) < BatchHeaderSize {
		return fallback
	}
	state := ^order.Uint32(data[32:])
	for _, b := range slices.Backward(data[:32]) {
		for range 8 {
			if state>>31 == 1 {
				state = (state^crc32.Castagnoli)<<1 | 1
			} else {
				state <<= 1
			}
		}
		state ^= uint32(b)
	}
	if _, ok := ParseBatchHeader(data, ^state); !ok {
		return fallback
	}
	return ^state
}
