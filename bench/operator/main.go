// Command operator benchmarks the operator's scale and its reaction times, with real operator, broker
// and API server processes. It prints a Markdown table. docs/reference/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/internal/report"
)

func main() {
	log.SetFlags(log.Ltime)
	reactions := flag.Bool("reactions", true, "measure the reaction times")
	bulk := flag.Int("bulk", 1000, "how many objects are created at once")
	large := flag.Int("large", 100_000, "how many objects the operator is restarted with, or 0 to skip that")
	runs := flag.Int("runs", 5, "runs of the creation and of the restart, of which the median counts")
	file := flag.String("results", "", "merge the results into this JSON `file`, and report all that it holds")
	flag.Parse()
	results, err := report.Load(*file)
	if err := cmp.Or(err, results.UseThisMachine()); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	r := &rig{ctx: ctx, runs: *runs}
	r.start()
	if *reactions {
		r.measureReactions()
	}
	r.measureBulk(*bulk)
	r.measureLarge(*large)
	results.Merge(r.rows)
	fmt.Print(results.Markdown())
	if err := errors.Join(results.Save(*file), r.close()); err != nil {
		log.Fatal(err)
	}
}

// timed gives the seconds that some work takes.
func timed(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}
