package store

const (
	// largeMessageBytes is the size from which a message is read only when it is asked for by itself.
	largeMessageBytes = 64 << 10
	// minSharedBytes is the size from which a message of several lanes is stored once. A smaller one
	// takes little more than a reference to it would.
	minSharedBytes = 96
	// referenceBytes is about the size of an item that refers to its message.
	referenceBytes = 32
)

// item is a message in a lane. It has the message itself, or says where that lies, or is lost.
type item struct {
	seq       uint64
	expires   int64
	history   uint64
	bodySize  uint32
	transient bool
	// shared says that other lanes may have the same message.
	shared bool
	// lost says that the message was damaged. Its size and whether it was transient may be guesses.
	lost bool

	message []byte // encoded; nil until it is loaded
	where   location
}

// location is a frame that holds nothing but a message.
type location struct {
	// file is a backlog file's number, or zero for the log, whose offsets are positions.
	file   uint64
	offset int64
	size   uint32
}

func (it *item) isLarge() bool {
	return max(int(it.where.size), len(it.message)) >= largeMessageBytes
}

// standsApart reports whether the message is worth a frame of its own in a backlog file.
func (it *item) standsApart() bool {
	return !it.lost && (it.isLarge() || it.shared && it.where.size >= minSharedBytes)
}

// The flags of an item, and the first two also of a place in the log. Format 1 has only the first.
const (
	flagTransient = 1 << iota
	flagHistory
	flagReference
	flagLost
)

// appendPlace encodes what an item and a place in the log have in common.
func appendPlace(out []byte, seq uint64, expires int64, history, flags uint64) []byte {
	if history == 0 {
		return appendNumbers(out, seq, uint64(expires), flags)
	}
	return appendNumbers(out, seq, uint64(expires), flags|flagHistory, history)
}

func (d *decoder) place() (seq uint64, expires int64, history, flags uint64) {
	seq, expires, flags = d.number(), int64(d.number()), d.number()
	if flags&flagHistory != 0 {
		history = d.number()
	}
	return seq, expires, history, flags
}

// appendItem encodes the item with its message or, if there is one, with a reference to it.
func appendItem(out []byte, it *item, reference location) []byte {
	flags := bit(it.transient) * flagTransient
	switch {
	case it.lost:
		return appendNumbers(appendPlace(out, it.seq, it.expires, it.history, flags|flagLost), uint64(it.bodySize))
	case reference.size > 0:
		out = appendPlace(out, it.seq, it.expires, it.history, flags|flagReference)
		return appendNumbers(out, uint64(it.bodySize), uint64(reference.offset), uint64(reference.size))
	default:
		return append(appendPlace(out, it.seq, it.expires, it.history, flags), it.message...)
	}
}

// parse reads an item of an extent, and reports whether it is well formed. A reference points
// to before its extent.
func (it *item) parse(payload []byte, e *extent) bool {
	d := decoder{data: payload}
	seq, expires, history, flags := d.place()
	*it = item{seq: seq, expires: expires, history: history, transient: flags&flagTransient != 0}
	switch {
	case flags&flagLost != 0:
		it.lost, it.bodySize = true, uint32(d.number())
	case flags&flagReference != 0:
		it.shared, it.bodySize = true, uint32(d.number())
		offset, size := d.number(), d.number()
		if size <= frameHeaderSize || size >= 1<<31 || offset > uint64(e.offset) || size > uint64(e.offset)-offset {
			return false
		}
		it.where = location{e.file, int64(offset), uint32(size)}
	default:
		it.message = d.data
		it.bodySize = uint32(d.bodySize())
	}
	return !d.bad && !d.more()
}
