package cpushare

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// publishWindow is the time, in milliseconds, over which publishing is measured.
	publishWindow = 50
	// lightPublishing is in bytes a millisecond, and divided among the readers. It is a quarter of what they read while
	// they rest, so each still catches up.
	lightPublishing = 16 << 10
	// restFactor, divided by the number of processors, is how long a reader rests, as a multiple of the time that it has worked.
	restFactor = 12
	// maxRest keeps a read that has waited for the disk from being punished for that.
	maxRest = 2 * time.Millisecond
)

// rests has the readers of backlogs and of old parts of streams rest while there is light publishing. They would
// otherwise take all of the processors and the disk, and its confirms would wait at each step.
type rests struct {
	// published counts the bytes that were published since windowStart.
	published atomic.Int64
	readers   atomic.Int64

	mu          sync.Mutex // guards the fields below
	windowStart int64
	light       bool // in the last window
}

// NotePublished counts the bytes of messages.
func (r *rests) NotePublished(bytes int) { r.published.Add(int64(bytes)) }

// Turn is one read.
type Turn struct {
	rests *rests
	// Rests says that it should be short, and that a rest follows it.
	Rests bool
}

// BeginRead counts a reader until its turn's End.
func (r *rests) BeginRead(now int64) Turn {
	readers := r.readers.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if elapsed := now - r.windowStart; elapsed >= publishWindow || elapsed < 0 {
		published := r.published.Swap(0)
		r.windowStart, r.light = now, published > 0 && published*readers < elapsed*lightPublishing && runtime.GOMAXPROCS(0) <= restFactor
	}
	return Turn{r, r.light}
}

// Rest sleeps, if the turn says so.
func (t Turn) Rest(worked time.Duration) {
	if t.Rests {
		time.Sleep(min(worked*restFactor/time.Duration(runtime.GOMAXPROCS(0)), maxRest))
	}
}

// End does nothing for a zero Turn.
func (t Turn) End() {
	if t.rests != nil {
		t.rests.readers.Add(-1)
	}
}
