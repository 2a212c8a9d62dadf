package workload

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/internal/report"
)

// soak runs confirmed traffic for ten minutes, and compares the last two with the two after the first.
func soak() Workload {
	const seconds = 600
	rate := report.Figure{Title: "Ten minutes of persistent 1 KiB messages: rate", Unit: report.Rate}
	rss := report.Figure{Title: "Ten minutes: highest RSS", Unit: report.Bytes}
	disk := report.Figure{Title: "Ten minutes: most disk", Unit: report.Bytes}
	rateKept := report.Figure{Title: "Ten minutes: late rate over early", Unit: report.Share, Bound: 0.9}
	rssGrowth := report.Figure{Title: "Ten minutes: late RSS over early", Unit: report.Factor, Bound: 1.1}
	diskGrowth := report.Figure{Title: "Ten minutes: late disk over early", Unit: report.Factor, Bound: 1.1}
	measure := func(t *trial) {
		s := confirmed1K.start(t, "")
		var rates, memory, files []float64
		for range t.count(seconds) {
			stats := t.runFlow(s.Flow, flow.Bound{Time: time.Second})
			rates, memory, files = append(rates, stats.Rate()), append(memory, t.usage().RSS), append(files, t.disk())
		}
		t.record(rate, report.Median(rates))
		t.record(rss, slices.Max(memory))
		t.record(disk, slices.Max(files))
		t.record(rateKept, drift(rates))
		t.record(rssGrowth, drift(memory))
		t.record(diskGrowth, drift(files))
	}
	return Workload{Name: "soak", Heavy: true, figures: []report.Figure{rate, rss, disk, rateKept, rssGrowth, diskGrowth}, alone: true, measure: measure}
}

// drift divides the median of the last fifth of the samples by that of the fifth after the first tenth.
func drift(samples []float64) float64 {
	n := len(samples)
	return report.Median(samples[n-n/5:]) / report.Median(samples[n/10:][:n/5])
}
