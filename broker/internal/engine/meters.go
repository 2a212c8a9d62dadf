package engine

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
	// These two also fall, and are counted for their rates.
	ReadyChange
	UnackedChange
	CounterCount
)

// Counts has a total for each Counter.
type Counts [CounterCount]uint64

func (c *Counts) add(other *Counts) {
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
	t.Counts.add(&other.Counts)
	for i, rate := range other.Rates {
		t.Rates[i] += rate
	}
}

// windowShift makes windows of 4,096 ms.
const windowShift = 12

// meter counts, and remembers its totals at the start of this window and the last. So rates need
// no sampler, and an idle object costs nothing.
type meter struct {
	window                 int64
	total, current, former Counts
}

func (m *meter) count(now int64, c Counter, n int) {
	if now>>windowShift != m.window {
		m.roll(now)
	}
	m.total[c] += uint64(n)
}

func (m *meter) roll(now int64) {
	m.former = m.current
	if now>>windowShift != m.window+1 {
		m.former = m.total
	}
	m.window, m.current = now>>windowShift, m.total
}

func (m *meter) read(now int64) Traffic {
	m.count(now, Published, 0)
	traffic := Traffic{Counts: m.total}
	seconds := float64(now-(m.window-1)<<windowShift) / 1000
	for i := range traffic.Rates {
		traffic.Rates[i] = float64(int64(m.total[i]-m.former[i])) / seconds
	}
	return traffic
}

// Depth is what a queue, or all queues of a vhost, hold now.
type Depth struct {
	Ready, ReadyBytes     int64
	Unacked, UnackedBytes int64
	Consumers             int64
}

// SizeBuckets are the upper bounds of a SizeHistogram's buckets, as RabbitMQ's dashboard expects them.
var SizeBuckets = [...]int{100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000}

// SizeHistogram counts published bodies. Its buckets are not cumulated, and the last has the largest.
type SizeHistogram struct {
	Buckets [len(SizeBuckets) + 1]uint64
	Sum     uint64
}

func (h *SizeHistogram) observe(size int) {
	i := 0
	for i < len(SizeBuckets) && size > SizeBuckets[i] {
		i++
	}
	h.Buckets[i]++
	h.Sum += uint64(size)
}

func (h *SizeHistogram) add(other *SizeHistogram) {
	for i, n := range other.Buckets {
		h.Buckets[i] += n
	}
	h.Sum += other.Sum
}

// churn counts openings and closings since the start.
type churn struct {
	connectionsOpened, connectionsClosed         atomic.Uint64
	channelsOpened, channelsClosed               atomic.Uint64
	queuesDeclared, queuesCreated, queuesDeleted atomic.Uint64
}
