package workload

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/bench/internal/report"
)

func footprint() Workload {
	idle := report.Figure{Title: "Idle RSS", Unit: report.Bytes, Bound: 30 * mib}
	connection := report.Figure{Title: "RSS for each idle connection", Unit: report.Bytes, Bound: 24 * kib}
	queue := report.Figure{Title: "RSS for each queue", Unit: report.Bytes, Bound: 4 * kib}
	start := report.Figure{Title: "Start to first connection", Unit: report.Seconds, Bound: 0.2}
	measure := func(t *trial) {
		used := false
		t.repeat(func() {
			if used {
				t.replaceBroker()
			}
			used = true
			t.record(start, t.broker.StartTime.Seconds())
			rss := t.settledRSS()
			t.record(idle, rss)
			rss = t.recordGrowth(connection, rss, t.count(2000), t.openIdle)
			t.recordGrowth(queue, rss, t.count(5000), t.declareIdle)
		})
	}
	return Workload{Name: "footprint", figures: []report.Figure{idle, connection, queue, start}, alone: true, unprofiled: true, measure: measure}
}

func (t *trial) settledRSS() float64 {
	return settled(t.RunTime/2, func() float64 { return t.usage().RSS })
}

func (t *trial) settledDisk() float64 { return settled(2*t.RunTime, t.disk) }

// settled reads a size once a pause has passed in which it shrank by less than a hundredth.
func settled(pause time.Duration, read func() float64) float64 {
	for before := read(); ; {
		time.Sleep(pause)
		after := read()
		if after >= 0.99*before {
			return after
		}
		before = after
	}
}

// recordGrowth adds n things, records the memory that each took, and returns the new RSS.
func (t *trial) recordGrowth(figure report.Figure, before float64, n int, add func(n int)) float64 {
	add(n)
	after := t.settledRSS()
	t.record(figure, (after-before)/float64(n))
	return after
}

// openIdle opens connections with a channel each.
func (t *trial) openIdle(n int) {
	t.holdOpen(n, func(int) func() {
		conn, err := t.broker.Connect()
		t.must(err)
		return conn.Drop
	})
}

// holdOpen opens n connections, several at a time, that last as long as the trial.
func (t *trial) holdOpen(n int, open func(i int) (drop func())) {
	var opened atomic.Int64
	dialer := func() {
		for i := int(opened.Add(1)); i <= n; i = int(opened.Add(1)) {
			drop := open(i - 1)
			t.atEnd(func() error { drop(); return nil })
		}
	}
	t.together(slices.Repeat([]func(){dialer}, 16)...)
}

func (t *trial) declareIdle(n int) { t.declareQueues(t.name("idle"), n) }
