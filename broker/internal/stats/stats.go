// Package stats counts what happens to messages and clients, for the management API and the metrics.
// Nothing here takes a lock: what is not atomic is guarded by its owner.
package stats

import "sync/atomic"

// Counter is something that happens to messages.
type Counter uint8

// What is counted for each vhost, exchange, queue and session, where it applies.
const (
	Published Counter = iota // into this object
	PublishedForConfirm
	Confirmed
	Routed // copies put in queues
	DroppedUnroutable
	ReturnedUnroutable
	Delivered // to a consumer that acknowledges
	DeliveredNoAck
	Got // by a get that acknowledges
	GotNoAck
	GotEmpty
	Redelivered
	Acknowledged
	DeadLettered
	Deduplicated // second copies that were not queued
	TimedOut     // deliveries taken back after the consumer timeout
	// These two also fall, and are counted for their rates.
	ReadyChange
	UnackedChange
	CounterCount
)

// Counts has a total for each Counter.
type Counts [CounterCount]uint64

// Add adds other totals to c.
func (c *Counts) Add(other *Counts) {
	for i, n := range other {
		c[i] += n
	}
}

// Traffic is an object's totals, and their rates a second over the last four to eight seconds.
type Traffic struct {
	Counts Counts
	Rates  [CounterCount]float64
}

// Add merges another object's traffic into t.
func (t *Traffic) Add(other *Traffic) {
	t.Counts.Add(&other.Counts)
	for i, rate := range other.Rates {
		t.Rates[i] += rate
	}
}

// windowShift makes windows of 4,096 ms.
const windowShift = 12

// Meter counts, and remembers its totals at the start of the current time window and of the one before.
// Rates are worked out from those, so nothing has to take samples and an idle object costs nothing.
type Meter struct {
	window          int64
	Total           Counts
	current, former Counts
}

// Count adds n to a counter. now is in Unix milliseconds.
func (m *Meter) Count(now int64, c Counter, n int) {
	if now>>windowShift != m.window {
		m.roll(now)
	}
	m.Total[c] += uint64(n)
}

func (m *Meter) roll(now int64) {
	m.former = m.current
	if now>>windowShift != m.window+1 {
		m.former = m.Total
	}
	m.window, m.current = now>>windowShift, m.Total
}

// Read gives the totals and their rates.
func (m *Meter) Read(now int64) Traffic {
	m.Count(now, Published, 0)
	traffic := Traffic{Counts: m.Total}
	seconds := float64(now-(m.window-1)<<windowShift) / 1000
	for i := range traffic.Rates {
		traffic.Rates[i] = float64(int64(m.Total[i]-m.former[i])) / seconds
	}
	return traffic
}

// Depth is what a queue, or all queues of a vhost, hold now.
type Depth struct {
	Ready, ReadyBytes     int64
	Unacked, UnackedBytes int64
	// Delayed messages wait for their time, and are not ready.
	Delayed, DelayedBytes int64
	Consumers             int64
}

// Add adds another depth to d.
func (d *Depth) Add(other Depth) {
	d.Ready += other.Ready
	d.ReadyBytes += other.ReadyBytes
	d.Unacked += other.Unacked
	d.UnackedBytes += other.UnackedBytes
	d.Delayed += other.Delayed
	d.DelayedBytes += other.DelayedBytes
	d.Consumers += other.Consumers
}

// Waiting counts the ready and the delayed messages, which a queue's length limits are on.
func (d *Depth) Waiting() int64 { return d.Ready + d.Delayed }

// WaitingBytes is the size of their bodies.
func (d *Depth) WaitingBytes() int64 { return d.ReadyBytes + d.DelayedBytes }

// Messages counts the ready, the delayed and the unacknowledged messages together.
func (d *Depth) Messages() int64 { return d.Waiting() + d.Unacked }

// Bytes is the size of their bodies.
func (d *Depth) Bytes() int64 { return d.WaitingBytes() + d.UnackedBytes }

// SizeBuckets are the upper bounds of a SizeHistogram's buckets, as RabbitMQ's dashboard expects them.
var SizeBuckets = [...]int{100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000}

// SizeHistogram counts published bodies. Its buckets are not cumulated, and the last has the largest.
type SizeHistogram struct {
	Buckets [len(SizeBuckets) + 1]uint64
	Sum     uint64
}

// Observe counts one body.
func (h *SizeHistogram) Observe(size int) {
	i := 0
	for i < len(SizeBuckets) && size > SizeBuckets[i] {
		i++
	}
	h.Buckets[i]++
	h.Sum += uint64(size)
}

// Add adds another histogram to h.
func (h *SizeHistogram) Add(other *SizeHistogram) {
	for i, n := range other.Buckets {
		h.Buckets[i] += n
	}
	h.Sum += other.Sum
}

// Churn counts what has been opened and closed since the engine started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed         atomic.Uint64
	ChannelsOpened, ChannelsClosed               atomic.Uint64
	QueuesDeclared, QueuesCreated, QueuesDeleted atomic.Uint64
}
