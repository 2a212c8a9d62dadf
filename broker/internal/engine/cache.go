package engine

import "sync/atomic"

const (
	// messageOverhead and entryOverhead are what a message, and its place in a lane, take beside its bytes.
	messageOverhead = 128
	entryOverhead   = 64

	minPageBytes = 4 << 10
	maxPageBytes = 256 << 10
)

// cache is the memory that all lanes share for waiting messages.
type cache struct{ free atomic.Int64 }

// allowance is how much more a lane may keep in memory. It is a share of what is free, so the first
// long queues cannot take it all; and a small share where no consumer would read it soon.
func (l *lane) allowance() int64 {
	share := l.queue.vhost.engine.cache.free.Load()
	if len(l.queue.consumers) == 0 {
		share /= 32
	}
	return share - l.cached
}

func (l *lane) charge(bytes int32) {
	if bytes != 0 {
		l.cached += int64(bytes)
		l.queue.vhost.engine.cache.free.Add(-int64(bytes))
	}
}
