// Package stats counts what happens to messages and clients, for the management API and the metrics.
// Nothing here takes a lock: what is not atomic is guarded by its owner.
package stats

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
