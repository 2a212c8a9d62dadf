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
	// A batch of more than lightMessages or lightBytes makes its client heavy, by heavyTime milliseconds for each such amount.
	lightMessages, lightBytes, heavyTime = 16, 64 << 10, 2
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

// Load is what one client has published lately.
type Load struct{ heavyUntil int64 }

// NoteBatch reports whether a client's batch should be cut into short slices, with a GiveWay after each.
func (s *Sharer) NoteBatch(client *Load, now int64, messages, bytes int) (givesWay bool) {
	if messages > lightMessages || bytes > lightBytes {
		// In proportion, since a light client that was kept waiting has a large batch too, and must soon count again.
		heavyFor := int64(heavyTime * max(messages/lightMessages, bytes/lightBytes))
		client.heavyUntil = min(max(client.heavyUntil, now)+heavyFor, now+memory)
		return s.hasLightClients(now)
	}
	if now >= client.heavyUntil && s.lastLight.Load() != now {
		s.lastLight.Store(now)
	}
	return false
}

func (s *Sharer) hasLightClients(now int64) bool {
	since := now - s.lastLight.Load()
	return -memory < since && since < memory
}

// GiveWay lets the goroutines run that wait for this thread, and then the threads that wait for this processor.
func (s *Sharer) GiveWay() {
	runtime.Gosched()
	began := time.Now()
	if rest := s.noYieldUntil.Load() - began.UnixMilli(); !s.hasLightClients(began.UnixMilli()) || rest > 0 && rest < memory {
		return
	}
	yieldProcessor()
	if took := time.Since(began); took > hogTime {
		s.noYieldUntil.Store(began.Add(min(hogFactor*took, memory*time.Millisecond)).UnixMilli())
	}
}
