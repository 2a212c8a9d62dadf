// Command warren-broker runs Warren's message broker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/warrenmq/warren/broker"
)

// collectorPercent of the memory limit is where the garbage collector starts to work harder.
const collectorPercent = 85

func main() {
	options, err := parseFlags(os.Args[1:], os.Stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case err != nil:
		os.Exit(2)
	case options.version:
		fmt.Println("warren-broker", broker.Version)
		return
	}
	slog.SetDefault(options.logger(os.Stderr))
	if options.command != nil {
		err = options.command(options.DataDir, os.Stdout)
	} else {
		err = serve(options.Config)
	}
	if err != nil {
		slog.Error("the broker cannot go on", "error", err)
		os.Exit(1)
	}
}

func serve(config broker.Config) error {
	stopped, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	if config.MemoryLimit == 0 {
		config.MemoryLimit = broker.MemoryAvailable()
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(config.MemoryLimit / 100 * collectorPercent)
	}
	b, err := broker.Open(config)
	if err != nil {
		return err
	}
	slog.Info("ready", "version", broker.Version, "data", config.DataDir)
	select {
	case err := <-b.Failed():
		return err
	case <-stopped.Done():
		release()
		slog.Info("stopping")
		return b.Close()
	}
}
