package workload

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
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
	ProfileDir string // if set, takes Warren's CPU profile of each workload
	Invocation time.Time
	Log        *log.Logger

	kept map[string]*server.Server // by broker
}

// Run measures a workload on each broker in turn. A failure is part of the result.
func (r *Runner) Run(ctx context.Context, w Workload) []*report.Row {
	var rows []*report.Row
	for _, figure := range w.figures {
		rows = append(rows, &report.Row{Figure: figure, Group: w.Group, Workload: w.Name, Position: w.position, Series: map[string]*report.Series{}})
	}
	try := func(subject string, measure func(*trial) error) {
		if ctx.Err() != nil {
			return
		}
		began := time.Now()
		t := &trial{Runner: r, ctx: ctx, workload: w, subject: subject, rows: rows}
		t.finish(measure(t), time.Since(began))
	}
	for _, launcher := range r.Brokers {
		if !w.onlyWarren && (!w.Heavy || r.Heavy) || launcher.Name() == report.Warren {
			try(launcher.Name(), func(t *trial) error { return r.onBroker(t, launcher) })
		}
	}
	if r.Limits && w.limit != nil {
		try(report.Limit, func(t *trial) error { return t.measure(w.limit) })
	}
	return rows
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
	case !w.alone:
		if r.kept == nil {
			r.kept = map[string]*server.Server{}
		}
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
