package server

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Warren launches warren-broker with its default flags, but for addresses and the data folder.
type Warren struct {
	Binary  string
	Args    []string // added to the command line
	Profile bool     // serves net/http/pprof on the listener "profile"
}

// BuildWarren compiles warren-broker into dir, and returns its path.
func BuildWarren(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "warren-broker")
	out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/warrenmq/warren/cmd/warren-broker").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building warren-broker: %w\n%s", err, out)
	}
	return binary, nil
}

// Name is "warren".
func (Warren) Name() string { return "warren" }

func (Warren) booted(*Server) error { return nil }

func (w Warren) launch(s *Server) error {
	args := []string{"--data-dir", s.path(dataDir)}
	listeners := []string{"amqp", "http", "metrics", "mqtt", "stomp"}
	if s.Options.TLS {
		listeners = append(listeners, "amqps")
		args = append(args, "--tls-cert", s.path(certFile), "--tls-key", s.path(keyFile))
	}
	if w.Profile {
		listeners = append(listeners, "profile")
	}
	for _, listener := range listeners {
		args = append(args, "--"+listener, s.Addr(listener))
	}
	return s.spawn(nil, w.Binary, append(args, w.Args...)...)
}
