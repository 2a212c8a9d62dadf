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
