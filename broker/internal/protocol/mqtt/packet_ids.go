package mqtt

import (
	"math"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// A message that is sent again must have the same packet identifier (MQTT-4.4.0-1). So a persistent session
// derives identifiers 1 to derivedIDs from the messages' sequence numbers, which survive a restart. The
// identifiers above those are spares, for a message whose derived identifier is still in flight.
const (
	derivedIDs = 32_000
	// firstRetainedID starts the identifiers of retained messages, whose PUBACK settles nothing.
	firstRetainedID = 1 << 15
	// firstSharedID starts those of shared subscriptions, which only MQTT 5 has.
	firstSharedID = firstRetainedID + 1<<14
	// maxOfflineSessions bounds the disconnected sessions whose spare identifiers are kept.
	maxOfflineSessions = 1 << 16
	// maxInFlight bounds what is kept for a client. One of MQTT 3 gets there only if it lets its deliveries time out.
	maxInFlight = 256
)

// inFlight has the deliveries that wait for a PUBACK, even if they have timed out. In MQTT 5 it also has the retained
// messages, and is the engine.FlowControl that keeps them all within the client's Receive Maximum.
type inFlight struct {
	receiveMaximum int

	mu         sync.Mutex // guards the fields below, between the reader and whoever delivers
	deliveries []inFlightMessage
	// expected is what had a spare identifier on an earlier connection, and has not been sent again yet.
	expected           []inFlightMessage
	last, lastRetained uint16
	// stalled says that a delivery waits for a PUBACK, and reserved that this is a retained message, which goes first.
	stalled, reserved bool
}

type inFlightMessage struct {
	id  uint16
	tag uint64 // zero for a retained message
	// message is set only with a spare identifier.
	message storedMessage
}

// storedMessage identifies a message within its queue, where each priority has its own sequence numbers.
type storedMessage struct {
	seq      uint64
	priority uint8
}

func indexOf(deliveries []inFlightMessage, id uint16) int {
	return slices.IndexFunc(deliveries, func(d inFlightMessage) bool { return d.id == id })
}

// add gives the identifier of a delivery. A session that cannot be resumed just takes the next free one.
func (f *inFlight) add(d *engine.Delivery, resumable bool) uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.deliveries) >= maxInFlight {
		f.deliveries = slices.Delete(f.deliveries, 0, 1) // it has timed out long ago
	}
	sent := inFlightMessage{tag: d.Tag}
	if resumable && d.Seq != 0 {
		sent.id, sent.message = f.stableID(d)
	} else {
		sent.id = f.nextFree(1, derivedIDs)
	}
	f.deliveries = append(f.deliveries, sent)
	return sent.id
}

func (f *inFlight) stableID(d *engine.Delivery) (uint16, storedMessage) {
	derived := uint16((d.Seq-1)%derivedIDs + 1)
	free := indexOf(f.deliveries, derived) < 0
	if free && len(f.expected) == 0 {
		return derived, storedMessage{}
	}
	m := storedMessage{d.Seq, d.Message.Decoded().Priority}
	if i := slices.IndexFunc(f.expected, func(e inFlightMessage) bool { return e.message == m }); i >= 0 {
		id := f.expected[i].id
		f.expected = slices.Delete(f.expected, i, i+1)
		return id, m
	}
	if free {
		return derived, storedMessage{}
	}
	return f.nextFree(derivedIDs+1, firstRetainedID-1), m
}

// nextFree counts on within a range, which is far larger than what can be in use.
func (f *inFlight) nextFree(first, last uint16) uint16 {
	for {
		if f.last++; f.last < first || f.last > last {
			f.last = first
		}
		if indexOf(f.deliveries, f.last) < 0 && indexOf(f.expected, f.last) < 0 {
			return f.last
		}
	}
}

// addShared derives an identifier too, so that a PUBACK from a client's last connection seldom settles another message.
func (f *inFlight) addShared(d *engine.Delivery) uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	id := firstSharedID + uint16(d.Seq%(math.MaxUint16-firstSharedID+1))
	if indexOf(f.deliveries, id) >= 0 {
		id = f.nextFree(firstSharedID, math.MaxUint16)
	}
	f.deliveries = append(f.deliveries, inFlightMessage{id: id, tag: d.Tag})
	return id
}

// addRetained is for MQTT 5. It gives zero if the client has no room.
func (f *inFlight) addRetained() uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.deliveries) >= f.receiveMaximum {
		f.stalled, f.reserved = true, true
		return 0
	}
	id := f.nextFree(firstRetainedID, firstSharedID-1)
	f.deliveries = append(f.deliveries, inFlightMessage{id: id})
	return id
}

// Open implements engine.FlowControl.
func (f *inFlight) Open() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	open := len(f.deliveries) < f.receiveMaximum && !f.reserved
	f.stalled = f.stalled || !open
	return open
}

// Drained implements engine.FlowControl. MQTT has no drain.
func (*inFlight) Drained() {}

// reopen is for when no retained message waits. It reports whether a queue may be waiting.
func (f *inFlight) reopen() (stalled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	stalled, f.stalled, f.reserved = f.stalled, false, false
	return stalled
}

// take gives zero unless the identifier is that of a delivery from a queue. It reports whether another waits for its place.
func (f *inFlight) take(id uint16) (tag uint64, stalled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := indexOf(f.deliveries, id)
	if i < 0 {
		return 0, false
	}
	tag = f.deliveries[i].tag
	f.deliveries = slices.Delete(f.deliveries, i, i+1)
	return tag, f.stalled
}

// retainedID is for MQTT 3, which does not keep track of them.
func (f *inFlight) retainedID() uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastRetained++
	return f.lastRetained | firstRetainedID
}

// spares gives what the session's next connection is to expect.
func (f *inFlight) spares() []inFlightMessage {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.DeleteFunc(slices.Concat(f.deliveries, f.expected), func(d inFlightMessage) bool {
		return d.id <= derivedIDs || d.id >= firstRetainedID
	})
	// Any more than these have expired or been purged.
	return all[:min(len(all), prefetch)]
}
