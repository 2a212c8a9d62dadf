// Package cpushare has heavy work give way to clients that send little. Such a client waits for a processor at each step
// of a message, and neither Go nor Linux takes one from a busy thread in under some milliseconds.
package cpushare

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// memory is how long a light client counts as present after its last message, in milliseconds.
	memory = 1000
	// A yield that lasts longer than hogTime has given the processor to a program that does not give it back. There is
	// then none for hogFactor times as long, so that such a program costs the broker little.
	hogTime   = time.Millisecond
	hogFactor = 4
)

// Sharer is for one broker. Its methods are safe for concurrent use, and times are in Unix milliseconds.
type Sharer struct {
	rests
	lastLight    atomic.Int64
	noYieldUntil atomic.Int64
}

// NoteLightClient follows a message of a client that sends little.
func (s *Sharer) NoteLightClient(now int64) {
	if s.lastLight.Load() != now {
		s.lastLight.Store(now)
	}
}

// HasLightClients reports whether heavy work should be cut into short slices, with a GiveWay after each.
func (s *Sharer) HasLightClients(now int64) bool {
	since := now - s.lastLight.Load()
	return -memory < since && since < memory
}

// GiveWay lets the goroutines run that wait for this thread, and then the threads that wait for this processor.
func (s *Sharer) GiveWay() {
	runtime.Gosched()
	began := time.Now()
	if rest := s.noYieldUntil.Load() - began.UnixMilli(); !s.HasLightClients(began.UnixMilli()) || rest > 0 && rest < memory {
		return
	}
	yieldProcessor()
	if took := time.Since(began); took > hogTime {
		s.noYieldUntil.Store(began.Add(min(hogFactor*took, memory*time.Millisecond)).UnixMilli())
	}
}
