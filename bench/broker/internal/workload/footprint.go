package workload

import (
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/broker/internal/report"
)

func footprint() Workload {
	idle := report.Figure{Title: "Idle RSS", Unit: report.Bytes, Bound: 30 * mib}
	connection := report.Figure{Title: "RSS for each idle connection", Unit: report.Bytes, Bound: 24 * kib}
	queue := report.Figure{Title: "RSS for each queue", Unit: report.Bytes, Bound: 4 * kib}
	start := report.Figure{Title: "Start to first connection", Unit: report.Seconds, Bound: 0.2}
	once := func(t *trial) error {
		t.record(start, t.broker.StartTime.Seconds())
		rss, err := t.settledRSS()
		if err != nil {
			return err
		}
		t.record(idle, rss)
		if rss, err = t.recordGrowth(connection, rss, t.count(2000), t.openIdle); err != nil {
			return err
		}
		_, err = t.recordGrowth(queue, rss, t.count(5000), t.declareIdle)
		return err
	}
	measure := func(t *trial) error {
		err := once(t)
		for run := 1; run < t.Runs && err == nil; run++ {
			if err = t.replaceBroker(); err == nil {
				err = once(t)
			}
		}
		return err
	}
	return Workload{Name: "footprint", figures: []report.Figure{idle, connection, queue, start}, alone: true, measure: measure}
}

func (t *trial) settledRSS() (float64, error) {
	return settled(t.RunTime/2, func() (float64, error) {
		usage, err := t.broker.Usage()
		return usage.RSS, err
	})
}

func (t *trial) settledDisk() (float64, error) { return settled(2*t.RunTime, t.broker.Disk) }

// settled reads a size once a pause has passed in which it shrank by less than a hundredth.
func settled(pause time.Duration, read func() (float64, error)) (float64, error) {
	before, err := read()
	for err == nil {
		time.Sleep(pause)
		var after float64
		if after, err = read(); after >= 0.99*before {
			return after, err
		}
		before = after
	}
	return 0, err
}

// recordGrowth adds n things, records the memory that each took, and returns the new RSS.
func (t *trial) recordGrowth(figure report.Figure, before float64, n int, add func(n int) error) (float64, error) {
	if err := add(n); err != nil {
		return 0, err
	}
	after, err := t.settledRSS()
	t.record(figure, (after-before)/float64(n))
	return after, err
}

// openIdle opens connections with a channel each.
func (t *trial) openIdle(n int) error {
	return t.holdOpen(n, func(int) (func(), error) {
		conn, err := t.broker.Connect()
		return conn.Drop, err
	})
}

// holdOpen opens n connections, several at a time, that last as long as the trial.
func (t *trial) holdOpen(n int, open func(i int) (drop func(), err error)) error {
	var mu sync.Mutex // guards the trial's clean-ups
	var dialers errgroup.Group
	dialers.SetLimit(16)
	for i := range n {
		dialers.Go(func() error {
			drop, err := open(i)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				t.atEnd(func() error { drop(); return nil })
			}
			return err
		})
	}
	return dialers.Wait()
}

func (t *trial) declareIdle(n int) error {
	_, err := t.declareQueues(t.name("idle"), n)
	return err
}
