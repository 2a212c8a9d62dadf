package store

import (
	"slices"
	"sort"
)

// position counts the bytes of all batches since the oldest that Open found. It is never stored.
type position int64

// logEntry finds one lane's message in the log.
type logEntry struct {
	at       position // of the message record's frame
	expires  int64
	history  uint64
	size     uint32 // of that frame
	bodySize uint32
	// shared says that the message went to other lanes too.
	transient, shared bool
}

type numberedEntry struct {
	seq uint64
	logEntry
}

// logIndex has an entry for each of a lane's newest seqs, up to its last.
type logIndex struct {
	first uint64 // the seq of entries[head]
	head  int
	// entries before head are spent. Their room is used again, so a lane that keeps up allocates nothing.
	entries []logEntry
}

func (x *logIndex) held() []logEntry { return x.entries[x.head:] }

func (x *logIndex) end() uint64 { return x.first + uint64(len(x.held())) }

// add appends the entry of seq, which is end unless the index is empty.
func (x *logIndex) add(seq uint64, entry logEntry) {
	if len(x.held()) == 0 {
		x.first = seq
	}
	if len(x.entries) == cap(x.entries) && x.head >= len(x.entries)/2 {
		x.entries, x.head = x.entries[:copy(x.entries, x.held())], 0
	}
	x.entries = append(x.entries, entry)
}

func (x *logIndex) dropBelow(seq uint64) {
	if seq > x.first {
		n := min(seq, x.end()) - x.first
		x.first, x.head = x.first+n, x.head+int(n)
	}
}

// seqAt gives the first seq whose message is at or after a position.
func (x *logIndex) seqAt(at position) uint64 {
	held := x.held()
	return x.first + uint64(sort.Search(len(held), func(i int) bool { return held[i].at >= at }))
}

// shrink gives back the memory of a burst that is over.
func (x *logIndex) shrink() {
	if held := x.held(); len(held) == 0 {
		x.entries, x.head = nil, 0
	} else if len(held) < cap(x.entries)/8 {
		x.entries, x.head = slices.Clone(held), 0
	}
}

// pick appends the entries of the live seqs in a span, until their messages come to maxBytes.
func (x *logIndex) pick(into []numberedEntry, live *liveSet, within span, maxBytes int) []numberedEntry {
	held, end := x.held(), min(within.to, x.end())
	for seq := live.from(max(within.from, x.first)); seq < end && maxBytes > 0; seq = live.from(seq + 1) {
		entry := held[seq-x.first]
		into = append(into, numberedEntry{seq, entry})
		maxBytes -= int(entry.size) + itemWeight
	}
	return into
}
