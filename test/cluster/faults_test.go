//go:build faults

package cluster

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	faultsFlag = flag.Int("faults", 30, "how many faults to cause")
	nodesFlag  = flag.Int("nodes", 3, "the size of the cluster")
	seedFlag   = flag.Uint64("seed", 1, "decides the faults")
)

// blow is one fault, to one victim.
type blow struct {
	*lab
	*rand.Rand
	victim *host
	others []*host
}

var faults = map[string]func(blow){
	"kill":      func(b blow) { b.end(b.victim, syscall.SIGKILL) },
	"terminate": func(b blow) { b.end(b.victim, syscall.SIGTERM) },
	"pause":     func(b blow) { must(b.t, b.victim.broker.Process.Signal(syscall.SIGSTOP)) },
	"kill all": func(b blow) {
		for _, h := range b.hosts {
			must(b.t, h.broker.Process.Kill())
		}
		for _, h := range b.hosts {
			b.end(h, syscall.SIGKILL)
		}
	},
	"isolate":      blow.isolate,
	"deafen":       blow.deafen,
	"mute":         blow.mute,
	"cut one link": func(b blow) { b.cut(b.victim, b.others[0]) },
	"isolate, then kill": func(b blow) {
		b.isolate()
		time.Sleep(500 * time.Millisecond)
		b.end(b.victim, syscall.SIGKILL)
	},
	"wipe": func(b blow) {
		b.end(b.victim, syscall.SIGKILL)
		must(b.t, os.RemoveAll(b.victim.dataDir))
	},
	"flip a bit": func(b blow) {
		b.spoil(func(data []byte, at int) []byte {
			data[at] ^= 1 << b.IntN(8)
			return data
		})
	},
	"truncate a file": func(b blow) { b.spoil(func(data []byte, at int) []byte { return data[:at] }) },
}

func (b blow) isolate() {
	b.deafen()
	b.mute()
}

func (b blow) deafen() {
	for _, other := range b.others {
		b.cut(other, b.victim)
	}
}

func (b blow) mute() {
	for _, other := range b.others {
		b.cut(b.victim, other)
	}
}

// spoil changes a file of the victim's, at a byte that is in use and more often near its end.
func (b blow) spoil(change func(data []byte, at int) []byte) {
	b.end(b.victim, []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[b.IntN(2)])
	var paths []string
	for _, pattern := range []string{"*.log", "*.log", "*.backlog", "manifest", "member"} {
		matches, err := filepath.Glob(filepath.Join(b.victim.dataDir, pattern))
		if must(b.t, err); len(matches) > 0 {
			paths = append(paths, matches[len(matches)-1-b.IntN(1+b.IntN(len(matches)))])
		}
	}
	path := paths[b.IntN(len(paths))]
	data, err := os.ReadFile(path)
	if must(b.t, err); len(data) > 0 {
		used := len(bytes.TrimRight(data, "\x00"))
		at := used - 1 - b.IntN(min(used, 1<<(6+b.IntN(20))))
		must(b.t, os.WriteFile(path, change(data, at), 0o600))
	}
}

// endure keeps clients at work through faults, and gives the promises that were broken.
func endure(t *testing.T, binary string, count int, kinds []string, leaderPercent int) []string {
	l, random := newLab(t, binary, *nodesFlag), rand.New(rand.NewPCG(*seedFlag, 0))
	leader := l.settle()
	tr := newTraffic(t, func() []string { return l.each("amqp://admin:admin@IP:5672") })
	for publisher, queue := range []string{"left", "left", "right", "right"} {
		tr.publish(uint32(publisher), queue, 4)
	}
	tr.consume("left")
	tr.consume("right")
	// This one is read only at the end, so that its messages go through compactions and snapshots.
	tr.publish(4, "parked", 1)

	caused := map[string]int{}
	for i := range count {
		tr.confirmMore(t)
		kind, b := kinds[random.IntN(len(kinds))], blow{lab: l, Rand: random, victim: leader}
		if random.IntN(100) >= leaderPercent {
			b.victim = l.hosts[random.IntN(len(l.hosts))]
		}
		b.others = slices.DeleteFunc(slices.Clone(l.hosts), func(h *host) bool { return h == b.victim })
		t.Logf("%s fault %d: %s, %s (the leader is %s)", time.Now().Format(time.TimeOnly), i+1, kind, b.victim.name, leader.name)
		faults[kind](b)
		caused[kind]++
		time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
		leader = l.settle()
	}
	t.Log(caused)
	tr.consume("parked")
	return tr.drain(t, "http://admin:admin@"+leader.ip+":15672")
}

func TestNothingConfirmedIsLostThroughFaults(t *testing.T) {
	expectNone(t, endure(t, build(t), *faultsFlag, slices.Sorted(maps.Keys(faults)), 50))
}

// The broker has no switch for this, so the test builds one from changed source.
func TestTheCheckerFailsABrokerThatConfirmsEarly(t *testing.T) {
	const guard = "Committed() Commit { return e.store.Committed()"
	original, err := filepath.Abs("../../broker/internal/engine/engine.go")
	must(t, err)
	source, err := os.ReadFile(original)
	if must(t, err); bytes.Count(source, []byte(guard)) != 1 {
		t.Fatalf("%s no longer has %q", original, guard)
	}
	changed, overlay := filepath.Join(t.TempDir(), "engine.go"), filepath.Join(t.TempDir(), "overlay.json")
	must(t, os.WriteFile(changed, bytes.Replace(source, []byte(guard), []byte(guard+" + 1<<30"), 1), 0o600))
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	must(t, err)
	must(t, os.WriteFile(overlay, replace, 0o600))

	broken := endure(t, build(t, "-overlay", overlay), 8, []string{"isolate, then kill"}, 100)
	lost := slices.DeleteFunc(broken, func(fault string) bool { return !strings.HasPrefix(fault, "lost") })
	if t.Log(len(lost), "confirmed messages were lost"); len(lost) == 0 {
		t.Error("the checker found no loss")
	}
}
