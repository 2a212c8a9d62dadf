package workload

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

// Runner runs workloads. It keeps a broker from one to the next where it can; Close stops them.
type Runner struct {
	Brokers    []server.Launcher
	Runs       int
	RunTime    time.Duration
	Dir        string // for the brokers' files
	Limits     bool   // also measures the machine's limits
	Heavy      bool   // runs the heavy workloads on every broker
	Smoke      bool   // cuts every count to a hundredth
	ProfileDir string // if set, takes Warren's CPU profile of each run
	Invocation time.Time
	Log        *log.Logger

	// turn is held by the one trial that may use the machine. It guards kept and the rows, and goes to who has waited longest.
	turn chan struct{}
	kept map[string]*server.Server // by broker
}

// Run measures a workload on each subject. They take turns run by run, so that a drift of the machine's speed touches
// all alike. A failure is part of the result.
func (r *Runner) Run(ctx context.Context, w Workload) []*report.Row {
	var rows []*report.Row
	for _, figure := range w.figures {
		rows = append(rows, &report.Row{Figure: figure, Group: w.section, Workload: w.Name, Position: w.position, Series: map[string]*report.Series{}})
	}
	if r.turn == nil {
		r.turn, r.kept = make(chan struct{}, 1), map[string]*server.Server{}
	}
	var trials sync.WaitGroup
	try := func(subject string, measure func(*trial) error) {
		trials.Go(func() {
			t := &trial{Runner: r, ctx: ctx, workload: w, subject: subject, rows: rows, ending: &ending{}}
			r.turn <- struct{}{}
			defer t.endTurn()
			if ctx.Err() == nil {
				t.finish(measure(t))
			}
		})
	}
	for _, launcher := range r.Brokers {
		if r.runsOn(w, launcher.Name()) {
			try(launcher.Name(), func(t *trial) error { return r.onBroker(t, launcher) })
		}
	}
	if r.Limits && w.limit != nil {
		try(report.Limit, func(t *trial) error { return t.measure(w.limit) })
	}
	trials.Wait()
	return rows
}

func (r *Runner) runsOn(w Workload, broker string) bool {
	switch broker {
	case report.RabbitMQ:
		return !w.onlyWarren && (!w.Heavy || r.Heavy)
	case report.NATS:
		return w.onNATS
	}
	return true
}

func (r *Runner) onBroker(t *trial, launcher server.Launcher) error {
	w, name := t.workload, launcher.Name()
	t.launcher = launcher
	if kept := r.kept[name]; kept != nil && !w.alone {
		t.broker = kept
		delete(r.kept, name)
	}
	if t.broker == nil || t.broker.Options != w.options {
		if err := t.run(t.replaceBroker); err != nil {
			return err
		}
	}
	err := t.measure(w.measure)
	switch {
	case t.broker == nil:
		return err
	case err != nil && t.ctx.Err() == nil:
		r.Log.Printf("%s's log ends:\n%s", name, t.broker.Log())
	case !w.alone && w.options.Nodes == 0: // an idle cluster would disturb what follows
		r.kept[name] = t.broker
		return err
	}
	return errors.Join(err, t.broker.Close())
}

// Close stops the brokers that were kept.
func (r *Runner) Close() (err error) {
	for _, broker := range r.kept {
		err = errors.Join(err, broker.Close())
	}
	return err
}

// endTurn first lets the broker finish what a run has left it to do, and has the system write out what it has not synced.
func (t *trial) endTurn() {
	const step, patience = 50 * time.Millisecond, 100
	if !t.Smoke {
		for i, before := 0, time.Duration(0); t.broker != nil && i < patience; i++ {
			usage, err := t.broker.Usage()
			if err != nil || i > 0 && usage.CPU-before <= step/5 {
				break
			}
			before = usage.CPU
			time.Sleep(step)
		}
		server.FlushPageCache()
	}
	<-t.turn
}

// repeat makes the measured runs, each in a turn of its own.
func (t *trial) repeat(run func()) {
	for number := range t.Runs {
		t.endTurn()
		t.turn <- struct{}{}
		t.together(run, func() {
			if t.ProfileDir != "" && t.subject == report.Warren && !t.workload.unprofiled {
				t.profile(number)
			}
		})
	}
}
