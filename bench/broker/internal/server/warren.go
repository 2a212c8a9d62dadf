package server

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/bench/internal/process"
)

// Warren launches warren-broker with its default flags, but for addresses and the data folder.
type Warren struct {
	binary    string
	args      []string
	listeners []string
}

// NewWarren prepares to run the binary with more arguments and, for profiles, the listener "profile".
func NewWarren(ctx context.Context, binary string, args []string, profile bool) (Warren, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return Warren{}, err
	}
	help, err := exec.CommandContext(ctx, binary, "--help").CombinedOutput()
	if err != nil {
		return Warren{}, fmt.Errorf("running %s: %w", binary, err)
	}
	// Any build can be measured, and builds differ in the protocols that they serve.
	lacks := func(flag string) bool { return !bytes.Contains(help, []byte("-"+flag+" ")) }
	listeners := slices.DeleteFunc([]string{"amqp", "http", "metrics", "mqtt", "stomp"}, lacks)
	if profile {
		if lacks("profile") {
			return Warren{}, fmt.Errorf("%s has no --profile, so it cannot be profiled", binary)
		}
		listeners = append(listeners, "profile")
	}
	return Warren{binary, args, listeners}, nil
}

// BuildWarren compiles warren-broker into dir, and returns its path.
func BuildWarren(ctx context.Context, dir string) (string, error) {
	return filepath.Join(dir, "warren-broker"), process.Build(ctx, dir, "warren-broker")
}

// Name is "warren".
func (Warren) Name() string { return "warren" }

func (Warren) booted(s *Server) error {
	if s.members == nil {
		return nil
	}
	return s.findLeader()
}

func (w Warren) launch(s *Server) error {
	if s.Options.Nodes > 0 {
		return w.launchCluster(s)
	}
	args := []string{"--data-dir", s.path(dataDir)}
	if s.Options.TLS {
		args = append(args, "--amqps", s.Addr("amqps"), "--tls-cert", s.path(certFile), "--tls-key", s.path(keyFile))
	}
	return s.spawn(nil, w.command(s.Options, s.addresses, args...)...)
}

// command gives one node's command line.
func (w Warren) command(options Options, addresses map[string]string, args ...string) []string {
	for _, listener := range w.listeners {
		args = append(args, "--"+listener, addresses[listener])
	}
	if options.MemoryLimit > 0 {
		args = append(args, "--memory-limit", strconv.Itoa(options.MemoryLimit))
	}
	return slices.Concat([]string{w.binary}, args, w.args)
}
