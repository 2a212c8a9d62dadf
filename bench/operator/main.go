// Command operator benchmarks the operator's scale and its reaction times, with real operator, broker
// and API server processes. It prints a Markdown table. docs/reference/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(log.Ltime)
	reactions := flag.Bool("reactions", true, "measure the reaction times")
	bulk := flag.Int("bulk", 1000, "how many objects are created at once")
	large := flag.Int("large", 10_000, "how many objects the operator is restarted with, or 0 to skip that")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	r := &rig{ctx: ctx}
	r.start()
	fmt.Printf("| Operator, on %d cores | Measured | Target | |\n| --- | --- | --- | --- |\n", runtime.NumCPU())
	if *reactions {
		r.measureReactions()
	}
	r.measureBulk(*bulk)
	r.measureLarge(*large)
	if err := r.close(); err != nil {
		log.Fatal(err)
	}
}

// timed gives the seconds that some work takes.
func timed(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// report prints a figure beside the most that it should be.
func report(what string, measured, target float64, unit string) {
	verdict := "met"
	if measured > target {
		verdict = "**missed**"
	}
	fmt.Printf("| %s | %.3g%s | %.3g%[3]s | %[5]s |\n", what, measured, unit, target, verdict)
}

// note prints a figure that has no target.
func note(what string, measured float64, unit string) {
	fmt.Printf("| %s | %.3g%s | | |\n", what, measured, unit)
}
