package workload

import (
	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/report"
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
	return Workload{Name: "latency", figures: []report.Figure{p.p50, p.p99}, measure: measure, limit: limit}
}

func latencyBesideFlood() Workload {
	p := newPercentiles("Latency beside a flooding neighbour")
	rate := report.Figure{Title: "That neighbour, 16 B", Unit: report.Rate}
	measure := func(t *trial) {
		quiet, flood := paced1K.start(t, "quiet"), transient16.start(t, "flood")
		t.repeat(func() { t.record(rate, t.beside(flood, func() { p.recordRun(t, quiet.Flow) }).Rate()) })
	}
	return Workload{Name: "latency-flood", figures: []report.Figure{p.p50, p.p99, rate}, measure: measure}
}

// beside makes one run of the load while work goes on.
func (t *trial) beside(load *stream, work func()) (stats flow.Stats) {
	t.together(work, func() { stats = t.runFlow(load.Flow, t.bound()) })
	return stats
}
