package engine

import "github.com/warrenmq/warren/broker/internal/store"

// entry is one message in one queue. It has a message, or a seq to read one by, or both.
type entry struct {
	message *cachedMessage
	seq     uint64 // in the store's lane; zero if it is not stored
	order   uint64 // counts the lane's arrivals, so that it can be named, and return to its place
	expires int64  // Unix milliseconds; zero for never
	size    int32  // of the body
	returns uint32
	turn    uint32 // when it came back to a quorum queue
	origin  uint32 // of a parked message: the tag of the queue that it came from
	// failures is how many of the returns were by Fail, or by the end of a session.
	failures uint8
	// death is why it is to be dead-lettered, once that is decided.
	death deathReason
	// transient marks one that is stored, if at all, only to save memory.
	transient, redelivered bool
	// lost says that its message was damaged on disk, and that it has been removed.
	lost bool
}

// The store keeps one number for an entry's history. These are where its parts begin, after the returns.
const (
	failuresShift = 24
	deathShift    = 32
	originShift   = 34

	maxReturns = 1<<failuresShift - 1
	maxOrigin  = 1<<(64-originShift) - 1
)

func (e *entry) history() uint64 {
	history := uint64(e.returns) | uint64(e.failures)<<failuresShift | uint64(e.origin)<<originShift
	if e.death <= lastStoredReason {
		history |= uint64(e.death) << deathShift
	}
	return history
}

func (e *entry) setHistory(history uint64) {
	e.returns, e.failures = uint32(history&maxReturns), uint8(history>>failuresShift)
	e.death, e.origin = deathReason(history>>deathShift)&lastStoredReason, uint32(history>>originShift)
}

// dueAt is when the entry is to leave its queue undelivered, or zero for never.
func (e *entry) dueAt() int64 {
	if e.death != alive {
		return 1
	}
	return e.expires
}

// before orders the entries that came back.
func (e *entry) before(other *entry) bool {
	if e.turn != other.turn {
		return int32(e.turn-other.turn) < 0
	}
	return e.order < other.order
}

func (e *entry) tally() store.Totals {
	t := store.Totals{Messages: 1, Bytes: int64(e.size)}
	if e.transient {
		t.TransientMessages, t.TransientBytes = t.Messages, t.Bytes
	}
	return t
}
