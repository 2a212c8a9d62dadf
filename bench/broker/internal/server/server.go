// Package server runs the programs under test, each as a process on loopback with a data folder of
// its own, and reports what they use.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/internal/process"
	"github.com/warrenmq/warren/internal/testenv"
)

// The account that both brokers give a new data folder.
const (
	User     = "guest"
	Password = "guest"
)

const startTimeout = 2 * time.Minute

// listeners are all that a node of any broker may have.
var listeners = []string{"amqp", "amqps", "http", "metrics", "mqtt", "stomp", "profile", "peer", "epmd"}

// Launcher knows how to run one kind of broker.
type Launcher interface {
	// Name is the broker's name in flags and results.
	Name() string
	// launch starts the processes that a server needs; the nodes are the last.
	launch(s *Server) error
	// ping returns nil once the broker takes a client.
	ping(s *Server) error
	// greeting reads what the broker sends on a new socket before any handshake.
	greeting(socket net.Conn) error
	// booted returns nil once a broker that takes connections has nothing more to start.
	booted(s *Server) error
}

// speaksAMQP is a part of the launchers of both AMQP brokers.
type speaksAMQP struct{}

func (speaksAMQP) ping(s *Server) error {
	conn, err := s.Connect()
	if err != nil {
		return err
	}
	return conn.Close()
}

func (speaksAMQP) greeting(net.Conn) error { return nil }

// Options are the departures from a broker's defaults.
type Options struct {
	TLS bool // adds the listener "amqps"
	// Protocol is "mqtt" or "stomp", for which RabbitMQ needs a plugin.
	Protocol string
	// Plugins names further ones for RabbitMQ, each after a comma.
	Plugins string
	// Nodes makes a cluster, whose clients go to the leader or else ViaFollower.
	Nodes       int
	ViaFollower bool
	// MemoryLimit is Warren's --memory-limit in bytes, unless it is zero.
	MemoryLimit int
}

// Server is a running broker. Its methods are for one goroutine, but for Addr and the dialling ones.
type Server struct {
	Options Options
	// StartTime is how long the latest start took, to the first open AMQP connection.
	StartTime time.Duration

	ctx       context.Context
	launcher  Launcher
	dir       string
	addresses []string // by node and then listener, kept across restarts
	trust     *tls.Config
	processes []*process.Process
	node      int // the one that clients go to
	leader    int // of a cluster
}

// Start runs a new, empty broker with its files under parent, and waits until it takes a connection.
func Start(ctx context.Context, l Launcher, parent string, options Options) (*Server, error) {
	dir, err := os.MkdirTemp(parent, l.Name())
	if err != nil {
		return nil, err
	}
	s := &Server{Options: options, ctx: ctx, launcher: l, dir: dir}
	s.addresses, err = process.FreeAddresses(s.nodes() * len(listeners))
	if err == nil && options.TLS {
		certificate := testenv.NewCertificate("benchmark")
		s.trust, err = certificate.ClientConfig(), certificate.Write(s.path(certFile), s.path(keyFile))
		s.trust.ServerName = "127.0.0.1"
	}
	if err == nil {
		err = s.start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", l.Name(), err), s.Close())
	}
	return s, nil
}

func (s *Server) start() error {
	if err := os.WriteFile(s.path(logFile), nil, 0o600); err != nil {
		return err
	}
	began := time.Now()
	if err := s.launcher.launch(s); err != nil {
		return err
	}
	if err := s.poll(began, func() error { return s.launcher.ping(s) }); err != nil {
		return err
	}
	s.StartTime = time.Since(began)
	return s.poll(began, func() error { return s.launcher.booted(s) })
}

// poll repeats a check until it passes, at intervals of about a hundredth of the time so far.
// The time to start is one of the figures, so a coarser back-off would spoil it.
func (s *Server) poll(began time.Time, check func() error) error {
	for err := check(); err != nil; err = check() {
		if time.Since(began) > startTimeout {
			return fmt.Errorf("not ready within %v: %w", startTimeout, err)
		}
		select {
		case <-s.broker().Exited:
			return fmt.Errorf("it exited, saying:\n%s", s.Log())
		case <-time.After(time.Millisecond + time.Since(began)/100):
		}
	}
	return nil
}

// spawn starts a program that logs to the server's folder and ends with the server's context.
func (s *Server) spawn(env []string, command ...string) error {
	log, err := os.OpenFile(s.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(s.ctx, command[0], command[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), s.dir, log, log
	p, err := process.Start(cmd)
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return err
}

// Restart ends the broker with the signal, and starts it on the same data and addresses.
func (s *Server) Restart(signal syscall.Signal) error {
	s.stop(signal)
	return s.start()
}

func (s *Server) stop(signal syscall.Signal) {
	for len(s.processes) > 0 {
		s.broker().Stop(signal)
		s.processes = s.processes[:len(s.processes)-1]
	}
}

// Close kills the broker and removes its files.
func (s *Server) Close() error {
	s.stop(syscall.SIGKILL)
	return os.RemoveAll(s.dir)
}

// Addr gives a listener's HOST:PORT, by the name of Warren's flag for it.
func (s *Server) Addr(listener string) string { return s.addrOn(s.node, listener) }

func (s *Server) addrOn(node int, listener string) string {
	return s.addresses[node*len(listeners)+slices.Index(listeners, listener)]
}

func (s *Server) nodes() int { return max(s.Options.Nodes, 1) }

// Dial opens a socket to the listener that Options add, or else to that of AMQP.
func (s *Server) Dial() (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(s.ctx, "tcp", s.Addr(s.listener()))
	if err != nil {
		return nil, err
	}
	if err := s.launcher.greeting(socket); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	if s.Options.TLS {
		return tls.Client(socket, s.trust), nil
	}
	return socket, nil
}

func (s *Server) listener() string {
	if s.Options.TLS {
		return "amqps"
	}
	return cmp.Or(s.Options.Protocol, "amqp")
}

// Connect logs in to the vhost "/" over plain AMQP 0-9-1.
func (s *Server) Connect() (*raw.AMQP091, error) {
	socket, err := new(net.Dialer).DialContext(s.ctx, "tcp", s.Addr("amqp"))
	if err != nil {
		return nil, err
	}
	return raw.OpenAMQP091(socket, User, Password, "/")
}

// Log gives the end of what the broker has printed.
func (s *Server) Log() string {
	log := s.wholeLog()
	return log[max(len(log)-2000, 0):]
}

func (s *Server) wholeLog() string {
	log, err := os.ReadFile(s.path(logFile))
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (s *Server) broker() *process.Process { return s.processes[len(s.processes)-1] }

// The names in a server's folder.
const (
	dataDir    = "data"
	logFile    = "log"
	certFile   = "cert.pem"
	keyFile    = "key.pem"
	secretFile = "peer-secret"
)

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// Usage reads the broker's use of CPU and memory. That of a cluster is the sum over its nodes, but for
// the peak, which is the highest.
func (s *Server) Usage() (sum process.Usage, err error) {
	if len(s.processes) < s.nodes() {
		return sum, errors.New("the broker is not running")
	}
	for _, p := range s.processes[len(s.processes)-s.nodes():] {
		usage, readErr := process.UsageOf(p.PID)
		sum = process.Usage{CPU: sum.CPU + usage.CPU, RSS: sum.RSS + usage.RSS, PeakRSS: max(sum.PeakRSS, usage.PeakRSS)}
		err = errors.Join(err, readErr)
	}
	return sum, err
}
