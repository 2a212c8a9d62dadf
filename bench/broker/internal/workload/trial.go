package workload

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/process"
	"github.com/warrenmq/warren/bench/internal/report"
)

// trial is one workload on one subject: a broker, or the bare machine. Like a test, it ends at its first error.
type trial struct {
	*Runner
	ctx      context.Context
	workload Workload
	subject  string
	rows     []*report.Row
	launcher server.Launcher
	broker   *server.Server
	*ending
}

// ending is what the goroutines of a trial share.
type ending struct {
	mu       sync.Mutex // guards the fields below
	cleanUps []func() error
	err      error
}

// must fails the trial on an error, and then ends the calling goroutine, as a test's Fatal does.
func (t *trial) must(err error) {
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err = cmp.Or(t.err, err)
		runtime.Goexit()
	}
}

// run gives each step a goroutine that must may end, waits for all, and returns the trial's first error.
func (t *trial) run(steps ...func()) error {
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(step)
	}
	running.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

func (t *trial) measure(work func(*trial)) error {
	return cmp.Or(t.run(func() { work(t) }), t.cleanUp()) // After a failure, the clean-up only repeats it.
}

// together does some steps at the same time.
func (t *trial) together(steps ...func()) { t.must(t.run(steps...)) }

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

func (t *trial) replaceBroker() {
	if t.broker != nil {
		t.must(errors.Join(t.cleanUp(), t.broker.Close()))
	}
	var err error
	t.broker, err = server.Start(t.ctx, t.launcher, t.Dir, t.workload.options)
	t.must(err)
}

// restart ends the broker with the signal, and records how long it takes to start again.
func (t *trial) restart(figure report.Figure, signal syscall.Signal) {
	t.must(t.broker.Restart(signal))
	t.record(figure, t.broker.StartTime.Seconds())
}

// atEnd adds a step that follows the measurement. Its error fails the trial.
func (t *trial) atEnd(step func() error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanUps = append(t.cleanUps, step)
}

func (t *trial) cleanUp() (err error) {
	for _, step := range slices.Backward(t.cleanUps) {
		err = cmp.Or(err, step())
	}
	t.cleanUps = nil
	return err
}

// withConn lends a connection for the length of a call.
func (t *trial) withConn(use func(*raw.AMQP091)) {
	conn, err := t.broker.Connect()
	t.must(err)
	defer conn.Drop()
	use(conn)
	t.must(conn.Close())
}

// callMany makes n calls in no set order. It uses several connections, so that a broker can share syncs among them.
func (t *trial) callMany(n int, call func(i int) raw.Method) {
	const connections = 16
	calls := make([]raw.Method, n)
	for i := range calls {
		calls[i] = call(i)
	}
	var callers []func()
	for share := range slices.Chunk(calls, n/connections+1) {
		callers = append(callers, func() { t.withConn(func(conn *raw.AMQP091) { t.must(conn.Pipeline(share)) }) })
	}
	t.together(callers...)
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
func (t *trial) recordRate(figure report.Figure, run func() (flow.Stats, error)) {
	brokerBefore, generatorBefore := t.cpu()
	stats, err := run()
	t.must(err)
	broker, generator := t.cpu()
	t.record(figure, stats.Rate())
	if s := t.series(figure); t.broker != nil {
		s.BrokerCPU = append(s.BrokerCPU, (broker-brokerBefore).Seconds()/float64(stats.Messages))
		s.GeneratorCPU = append(s.GeneratorCPU, (generator-generatorBefore).Seconds()/float64(stats.Messages))
	}
}

func (t *trial) cpu() (broker, generator time.Duration) {
	if t.broker == nil {
		return 0, 0
	}
	ours, err := process.UsageOf(os.Getpid())
	t.must(err)
	return t.usage().CPU, ours.CPU
}

func (t *trial) usage() process.Usage {
	usage, err := t.broker.Usage()
	t.must(err)
	return usage
}

func (t *trial) disk() float64 {
	size, err := t.broker.Disk()
	t.must(err)
	return size
}

func (t *trial) runFlow(f *flow.Flow, bound flow.Bound) flow.Stats {
	stats, err := f.Run(bound)
	t.must(err)
	return stats
}

func (t *trial) recordRun(figure report.Figure, f *flow.Flow) {
	t.recordRate(figure, func() (flow.Stats, error) { return f.Run(t.bound()) })
}

// recordRuns warms a flow up, and records its rate in each run.
func (t *trial) recordRuns(figure report.Figure, f *flow.Flow) {
	t.warmUp(f)
	t.repeat(func() { t.recordRun(figure, f) })
}

func (t *trial) warmUp(f *flow.Flow) { t.runFlow(f, flow.Bound{Time: t.bound().Time / 5}) }

// finish logs the figures or, after an error, voids all of them.
func (t *trial) finish(err error) {
	t.Log.Printf("%s %s on %s", time.Now().Format(time.TimeOnly), t.workload.Name, t.subject)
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
