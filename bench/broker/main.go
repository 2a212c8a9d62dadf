// Command broker benchmarks Warren beside RabbitMQ, NATS and the machine's own limits. It prints progress
// to standard error and the report, as Markdown, to standard output. docs/reference/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/broker/internal/workload"
	"github.com/warrenmq/warren/bench/internal/process"
	"github.com/warrenmq/warren/bench/internal/report"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if relayed, err := server.RelayIfAsked(); relayed {
		return err
	}
	o, err := parseFlags()
	if err != nil {
		return err
	}
	if o.list {
		list()
		return nil
	}
	results, err := report.Load(o.results)
	if err != nil {
		return err
	}
	if !o.render {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		err = measure(ctx, o, &results)
	}
	if len(results.Rows) == 0 {
		return err
	}
	fmt.Print(results.Markdown())
	if o.manual != "" && err == nil {
		err = results.WriteInto(o.manual)
	}
	return errors.Join(err, saveChart(o.chart, &results))
}

func list() {
	for _, w := range workload.Catalogue() {
		note := ""
		if w.Heavy {
			note = " (on RabbitMQ only with -heavy)"
		}
		fmt.Printf("%-9s %s%s\n", w.Group, w.Name, note)
	}
}

// measure runs the chosen workloads, and saves the results after each so that an interrupt loses few.
func measure(ctx context.Context, o options, results *report.Results) (err error) {
	workloads, err := o.workloads()
	if err != nil {
		return err
	}
	if err := results.UseThisMachine(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "warren-bench")
	if err != nil {
		return err
	}
	runner := &o.Runner
	runner.Invocation, runner.Log = time.Now(), log.Default()
	defer func() { err = errors.Join(err, runner.Close(), os.RemoveAll(dir)) }()
	if err := prepare(ctx, o, dir, runner); err != nil {
		return err
	}
	var fresh report.Results
	for _, w := range workloads {
		rows := runner.Run(ctx, w)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		fresh.Merge(rows)
		results.Merge(rows)
		if err := results.Save(o.results); err != nil {
			return err
		}
	}
	if failures := fresh.Failures(); len(failures) > 0 {
		return errors.New(strings.Join(failures, "\n"))
	}
	return nil
}

// prepare gives the runner its folder and its brokers.
func prepare(ctx context.Context, o options, dir string, runner *workload.Runner) (err error) {
	if runner.Dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	for _, name := range split(o.brokers) {
		var launcher server.Launcher
		switch name {
		case report.Warren:
			launcher, err = warren(ctx, o, runner.Dir)
		case report.RabbitMQ:
			launcher, err = server.InstallRabbitMQ(ctx)
		case report.NATS:
			launcher, err = server.FindNATS()
		case report.Limit:
			runner.Limits = true
			continue
		default:
			err = fmt.Errorf("-brokers takes warren, rabbitmq, nats and limit, not %q", name)
		}
		if err != nil {
			return err
		}
		runner.Brokers = append(runner.Brokers, launcher)
	}
	return process.RaiseFileLimit()
}

func warren(ctx context.Context, o options, dir string) (_ server.Launcher, err error) {
	if o.binary == "" {
		o.binary, err = server.BuildWarren(ctx, dir)
	}
	if err == nil && o.ProfileDir != "" {
		err = os.MkdirAll(o.ProfileDir, 0o755)
	}
	if err != nil {
		return nil, err
	}
	return server.NewWarren(ctx, o.binary, strings.Fields(o.brokerArgs))
}

func saveChart(path string, results *report.Results) error {
	if path == "" {
		return nil
	}
	chart, err := results.Chart(workload.HeadlineSection)
	if err != nil {
		return err
	}
	return os.WriteFile(path, chart, 0o644)
}
