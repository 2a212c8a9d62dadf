package cluster

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"

	"github.com/warrenmq/warren/internal/testenv"
)

const anyPort = "127.0.0.1:0"

// brokers is a cluster in this process, whose nodes are named by their numbers.
type brokers struct {
	t       *testing.T
	configs []broker.Config

	mu      sync.Mutex // guards running, which clients read
	running map[int]*broker.Broker
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

var (
	firstPort  = rand.Int32N(12000)
	portsTried atomic.Int32
)

// freeAddress stays below the ports that the system hands out, so that it is still free at a restart.
// It gives none twice, since the first may not be in use yet.
func freeAddress(t *testing.T) string {
	for range 100 {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20000+(firstPort+portsTried.Add(1))%12000)); err == nil {
			defer l.Close()
			return l.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// newBrokers starts none.
func newBrokers(t *testing.T, size int) *brokers {
	c := &brokers{t: t, running: map[int]*broker.Broker{}}
	var peers []string
	for i := range size {
		peers = append(peers, fmt.Sprint(i, "=", freeAddress(t)))
	}
	for i := range size {
		logger := slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", i)
		// Each node's file was saved by another editor.
		secret := []string{"a secret of these nodes", "a secret of these nodes\n", "\ufeffa secret of these nodes\r\n"}[i%3]
		c.configs = append(c.configs, broker.Config{
			DataDir: t.TempDir(), AMQP: anyPort, HTTP: anyPort, Metrics: anyPort, Logger: logger,
			Node: fmt.Sprint(i), Peers: strings.Join(peers, ","), PeerSecret: writeFile(t, secret),
		})
	}
	t.Cleanup(c.stopAll)
	return c
}

func (c *brokers) start(nodes ...int) {
	for _, i := range nodes {
		b, err := broker.Open(c.configs[i])
		testenv.Must(c.t, err)
		c.mu.Lock()
		c.running[i] = b
		c.mu.Unlock()
	}
}

func (c *brokers) stop(nodes ...int) {
	for _, i := range nodes {
		c.mu.Lock()
		b := c.running[i]
		delete(c.running, i)
		c.mu.Unlock()
		if b != nil {
			testenv.Must(c.t, b.Close())
		}
	}
}

// stopAll stops the nodes at the same moment.
func (c *brokers) stopAll() {
	var stopping sync.WaitGroup
	for i := range c.configs {
		stopping.Go(func() { c.stop(i) })
	}
	stopping.Wait()
}

func (c *brokers) addresses(prefix, listener string) (all []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.running {
		all = append(all, prefix+b.Addr(listener))
	}
	return all
}

// settle waits until the running nodes are the whole cluster, and gives its leader.
func (c *brokers) settle() (leader int) {
	c.t.Helper()
	testenv.Eventually(c.t, "the cluster is whole", func() bool {
		_, err := fmt.Sscan(leaderOfWhole(c.addresses("", "metrics")), &leader)
		return err == nil
	})
	return leader
}

func (c *brokers) api(node int) string { return "http://guest:guest@" + c.running[node].Addr("http") }

func (c *brokers) status(node int) (s status) {
	fetch("http://"+c.running[node].Addr("metrics")+"/cluster", &s)
	return s
}

func (c *brokers) dial(node int) *amqp.Connection {
	conn, err := amqp.Dial("amqp://guest:guest@" + c.running[node].Addr("amqp"))
	testenv.Must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() }) // the broker may have
	return conn
}

func (c *brokers) traffic() *traffic {
	return newTraffic(c.t, func() []string {
		if urls := c.addresses("amqp://guest:guest@", "amqp"); len(urls) > 0 {
			return urls
		}
		return []string{"no node is running"}
	})
}

// alone is a node's configuration without its cluster.
func (c *brokers) alone(node int) broker.Config {
	config := c.configs[node]
	config.Peers, config.PeerSecret = "", ""
	return config
}
