package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/bench/internal/process"
)

// Warren launches warren-broker with its default flags, but for addresses and the data folder.
type Warren struct {
	speaksAMQP
	binary    string
	args      []string
	listeners []string
}

// NewWarren prepares to run the binary with more arguments.
func NewWarren(ctx context.Context, binary string, args []string) (Warren, error) {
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
	served := slices.DeleteFunc([]string{"amqp", "http", "metrics", "mqtt", "stomp", "profile"}, lacks)
	return Warren{binary: binary, args: args, listeners: served}, nil
}

// BuildWarren compiles warren-broker into dir, and returns its path.
func BuildWarren(ctx context.Context, dir string) (string, error) {
	return filepath.Join(dir, "warren-broker"), process.Build(ctx, dir, "warren-broker")
}

// Name is "warren".
func (Warren) Name() string { return "warren" }

func (Warren) booted(s *Server) error { return s.findLeader() }

func (w Warren) launch(s *Server) (err error) {
	if s.Options.Nodes > 0 {
		err = os.WriteFile(s.path(secretFile), []byte(rand.Text()), 0o600)
	}
	for node := 0; node < s.nodes() && err == nil; node++ {
		err = w.launchNode(s, node)
	}
	return err
}

func (w Warren) launchNode(s *Server, node int) error {
	command := []string{w.binary, "--data-dir", filepath.Join(s.path(dataDir), strconv.Itoa(node))}
	for _, listener := range w.listeners {
		command = append(command, "--"+listener, s.addrOn(node, listener))
	}
	if s.Options.TLS {
		command = append(command, "--amqps", s.addrOn(node, "amqps"), "--tls-cert", s.path(certFile), "--tls-key", s.path(keyFile))
	}
	if s.Options.MemoryLimit > 0 {
		command = append(command, "--memory-limit", strconv.Itoa(s.Options.MemoryLimit))
	}
	if s.Options.Nodes > 0 {
		command = append(command, s.clusterArgs(node)...)
	}
	return s.spawn(nil, append(command, w.args...)...)
}
