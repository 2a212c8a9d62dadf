package engine

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// usage is what a vhost takes of the disk and the memory. It is read without the vhost's lock.
type usage struct {
	disk gauge
	// memory has what queues and connections hold for messages.
	memory gauge
	// muchMemory is the amount from which its connections use small buffers.
	muchMemory atomic.Int64
	// stages says that open transactions are part of disk.
	stages atomic.Bool
}

// gauge is an amount, and the level above which it calls for ReviewFairness.
type gauge struct{ bytes, reviewAbove atomic.Int64 }

func (g *gauge) add(e *Engine, bytes int64) {
	if bytes != 0 && g.bytes.Add(bytes) > g.reviewAbove.Load() && bytes > 0 {
		e.fairness.requestReview()
	}
}

// localUsage is the part of usage that the vhost's lock guards.
type localUsage struct {
	// reportedDisk and reportedMemory are what the gauges have been told.
	reportedDisk, reportedMemory int64
	// maxBytes is its limit, or negative, and atLimit says that this blocks its publishers.
	maxBytes int64
	atLimit  bool
}

func (v *vhost) stagedBytes() (bytes int64) {
	for t := range v.staging {
		bytes += int64(t.bytes)
	}
	return bytes
}

// heldBytes is what the limit max-bytes is on.
func (v *vhost) heldBytes() int64 { return v.queues.Bytes() + v.stagedBytes() }

// reportUsage is called as each critical section ends.
func (v *vhost) reportUsage() {
	e, held := v.engine, v.queues.Bytes()
	if stages := len(v.staging) > 0; stages || v.usage.stages.Load() {
		held += v.stagedBytes()
		v.usage.stages.Store(stages)
	}
	disk := held + (v.queues.Depth.Messages())*queue.MessageOverhead
	// A retained message is in the store's catalog too.
	memory := v.queues.CachedBytes + v.tracked*trackedBytes + 2*int64(v.retainedBytes)
	v.usage.disk.add(e, disk-v.reportedDisk)
	v.usage.memory.add(e, memory-v.reportedMemory)
	v.reportedDisk, v.reportedMemory = disk, memory
	if atLimit := v.maxBytes >= 0 && (held >= v.maxBytes || v.atLimit && held > v.maxBytes-v.maxBytes/reopenDivisor); atLimit != v.atLimit {
		v.setAtLimit(atLimit)
	}
}

// reopenDivisor makes a vhost drain a fifth of its limit before its publishers go on.
const reopenDivisor = 5

// applyLimits is called under the lock when the vhost is made or changed.
func (v *vhost) applyLimits() {
	limit, set := v.spec.Limits[catalog.LimitBytes]
	if !set {
		limit = -1
	}
	if limit != v.maxBytes {
		v.maxBytes = limit
		v.setAtLimit(limit >= 0 && v.heldBytes() >= limit)
	}
}

func (v *vhost) setAtLimit(atLimit bool) {
	v.atLimit = atLimit
	v.changeAlarm(func(a *Alarm) { a.Limit, a.MaxBytes = atLimit, v.maxBytes })
}

// ChargeMemory counts memory that the connection keeps for messages on their way in or out. A negative size
// gives it back. Any goroutine may call it, also after Close.
func (c *Connection) ChargeMemory(size int64) { c.vhost.usage.memory.add(c.vhost.engine, size) }

// HoldsMuchMemory reports whether the connection's vhost is on its way to being blocked for memory. Any goroutine may call it.
func (c *Connection) HoldsMuchMemory() bool {
	u := &c.vhost.usage
	return u.memory.bytes.Load() > max(u.muchMemory.Load(), minBlockedBytes)
}
