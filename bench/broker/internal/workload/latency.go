package workload

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/internal/report"
)

// percentiles are the two figures of a latency.
type percentiles struct{ p50, p99 report.Figure }

func newPercentiles(title string) percentiles {
	return percentiles{report.Figure{Title: title + ": p50", Unit: report.Seconds}, report.Figure{Title: title + ": p99", Unit: report.Seconds}}
}

func (p percentiles) recordRun(t *trial, f *flow.Flow) {
	stats := t.runFlow(f, t.bound())
	t.record(p.p50, stats.Percentile(50).Seconds())
	t.record(p.p99, stats.Percentile(99).Seconds())
}

func (p percentiles) recordRuns(t *trial, f *flow.Flow) {
	t.warmUp(f)
	t.repeat(func() { p.recordRun(t, f) })
}

func latency() Workload {
	p := newPercentiles("Latency at 5,000/s, 1 KiB")
	p.p50.Ratio, p.p99.Ratio = 0.7, 1
	measure := func(t *trial) { p.recordRuns(t, paced1K.start(t, "").Flow) }
	limit := func(t *trial) { p.recordRuns(t, paced1K.startRelayed(t)) }
	return Workload{Name: "latency", figures: []report.Figure{p.p50, p.p99}, onNATS: true, measure: measure, limit: limit}
}

func latencyBesideFlood() Workload {
	p := newPercentiles("The same beside a neighbour that floods with 16 B")
	p.p99.Bound = 0.001
	kept := report.Figure{Title: "That neighbour's rate, as a share of its rate alone", Unit: report.Share, Bound: 0.7}
	run := func(t *trial, quiet, flood *flow.Flow) {
		t.warmUp(flood)
		t.repeat(func() {
			alone := t.runFlow(flood, flow.Bound{Time: t.bound().Time / 3})
			t.together(func() { p.recordRun(t, quiet) }, func() { t.record(kept, t.runFlow(flood, t.bound()).Rate()/alone.Rate()) })
		})
	}
	measure := func(t *trial) { run(t, paced1K.start(t, "quiet").Flow, transient16.start(t, "flood").Flow) }
	limit := func(t *trial) { run(t, paced1K.startRelayed(t), transient16.startRelayed(t)) }
	return Workload{Name: "latency-flood", figures: []report.Figure{p.p50, p.p99, kept}, onNATS: true, measure: measure, limit: limit}
}

// coldDrain compares the confirms during each drain with those of the quiet broker just before it.
func coldDrain() Workload {
	const title = "Another queue drains 2 GiB that is not in the page cache"
	p99 := report.Figure{Title: title + ": a confirm's p99", Unit: report.Seconds}
	growth := report.Figure{Title: "That p99, over the quiet broker's", Unit: report.Factor, Bound: 2}
	rate := report.Figure{Title: "The rate of that drain, 1 KiB", Unit: report.Rate}
	measure := func(t *trial) {
		t.repeat(func() {
			s := stored1K.startUnconsumed(t, "")
			_, err := s.Fill(flow.Bound{Count: t.count(2 << 20)})
			t.must(err)
			settled(t.RunTime/2, t.disk)
			t.must(t.broker.DropPageCache())
			quiet, busy := t.confirmLatencies(), flow.Stats{}
			var drained atomic.Bool
			t.together(func() { busy = t.confirmLatenciesUntil(drained.Load) }, func() {
				defer drained.Store(true)
				t.recordRate(rate, s.drain)
			})
			t.record(p99, busy.Percentile(99).Seconds())
			t.record(growth, busy.Percentile(99).Seconds()/quiet.Percentile(99).Seconds())
			t.must(t.cleanUp())
		})
	}
	return Workload{Name: "cold-drain", figures: []report.Figure{p99, growth, rate}, alone: true, onlyWarren: true, measure: measure}
}

// confirmLatencies publishes to a queue for the length of a run, with one confirm in flight.
func (t *trial) confirmLatencies() flow.Stats {
	began := time.Now()
	return t.confirmLatenciesUntil(func() bool { return time.Since(began) >= t.RunTime })
}

func (t *trial) confirmLatenciesUntil(done func() bool) (stats flow.Stats) {
	var last time.Time
	t.must(t.publishWhile(t.ctx, func(confirms int) bool {
		if confirms > 1 {
			stats.Latencies = append(stats.Latencies, time.Since(last))
		}
		last = time.Now()
		return confirms == 1 || !done()
	}))
	slices.Sort(stats.Latencies)
	return stats
}

// beside makes one run of the load while work goes on.
func (t *trial) beside(load *stream, work func()) (stats flow.Stats) {
	t.together(work, func() { stats = t.runFlow(load.Flow, t.bound()) })
	return stats
}
