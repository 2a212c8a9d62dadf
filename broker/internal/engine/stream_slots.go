package engine

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// publishWindow is the time, in milliseconds, over which publishing is measured.
	publishWindow = 50
	// lightPublishing is in bytes a millisecond, and divided among the readers of old messages. It is a quarter of what they
	// read while they rest, so each still catches up.
	lightPublishing = 16 << 10
	// restFactor is how long such a reader rests beside light publishing, as a multiple of the time that it has worked.
	restFactor = 6
	// maxRest keeps a read that has waited for the disk from being punished for that.
	maxRest = 2 * time.Millisecond
)

// readSlots bounds how many reads of streams are under way in the whole broker, and so the memory that they take.
type readSlots struct {
	// old is for those that may wait for the disk, or go on for long. They leave half of the processors to everything else.
	recent, old readClass
	// published counts the bytes that were published since windowStart.
	published atomic.Int64

	mu          sync.Mutex // guards the fields below
	windowStart int64
	light       bool // in the last window
}

// readClass has the slots of one kind of read.
type readClass struct {
	slots chan struct{}
	// reads counts those that have a slot, or wait for one.
	reads *atomic.Int64
	rests bool
}

func newReadSlots() *readSlots {
	processors := runtime.GOMAXPROCS(0)
	return &readSlots{
		recent: readClass{slots: make(chan struct{}, processors), reads: new(atomic.Int64)},
		old:    readClass{slots: make(chan struct{}, max(processors/2, 1)), reads: new(atomic.Int64)},
	}
}

// forOld has reads rest while there is light publishing. Its confirms would otherwise wait for a processor at each step.
func (s *readSlots) forOld(now int64) readClass {
	s.mu.Lock()
	defer s.mu.Unlock()
	if elapsed := now - s.windowStart; elapsed >= publishWindow || elapsed < 0 {
		published := s.published.Swap(0)
		s.windowStart, s.light = now, published > 0 && published*(s.old.reads.Load()+1) < elapsed*lightPublishing
	}
	return readClass{s.old.slots, s.old.reads, s.light}
}

// take waits for a slot.
func (c readClass) take() (release func()) {
	c.reads.Add(1)
	c.slots <- struct{}{}
	began := time.Now()
	return func() {
		if c.rests {
			time.Sleep(min(restFactor*time.Since(began), maxRest))
		}
		<-c.slots
		c.reads.Add(-1)
	}
}
