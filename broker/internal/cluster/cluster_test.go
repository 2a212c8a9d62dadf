package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// patience is simulated time, and so costs little.
const patience = 2 * time.Minute

var allNames = []string{"a", "b", "c", "d", "e"}

// simCluster is real nodes on simulated disks, a simulated network and a simulated clock.
type simCluster struct {
	*rand.Rand
	t        *testing.T
	net      *simNet
	ledger   *ledger
	journal  *journal
	machines map[string]*machine
	// names is the --peers that a node gets when it starts.
	names        []string
	joinOnly     bool
	recovery     Recovery
	segmentBytes int64
	closing      sync.WaitGroup
}

// machine has a disk, and at times a process.
type machine struct {
	name string
	disk *simfs.FS

	mu   sync.Mutex // guards the rest, for the disk's interceptor
	node *Node
	port *simPort
	// fuse counts the writes and syncs until the power fails, if it is above zero.
	fuse, operations int
}

// journal keeps the logs, to be shown if a test fails, and counts each message.
type journal struct {
	mu     sync.Mutex // guards the rest
	lines  []string
	counts map[string]int
}

type journalHandler struct {
	*journal
	ledger *ledger
	name   string
}

func (journalHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}
func (h journalHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h journalHandler) WithGroup(string) slog.Handler      { return h }

func (h journalHandler) Handle(_ context.Context, r slog.Record) error {
	line := fmt.Sprint(r.Time.Format("04:05.000 "), h.name, ": ", r.Message)
	r.Attrs(func(a slog.Attr) bool { line += " " + a.String(); return true })
	if strings.Contains(line, "the cluster has a leader leader="+h.name) {
		h.ledger.noteElection(h.name)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, line)
	h.counts[r.Message]++
	return nil
}

func (c *simCluster) logger(name string) *slog.Logger {
	return slog.New(journalHandler{c.journal, c.ledger, name})
}

// inCluster runs a test with machines that are not started yet.
func inCluster(t *testing.T, seed uint64, size int, test func(*simCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &simCluster{
			Rand: rand.New(rand.NewPCG(seed, 0)), t: t, ledger: &ledger{leases: map[*Lease]string{}}, journal: &journal{counts: map[string]int{}},
			net: &simNet{
				random: rand.New(rand.NewPCG(seed, 2)), ports: map[string]*simPort{}, cuts: map[[2]string]bool{}, walled: map[string]bool{},
				forgeries: map[string][2]string{},
			},
			machines: map[string]*machine{}, names: allNames[:size], segmentBytes: 4 << 10,
		}
		for _, name := range allNames {
			c.machines[name] = &machine{name: name, disk: simfs.New(c.Uint64())}
		}
		defer c.finish()
		test(c)
	})
}

func (c *simCluster) finish() {
	c.kill(allNames...)
	c.closing.Wait()
	c.net.running.Wait()
	for _, violation := range c.ledger.violations[:min(5, len(c.ledger.violations))] {
		c.t.Error(violation)
	}
	if lines := c.journal.lines; c.t.Failed() {
		c.t.Log(strings.Join(lines[max(0, len(lines)-150):], "\n"))
	}
}

func (c *simCluster) storeOptions(m *machine) store.Options {
	return store.Options{FS: m.disk, SegmentBytes: c.segmentBytes, Logger: c.logger(m.name)}
}

// start starts those of these machines that are down.
func (c *simCluster) start(names ...string) {
	for _, name := range names {
		if m := c.machines[name]; m.process() == nil {
			if err := c.startMachine(m); err != nil {
				c.t.Fatalf("starting %s: %v", name, err)
			}
		}
	}
}

func (c *simCluster) startMachine(m *machine) error {
	var peers []peer.Peer
	for _, name := range c.names {
		peers = append(peers, peer.Peer{Name: name, Address: name})
	}
	seed, port := c.Uint64(), c.net.listen(m.name)
	m.disk.Intercept(func(op simfs.Op) error { return c.intercept(m, op) })
	m.mu.Lock()
	m.port, m.fuse = port, 0
	m.mu.Unlock()
	n, err := Start(Config{
		Name: m.name, Peers: peers, JoinOnly: c.joinOnly, Recovery: c.recovery, DataDir: m.name, Store: c.storeOptions(m), Logger: c.logger(m.name),
		Listen: func(string) (peer.Network, error) { return port, nil },
		Serve: func(s *store.Store, lease *Lease) (proxy.Service, error) {
			c.ledger.locked(func() { c.ledger.leases[lease], c.ledger.formats = m.name, append(c.ledger.formats, s.Format()) })
			return c.ledger.serve(s, seed)
		},
		OnFailure: func(err error) {
			if port.ctx.Err() == nil {
				c.ledger.locked(func() { c.ledger.violate("%s failed: %v", m.name, err) })
			}
		},
	})
	if err != nil {
		port.kill()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.node = n
	return err
}

func (c *simCluster) intercept(m *machine, op simfs.Op) error {
	if op.Kind == simfs.Read || op.Kind == simfs.Open || op.Kind == simfs.List {
		return nil
	}
	m.mu.Lock()
	m.fuse--
	blown, delay := m.fuse == 0, time.Duration(1<<(m.operations%5))*time.Millisecond
	m.operations++
	m.mu.Unlock()
	switch {
	case blown:
		c.cutPower(m.name)
	case op.Name == "reach" && op.Kind != simfs.Remove || strings.HasSuffix(op.Name, ".incoming"):
		// Only these are written with no lock held, where the simulated clock can run.
		time.Sleep(delay)
	}
	return nil
}

func (m *machine) process() *Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.node
}

