package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Summary sums up what is in one vhost, or in several.
type Summary struct {
	stats.Depth
	Traffic           stats.Traffic
	Queues, Exchanges int
	// Parked counts the messages in the parked queue.
	Parked int64
}

// Add merges another vhost's summary into c.
func (c *Summary) Add(other *Summary) {
	c.Depth.Add(other.Depth)
	c.Traffic.Add(&other.Traffic)
	c.Parked += other.Parked
	c.Queues += other.Queues
	c.Exchanges += other.Exchanges
}

// VhostState is a vhost as it is now.
type VhostState struct {
	catalog.Vhost
	Summary
	// Bytes is what the limit max-bytes is on.
	Bytes int64
	// Alarm is what blocks its publishers, or nil.
	Alarm *Alarm
}

// Totals are the figures of the whole broker. Their counts include vhosts that have been deleted.
type Totals struct {
	Summary
	Vhosts int
	Sizes  stats.SizeHistogram
	Store  store.Stats
	// ParkedFor counts the messages that were parked, by ParkedReasons.
	ParkedFor [len(ParkedReasons)]uint64
	// Damaged counts the messages that were damaged on disk, and Panics the panics that were recovered.
	Damaged, Panics uint64
	Imports         int
	// Imported counts the copies that imports have led to queues, and ImportsDropped those that were neither queued nor parked.
	Imported, ImportsDropped uint64
}

func (v *vhost) state() VhostState {
	contents := Summary{v.queues.Depth, v.queues.Meter.Read(v.Now), v.router.QueueCount() - v.replyQueues, v.router.ExchangeCount(), v.parking.messages()}
	return VhostState{v.spec, contents, v.heldBytes(), v.blockedBy()}
}

// VhostNames gives the names of all vhosts, sorted.
func (e *Engine) VhostNames() []string {
	var names []string
	for _, v := range e.allVhosts() {
		names = append(names, v.name)
	}
	slices.Sort(names)
	return names
}

// Vhost gives one vhost.
func (e *Engine) Vhost(name string) (state VhostState, err error) {
	v, err := e.lockVhost(name)
	if err != nil {
		return state, err
	}
	defer v.unlock()
	return v.state(), nil
}

// Totals sums up all vhosts.
func (e *Engine) Totals() Totals {
	totals := Totals{Store: e.store.Stats(), Damaged: e.damaged.Load(), Panics: e.panics.Load()}
	totals.Imports, totals.ImportsDropped = e.imports.count(), e.imports.dropped.Load()
	for i := range e.parked {
		totals.ParkedFor[i] = e.parked[i].Load()
	}
	// Under the engine's lock no vhost can be deleted meanwhile, and so be counted twice or not at all.
	e.mu.RLock()
	defer e.mu.RUnlock()
	totals.Traffic.Counts, totals.Sizes, totals.Vhosts = e.retired, e.retiredSizes, len(e.vhosts)
	totals.Imported = e.retiredImported
	for _, v := range e.vhosts {
		v.lock(nil)
		state := v.state()
		totals.Sizes.Add(&v.sizes)
		totals.Imported += v.imported
		v.unlock()
		totals.Add(&state.Summary)
	}
	return totals
}

// DamagedFiles counts the files in the data folder that hold what was set aside. It lists the folder.
func (e *Engine) DamagedFiles() int { return e.store.DamagedFiles() }

// Churn gives the counts of what has been opened and closed so far.
func (e *Engine) Churn() *stats.Churn { return &e.churn }

// AtConnectionLimit reports whether the broker has as many connections as it takes.
func (e *Engine) AtConnectionLimit() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.connections) >= e.config.MaxConnections
}
