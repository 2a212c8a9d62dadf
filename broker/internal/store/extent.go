package store

// unknownExpiry is the earliest of an extent that format 1 has described: any of its messages may be due.
const unknownExpiry = 1

// extent is a run of one lane's items in a backlog file, each in a frame. Memory holds nothing
// finer: the table that finds a block of items follows them in the file.
type extent struct {
	file   uint64
	offset int64
	seqs   span
	bodies uint64 // the bytes of its messages' bodies, wherever they lie
	// brought is the bytes of the messages that lie apart and that no earlier extent refers to.
	brought uint64
	// earliest is the first time at which one of its messages expires, or zero.
	earliest int64
	size     uint32 // of the items
	// tableSize is zero if there is only one block.
	tableSize uint32
	// Of the messages, some are transient, and of those some have been ended by a restart.
	messages, transient, stale uint32
	// references counts the items whose messages lie apart.
	references uint32
}

func (e *extent) isDead(live *liveSet) bool { return live.from(e.seqs.from) >= e.seqs.to }

// liveShare estimates what part of the extent's messages is still needed.
func (e *extent) liveShare(live *liveSet) float64 {
	messages := float64(max(e.messages, 1))
	return min(float64(live.count(e.seqs))/messages, 1) * (1 - float64(e.stale)/messages)
}

// lostItem stands for an item that cannot be read. If it may have been transient it counts as that,
// since the opposite mistake would make the next restart subtract it from its lane a second time.
func (e *extent) lostItem(seq uint64) item {
	mayHaveBeenTransient := e.transient > 0 || uint64(e.messages) < e.seqs.to-e.seqs.from
	return item{seq: seq, lost: true, transient: mayHaveBeenTransient, bodySize: uint32(e.bodies / uint64(max(e.messages, 1)))}
}

func (e *extent) encode(out []byte, after uint64, format uint32) []byte {
	out = appendNumbers(out, e.seqs.from-after, e.seqs.to-e.seqs.from, e.file, uint64(e.offset),
		uint64(e.size), e.bodies, uint64(e.tableSize), uint64(e.messages), uint64(e.transient), uint64(e.stale))
	if format > firstFormat {
		out = appendNumbers(out, uint64(e.earliest), uint64(e.references), e.brought)
	}
	return out
}

func (d *decoder) extent(within span, format uint32) extent {
	e := extent{seqs: d.spanAfter(within.from, within.to), file: d.number(), offset: int64(d.number()), earliest: unknownExpiry}
	e.size, e.bodies = uint32(d.number()), d.number()
	for _, field := range []*uint32{&e.tableSize, &e.messages, &e.transient, &e.stale} {
		*field = uint32(d.number())
	}
	if format > firstFormat {
		e.earliest, e.references, e.brought = int64(d.number()), uint32(d.number()), d.number()
	}
	return e
}
