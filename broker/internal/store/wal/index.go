package wal

import (
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// ReadOverhead is what a message counts for in a read beside its bytes, which bounds how many one gives.
const ReadOverhead = 64

// MessageRef finds one sub-queue's message in the log.
type MessageRef struct {
	At            Position // of the message record's frame
	Expires       int64
	DeliveryState uint64
	Size          uint32 // of that frame
	BodySize      uint32
	// Shared says that the message went to other sub-queues too.
	Transient, Shared bool
}

// NumberedRef is a MessageRef with its seq.
type NumberedRef struct {
	Seq uint64
	MessageRef
}

// EndOf gives where the last of a sub-queue's messages ends, or 0 if there are none.
func EndOf(refs []NumberedRef) Position {
	if len(refs) == 0 {
		return 0
	}
	last := &refs[len(refs)-1]
	return last.At + Position(last.Size)
}

// MessageIndex has a MessageRef for each of a sub-queue's newest seqs, up to its last.
type MessageIndex struct {
	first uint64 // the seq of refs[head]
	head  int
	// refs before head are spent. Their room is used again, so a queue that keeps up allocates nothing.
	refs []MessageRef
}

// Refs gives those of the seqs from First to End.
func (x *MessageIndex) Refs() []MessageRef { return x.refs[x.head:] }

// First gives the lowest seq.
func (x *MessageIndex) First() uint64 { return x.first }

// End gives the seq after the highest.
func (x *MessageIndex) End() uint64 { return x.first + uint64(len(x.Refs())) }

// Add appends the ref of seq, which must be End unless the index is empty.
func (x *MessageIndex) Add(seq uint64, ref MessageRef) {
	if len(x.Refs()) == 0 {
		x.first = seq
	}
	if len(x.refs) == cap(x.refs) && x.head >= len(x.refs)/2 {
		x.refs, x.head = x.refs[:copy(x.refs, x.Refs())], 0
	}
	x.refs = append(x.refs, ref)
}

// DropBelow forgets the lower seqs.
func (x *MessageIndex) DropBelow(seq uint64) {
	if seq > x.first {
		n := min(seq, x.End()) - x.first
		x.first, x.head = x.first+n, x.head+int(n)
	}
}

// SeqAt gives the first seq whose message is at or after a position.
func (x *MessageIndex) SeqAt(at Position) uint64 {
	refs := x.Refs()
	return x.first + uint64(sort.Search(len(refs), func(i int) bool { return refs[i].At >= at }))
}

// Shrink gives back the memory of a burst that is over.
func (x *MessageIndex) Shrink() {
	if refs := x.Refs(); len(refs) == 0 {
		x.refs, x.head = nil, 0
	} else if len(refs) < cap(x.refs)/8 {
		x.refs, x.head = slices.Clone(refs), 0
	}
}

// Select appends the refs of the live seqs in a range, until their messages come to maxBytes.
func (x *MessageIndex) Select(into []NumberedRef, live *seqset.Set, within seqset.Range, maxBytes int) []NumberedRef {
	refs, end := x.Refs(), min(within.To, x.End())
	for seq := live.Seek(max(within.From, x.first)); seq < end && maxBytes > 0; seq = live.Seek(seq + 1) {
		ref := refs[seq-x.first]
		into = append(into, NumberedRef{seq, ref})
		maxBytes -= int(ref.Size) + ReadOverhead
	}
	return into
}
