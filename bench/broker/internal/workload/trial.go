package workload

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// trial is one workload on one subject: a broker, or the bare machine.
type trial struct {
	*Runner
	ctx      context.Context
	workload Workload
	subject  string
	rows     []*report.Row
	launcher server.Launcher
	broker   *server.Server
	cleanUps []func() error
}

// count gives one of a workload's sizes, which a smoke test cuts.
func (t *trial) count(n int) int {
	if t.Smoke {
		return max(n/100, min(n, 5))
	}
	return n
}

// name gives a queue or an exchange a name that no other workload uses.
func (t *trial) name(of string) string { return t.workload.Name + "." + of }

// bound is the length of a run.
func (t *trial) bound() flow.Bound {
	if t.subject == report.Limit {
		return flow.Bound{Time: t.RunTime / 2}
	}
	return flow.Bound{Time: t.RunTime}
}

func (t *trial) replaceBroker() (err error) {
	if t.broker != nil {
		if err := errors.Join(t.cleanUp(), t.broker.Close()); err != nil {
			return err
		}
	}
	t.broker, err = server.Start(t.ctx, t.launcher, t.Dir, t.workload.options)
	return err
}

// atEnd adds a step that follows the measurement. Its error fails the trial.
func (t *trial) atEnd(step func() error) { t.cleanUps = append(t.cleanUps, step) }

func (t *trial) cleanUp() (err error) {
	for _, step := range slices.Backward(t.cleanUps) {
		if stepErr := step(); err == nil {
			err = stepErr
		}
	}
	t.cleanUps = nil
	return err
}

// withConn lends a connection for the length of a call.
func (t *trial) withConn(use func(*rawamqp.Conn) error) error {
	conn, err := t.broker.Connect()
	if err != nil {
		return err
	}
	if err := use(conn); err != nil {
		conn.Drop()
		return err
	}
	return conn.Close()
}

// callMany makes n calls in no set order. It uses several connections, so that a broker can share syncs among them.
func (t *trial) callMany(n int, call func(i int) rawamqp.Method) error {
	const connections = 16
	calls := make([]rawamqp.Method, n)
	for i := range calls {
		calls[i] = call(i)
	}
	var callers errgroup.Group
	for share := range slices.Chunk(calls, n/connections+1) {
		callers.Go(func() error { return t.withConn(func(conn *rawamqp.Conn) error { return conn.Pipeline(share) }) })
	}
	return callers.Wait()
}

// repeat makes the measured runs.
func (t *trial) repeat(run func() error) error {
	profiled := t.startProfile()
	for range t.Runs {
		if err := run(); err != nil {
			return errors.Join(err, profiled())
		}
	}
	return profiled()
}

func (t *trial) series(figure report.Figure) *report.Series {
	row := t.rows[slices.Index(t.workload.figures, figure)]
	if row.Series[t.subject] == nil {
		row.Series[t.subject] = &report.Series{Invocation: t.Invocation}
	}
	return row.Series[t.subject]
}

func (t *trial) record(figure report.Figure, value float64) {
	s := t.series(figure)
	s.Values = append(s.Values, value)
}

// recordRate makes a run, and records its rate and the CPU time that each message took.
func (t *trial) recordRate(figure report.Figure, run func() (flow.Stats, error)) error {
	brokerBefore, generatorBefore, beforeErr := t.cpu()
	stats, err := run()
	if err != nil {
		return err
	}
	broker, generator, afterErr := t.cpu()
	t.record(figure, stats.Rate())
	if s := t.series(figure); t.broker != nil {
		s.BrokerCPU = append(s.BrokerCPU, (broker-brokerBefore).Seconds()/float64(stats.Messages))
		s.GeneratorCPU = append(s.GeneratorCPU, (generator-generatorBefore).Seconds()/float64(stats.Messages))
	}
	return errors.Join(beforeErr, afterErr)
}

func (t *trial) cpu() (broker, generator time.Duration, err error) {
	if t.broker == nil {
		return 0, 0, nil
	}
	theirs, theirErr := t.broker.Usage()
	ours, ourErr := server.UsageOf(os.Getpid())
	return theirs.CPU, ours.CPU, errors.Join(theirErr, ourErr)
}

// recordRuns warms a flow up, and records its rate in each run.
func (t *trial) recordRuns(figure report.Figure, f *flow.Flow) error {
	if err := t.warmUp(f); err != nil {
		return err
	}
	return t.repeat(func() error {
		return t.recordRate(figure, func() (flow.Stats, error) { return f.Run(t.bound()) })
	})
}

func (t *trial) warmUp(f *flow.Flow) error {
	_, err := f.Run(flow.Bound{Time: t.bound().Time / 5})
	return err
}

// finish logs the figures or, after an error, voids all of them.
func (t *trial) finish(err error, took time.Duration) {
	t.Log.Printf("%s on %s (%.1f s)", t.workload.Name, t.subject, took.Seconds())
	if err != nil {
		t.Log.Printf("    FAILED: %v", err)
	}
	for _, row := range t.rows {
		if err != nil {
			t.series(row.Figure).Failure = err.Error()
		} else if row.Series[t.subject] != nil {
			t.Log.Printf("    %s", row.Describe(t.subject))
		}
	}
}
