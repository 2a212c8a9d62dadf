package format

import "github.com/warrenmq/warren/broker/internal/store/seqset"

// UnknownExpiry is the Earliest of an extent that version 1 described: any of its messages may be due.
const UnknownExpiry = 1

// Earlier gives the earlier of two expiry times, where zero is never.
func Earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// keptBit is in the number of a backlog file that is a segment which has been kept. The rest is its first index.
const keptBit = 1 << 62

// KeptNumber gives the number that a segment has as a backlog file.
func KeptNumber(first Index) uint64 { return keptBit | uint64(first) }

// IsKept reports whether a backlog file's number is that of a segment.
func IsKept(number uint64) bool { return number&keptBit != 0 }

// KeptFirst undoes KeptNumber.
func KeptFirst(number uint64) Index { return Index(number &^ keptBit) }

// Extent is a run of one sub-queue's entries in a backlog file, each in a frame. Memory holds nothing
// finer: the table that finds a block of entries follows them in the file.
type Extent struct {
	File   uint64
	Offset int64
	Seqs   seqset.Range
	// BodyBytes is that of all its messages, wherever they lie.
	BodyBytes uint64
	// ReferredBytes is that of the frames which it refers to, and no earlier extent does.
	ReferredBytes uint64
	// Earliest is the first time at which one of its messages expires, or zero.
	Earliest int64
	Size     uint32 // of the entries
	// TableSize is zero if there is only one block.
	TableSize uint32
	// Some of the messages are transient, and some of those are stale: a restart has ended them.
	Messages, Transient, Stale uint32
	// References counts the entries whose messages are in frames of their own.
	References uint32
}

func (e *Extent) append(out []byte, after uint64, version uint32) []byte {
	out = AppendNumbers(out, e.Seqs.From-after, e.Seqs.To-e.Seqs.From, e.File, uint64(e.Offset),
		uint64(e.Size), e.BodyBytes, uint64(e.TableSize), uint64(e.Messages), uint64(e.Transient), uint64(e.Stale))
	if version > First {
		out = AppendNumbers(out, uint64(e.Earliest), uint64(e.References), e.ReferredBytes)
	}
	return out
}

func (d *Decoder) extent(low, high uint64, version uint32) Extent {
	e := Extent{Seqs: d.rangeAfter(low, high), File: d.Number(), Offset: int64(d.Number()), Earliest: UnknownExpiry}
	e.Size, e.BodyBytes = uint32(d.Number()), d.Number()
	for _, field := range []*uint32{&e.TableSize, &e.Messages, &e.Transient, &e.Stale} {
		*field = uint32(d.Number())
	}
	if version > First {
		e.Earliest, e.References, e.ReferredBytes = int64(d.Number()), uint32(d.Number()), d.Number()
	}
	return e
}

// rangeAfter reads a range that lies between two seqs, as its distance from the lower and its length.
func (d *Decoder) rangeAfter(low, high uint64) seqset.Range {
	from := low + d.Number()
	to := from + d.Number()
	if from < low || to <= from || to > high {
		d.fail()
	}
	return seqset.Between(from, to)
}

// QueueEntry is a message in one sub-queue, as a backlog file holds it. It has the message itself,
// or says where that lies, or is lost.
type QueueEntry struct {
	Seq           uint64
	Expires       int64
	DeliveryState uint64
	BodySize      uint32
	Transient     bool
	// Shared says that other sub-queues may have the same message.
	Shared bool
	// Lost says that the message was damaged. Its size and whether it was transient may be guesses.
	Lost bool

	Message []byte // encoded; nil until it is loaded
	Where   Location
}

// Location is a frame that holds nothing but a message, and in a segment the kind of its record.
type Location struct {
	// File is a backlog file's number, or zero for the log, whose offsets are positions.
	File   uint64
	Offset int64
	Size   uint32
}

// Append encodes the entry with its message or, if reference is set, with that in its place.
func (e *QueueEntry) Append(out []byte, reference Location) []byte {
	flags := Bit(e.Transient) * flagTransient
	switch {
	case e.Lost:
		return AppendNumbers(appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags|flagLost), uint64(e.BodySize))
	case reference.Size > 0:
		out = appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags|flagReference|Bit(!e.Shared)*flagUnshared)
		return AppendNumbers(out, uint64(e.BodySize), uint64(reference.Offset), uint64(reference.Size))
	default:
		return append(appendPlacement(out, e.Seq, e.Expires, e.DeliveryState, flags), e.Message...)
	}
}

// Parse reads an entry of an extent, and reports whether it is well formed. A reference must point
// to before its extent.
func (e *QueueEntry) Parse(payload []byte, in *Extent) bool {
	d := Decoder{Data: payload}
	seq, expires, deliveryState, flags := d.placement()
	*e = QueueEntry{Seq: seq, Expires: expires, DeliveryState: deliveryState, Transient: flags&flagTransient != 0}
	switch {
	case flags&flagLost != 0:
		e.Lost, e.BodySize = true, uint32(d.Number())
	case flags&flagReference != 0:
		e.Shared, e.BodySize = flags&flagUnshared == 0, uint32(d.Number())
		offset, size := d.Number(), d.Number()
		if size <= FrameHeaderSize || size >= 1<<31 || offset > uint64(in.Offset) || size > uint64(in.Offset)-offset {
			return false
		}
		e.Where = Location{in.File, int64(offset), uint32(size)}
	default:
		e.Message = d.Data
		e.BodySize = d.SkipMessage()
	}
	return d.Done()
}
