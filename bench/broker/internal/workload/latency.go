package workload

import (
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

// percentiles are the two figures of a latency.
type percentiles struct{ p50, p99 report.Figure }

func newPercentiles(title string) percentiles {
	return percentiles{report.Figure{Title: title + ": p50", Unit: report.Seconds}, report.Figure{Title: title + ": p99", Unit: report.Seconds}}
}

func (p percentiles) recordRun(t *trial, f *flow.Flow) error {
	stats, err := f.Run(t.bound())
	if err == nil {
		t.record(p.p50, stats.Percentile(50).Seconds())
		t.record(p.p99, stats.Percentile(99).Seconds())
	}
	return err
}

func (p percentiles) recordRuns(t *trial, f *flow.Flow) error {
	if err := t.warmUp(f); err != nil {
		return err
	}
	return t.repeat(func() error { return p.recordRun(t, f) })
}

func latency() Workload {
	p := newPercentiles("Latency at 5,000/s, 1 KiB")
	p.p50.Ratio, p.p99.Ratio = 0.7, 1
	measure := func(t *trial) error {
		s, err := paced1K.start(t, "")
		if err != nil {
			return err
		}
		return p.recordRuns(t, s.Flow)
	}
	limit := func(t *trial) error {
		f, err := paced1K.startRelayed(t)
		if err != nil {
			return err
		}
		return p.recordRuns(t, f)
	}
	return Workload{Name: "latency", figures: []report.Figure{p.p50, p.p99}, measure: measure, limit: limit}
}

func latencyBesideFlood() Workload {
	p := newPercentiles("Latency beside a flooding neighbour")
	rate := report.Figure{Title: "That neighbour, 16 B", Unit: report.Rate}
	measure := func(t *trial) error {
		quiet, err := paced1K.start(t, "quiet")
		if err != nil {
			return err
		}
		flood, err := transient16.start(t, "flood")
		if err != nil {
			return err
		}
		return t.repeat(func() error {
			stats, err := t.beside(flood, func() error { return p.recordRun(t, quiet.Flow) })
			t.record(rate, stats.Rate())
			return err
		})
	}
	return Workload{Name: "latency-flood", figures: []report.Figure{p.p50, p.p99, rate}, measure: measure}
}

// beside makes one run of the load while work goes on.
func (t *trial) beside(load *stream, work func() error) (stats flow.Stats, err error) {
	var both errgroup.Group
	both.Go(work)
	both.Go(func() (err error) {
		stats, err = load.Run(t.bound())
		return err
	})
	err = both.Wait()
	return stats, err
}
