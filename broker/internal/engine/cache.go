package engine

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// messageOverhead and entryOverhead are what a message, and its place in a lane, take beside its bytes.
	messageOverhead = 128
	entryOverhead   = 64

	minPageBytes = 4 << 10
	maxPageBytes = 256 << 10
)

// cache is the memory that all lanes and open transactions share for messages. What does not fit
// is in the store alone.
type cache struct{ free atomic.Int64 }

// cachedMessage is charged to the cache once, for as long as any entry holds it.
type cachedMessage struct {
	message.Message
	weight, holders int32
}

func weightOf(m *message.Message) int32 { return int32(m.Size() + messageOverhead) }

func newCachedMessage(m *message.Message) *cachedMessage {
	return &cachedMessage{Message: m.Copy(), weight: weightOf(m)}
}

// allowance is how much more a lane may keep in memory. It is a share of what is free, so the first
// long queues cannot take it all; and a small share where no consumer would read it soon.
func (l *lane) allowance() int64 {
	share := l.queue.vhost.engine.cache.free.Load()
	if len(l.queue.consumers) == 0 {
		share /= 32
	}
	return share - l.cached
}

// attach gives an entry its message. The lane counts all of it, since it may be the last to hold it.
func (l *lane) attach(e *entry, m *cachedMessage) {
	e.message = m
	m.holders++
	l.charge(m, m.holders == 1, +1)
}

// detach takes an entry's message out of memory, if it is there.
func (l *lane) detach(e *entry) {
	if m := e.message; m != nil {
		e.message = nil
		m.holders--
		l.charge(m, m.holders == 0, -1)
	}
}

func (l *lane) charge(m *cachedMessage, onlyHolder bool, sign int64) {
	bytes := int64(m.weight) + entryOverhead
	if l.cached += sign * bytes; !onlyHolder {
		bytes = entryOverhead
	}
	v := l.queue.vhost
	v.cachedBytes += sign * bytes
	v.engine.cache.free.Add(-sign * bytes)
}
