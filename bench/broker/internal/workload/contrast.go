package workload

import (
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

// contrast sends the same traffic through two set-ups of Warren in turn, and compares each run with the one just before.
type contrast struct {
	name        string
	traffic     traffic
	base, other server.Options
	// rate is the other's over the base's, and so is cpu, for each message. One with no title is left out.
	rate, cpu report.Figure
}

func (c contrast) workload() Workload {
	w := Workload{Name: c.name, figures: []report.Figure{c.rate}, options: c.base, alone: true, onlyWarren: true}
	if c.cpu.Title != "" {
		w.figures = append(w.figures, c.cpu)
	}
	w.measure = func(t *trial) {
		base, other := c.traffic.start(t, ""), c.traffic.start(t.alongside(c.other), "")
		t.warmUp(base.Flow)
		t.warmUp(other.Flow)
		t.repeat(func() {
			baseRate, baseCPU := base.cost()
			rate, cpu := other.cost()
			if t.record(c.rate, rate/baseRate); c.cpu.Title != "" {
				t.record(c.cpu, cpu/max(baseCPU, 1e-9)) // a smoke test's run is shorter than a tick of the CPU clock
			}
		})
	}
	return w
}

// cost makes a run, and gives its rate and the seconds of the broker's CPU that each message took.
func (s *stream) cost() (rate, cpu float64) {
	t := s.trial
	before := t.usage().CPU
	stats := t.runFlow(s.Flow, t.bound())
	return stats.Rate(), (t.usage().CPU - before).Seconds() / float64(stats.Messages)
}

// alongside starts a second broker, and gives the same trial on that one.
func (t *trial) alongside(options server.Options) *trial {
	other := *t
	var err error
	other.broker, err = server.Start(t.ctx, t.launcher, t.Dir, options)
	t.must(err)
	t.atEnd(other.broker.Close)
	return &other
}