// end cuts a process off from the world at once, and lets it wind down unseen.
func (c *simCluster) end(names []string, how func(*simfs.FS)) {
	for _, name := range names {
		m := c.machines[name]
		m.mu.Lock()
		if n := m.node; n != nil {
			m.port.kill()
			how(m.disk)
			m.node = nil
			c.closing.Go(func() { _ = n.Close() }) // it has lost its disk
		}
		m.mu.Unlock()
	}
}

func (c *simCluster) kill(names ...string)     { c.end(names, (*simfs.FS).Kill) }
func (c *simCluster) cutPower(names ...string) { c.end(names, (*simfs.FS).CutPower) }

// stop ends processes as SIGTERM does.
func (c *simCluster) stop(names ...string) {
	for _, name := range names {
		m := c.machines[name]
		m.mu.Lock()
		n := m.node
		m.node, m.fuse = nil, 0
		m.mu.Unlock()
		if n == nil {
			continue
		}
		if err := n.Close(); err != nil {
			c.t.Fatalf("stopping %s: %v", name, err)
		}
	}
}

func (c *simCluster) status(name string) node.Cluster {
	if n := c.machines[name].process(); n != nil {
		return n.Status()
	}
	return node.Cluster{Problem: "down"}
}

func (c *simCluster) waitUntil(condition func() bool) bool {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (c *simCluster) eventually(what string, condition func() bool) {
	c.t.Helper()
	if !c.waitUntil(condition) {
		for _, name := range allNames {
			c.t.Logf("%s: %+v", name, c.status(name))
		}
		c.t.Fatalf("gave up waiting until %s", what)
	}
}

// isWhole reports whether the members are exactly the wanted ones, and all are ready voters.
func (c *simCluster) isWhole() bool {
	return !slices.ContainsFunc(c.names, func(name string) bool {
		status := c.status(name)
		return status.Problem != "" || !slices.EqualFunc(status.Members, c.names, func(m node.Member, name string) bool {
			return m.Name == name && m.Ready
		})
	})
}

func (c *simCluster) settle() {
	c.t.Helper()
	c.start(c.names...)
	c.eventually("the cluster is whole", c.isWhole)
}

func (c *simCluster) leader() string { return c.leaderAmong(allNames) }

func (c *simCluster) leaderAmong(names []string) string {
	for _, name := range names {
		if c.status(name).Leader == name {
			return name
		}
	}
	return ""
}

func (c *simCluster) others(name string) []string {
	return slices.DeleteFunc(slices.Clone(c.names), func(other string) bool { return other == name })
}

func (c *simCluster) confirmed() (count int) {
	c.ledger.locked(func() { count = c.ledger.confirmed })
	return count
}

func (c *simCluster) confirmMore(count int) {
	c.t.Helper()
	count += c.confirmed()
	c.eventually("more is confirmed", func() bool { return c.confirmed() >= count })
}

// auditAll has a new leader's store checked against every promise so far.
func (c *simCluster) auditAll() {
	c.t.Helper()
	c.settle()
	var promised store.Index
	c.ledger.locked(func() { promised = c.ledger.highest })
	c.stop(c.leader())
	c.settle()
	c.ledger.locked(func() {
		if c.ledger.audited < promised {
			c.ledger.violate("batch %d was confirmed, and is lost: the log ends at %d", promised, c.ledger.audited)
		}
	})
}

func (c *simCluster) cut(from, to string) {
	c.net.locked(func() { c.net.cuts[[2]string{from, to}] = true })
}

func (c *simCluster) isolate(name string) {
	for _, other := range allNames {
		c.cut(name, other)
		c.cut(other, name)
	}
}

func (c *simCluster) wallOff(name string) { c.net.locked(func() { c.net.walled[name] = true }) }

func (c *simCluster) heal() {
	c.net.locked(func() { clear(c.net.cuts); clear(c.net.walled); c.net.trouble = 0 })
}

// alter changes the files of a machine that is down.
func (c *simCluster) alter(name string, change func(files map[string][]byte)) {
	m := c.machines[name]
	files := m.disk.Files()
	change(files)
	m.disk = simfs.Holding(files)
}

func (c *simCluster) wipe(name string) {
	c.kill(name)
	c.alter(name, func(files map[string][]byte) { clear(files) })
}

// resize rolls a new --peers out as an operator would, with something done after each restart.
func (c *simCluster) resize(size int, meanwhile func()) {
	c.t.Helper()
	old := c.names
	c.names = allNames[:size]
	c.start(c.names...)
	for _, name := range old[:min(size, len(old))] {
		c.stop(name)
		c.start(name)
		meanwhile()
		c.eventually(name+" is back", func() bool { return c.status(name).Problem == "" })
	}
	c.settle()
	c.stop(allNames[size:]...)
}
