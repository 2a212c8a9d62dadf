package queue

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Entry is one message in one queue. It has the message in memory, or a Seq to read it by, or both.
type Entry struct {
	message *cachedMessage
	// Seq is its number in the store's sub-queue, or zero if it is not stored.
	Seq uint64
	// order numbers the sub-queue's arrivals. It makes the entry's id, and is the place that a requeue returns it to.
	order uint64
	// Expires is in Unix milliseconds. Zero is never.
	Expires int64
	// Size is that of the body.
	Size int32
	// DeliveryCount is how often it has been requeued, in a queue that counts deliveries.
	DeliveryCount uint32
	requeueOrder  uint32
	// Tag is for OnRemove. It names the queue that a parked message came from, or else the message's id for deduplication.
	Tag uint32
	// Failures is how many of the counted deliveries failed, or ended with their session.
	Failures uint8
	// Death is why it is to be dead-lettered, once that is decided.
	Death    DeathReason
	priority uint8
	// Transient marks an entry that is stored, if at all, only to save memory.
	Transient   bool
	Redelivered bool
	// Lost says that its message was damaged on disk, and that the entry has been removed.
	Lost bool
}

// DeathReason is why a message is dead-lettered.
type DeathReason uint8

// The reasons. The numbers up to Undeliverable are part of the data folder's format.
const (
	Alive DeathReason = iota
	Rejected
	DeliveryLimit
	// Undeliverable is for a message that made a protocol panic.
	Undeliverable
	Expired
	MaxLength
	// Retried is no death. It marks an entry that waits among the pending dead letters for room to be delayed.
	Retried
)

// String gives the reason as x-death has it.
func (r DeathReason) String() string {
	return [...]string{"", "rejected", "delivery_limit", "delivery_limit", "expired", "maxlen", ""}[r]
}

// IsStored reports whether the reason is stored with an entry. The others can be worked out again after a restart.
func (r DeathReason) IsStored() bool { return r <= Undeliverable }

// The store keeps one number as an entry's delivery state. It starts with the delivery count, and
// these are where its other parts begin.
const (
	failuresShift = 24
	deathShift    = 32
	tagShift      = 34
)

// The highest values that the delivery state has room for.
const (
	MaxDeliveryCount = 1<<failuresShift - 1
	MaxTag           = 1<<(64-tagShift) - 1
	maxStoredDeath   = 1<<(tagShift-deathShift) - 1
)

// Priority gives that of its sub-queue.
func (e *Entry) Priority() uint8 { return e.priority }

// Retag gives a delivery state with its tag replaced.
func Retag(state uint64, replace func(tag uint32) uint32) uint64 {
	return state&(1<<tagShift-1) | uint64(replace(uint32(state>>tagShift)))<<tagShift
}

// DeliveryState gives the number that the store keeps.
func (e *Entry) DeliveryState() uint64 {
	state := uint64(e.DeliveryCount) | uint64(e.Failures)<<failuresShift | uint64(e.Tag)<<tagShift
	if e.Death.IsStored() {
		state |= uint64(e.Death) << deathShift
	}
	return state
}

func (e *Entry) setDeliveryState(state uint64) {
	e.DeliveryCount, e.Failures = uint32(state&MaxDeliveryCount), uint8(state>>failuresShift)
	e.Death, e.Tag = DeathReason(state>>deathShift&maxStoredDeath), uint32(state>>tagShift)
}

// CachedBody is nil if only the store has the message. It is valid within the critical section.
func (e *Entry) CachedBody() []byte {
	if e.message == nil {
		return nil
	}
	return e.message.Body
}

// Cached gives the entry's message if memory has it, and otherwise nil. The caller may keep it.
func (e *Entry) Cached() *message.Message {
	if e.message == nil {
		return nil
	}
	e.message.Memory.Hold()
	return &e.message.Message
}

// DueAt is when the entry is to leave its queue undelivered, or zero for never.
func (e *Entry) DueAt() int64 {
	if e.Death != Alive {
		return 1
	}
	return e.Expires
}

// before orders the requeued entries.
func (e *Entry) before(other *Entry) bool {
	if e.requeueOrder != other.requeueOrder {
		return int32(e.requeueOrder-other.requeueOrder) < 0
	}
	return e.order < other.order
}

func (e *Entry) totals() store.Totals { return store.TotalsOf(int(e.Size), e.Transient) }
