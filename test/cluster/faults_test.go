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

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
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
	"pause":     func(b blow) { testenv.Must(b.t, b.victim.broker.Process.Signal(syscall.SIGSTOP)) },
	"kill all": func(b blow) {
		for _, h := range b.hosts {
			testenv.Must(b.t, h.broker.Process.Kill())
		}
		for _, h := range b.hosts {
			b.end(h, syscall.SIGKILL)
		}
	},
	"isolate":      blow.isolate,
	"deafen":       blow.deafen,
	"mute":         blow.mute,
	"cut one link": func(b blow) { b.cut(b.victim, b.others[0]) },
	"refuse": func(b blow) {
		for _, other := range b.others {
			b.refuse(other, b.victim)
		}
	},
	"isolate, then kill": func(b blow) {
		b.isolate()
		time.Sleep(500 * time.Millisecond)
		b.end(b.victim, syscall.SIGKILL)
	},
	"wipe": func(b blow) {
		b.end(b.victim, syscall.SIGKILL)
		testenv.Must(b.t, os.RemoveAll(b.victim.dataDir))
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
		if testenv.Must(b.t, err); len(matches) > 0 {
			paths = append(paths, matches[len(matches)-1-b.IntN(1+b.IntN(len(matches)))])
		}
	}
	path := paths[b.IntN(len(paths))]
	data, err := os.ReadFile(path)
	if testenv.Must(b.t, err); len(data) > 0 {
		used := len(bytes.TrimRight(data, "\x00"))
		at := used - 1 - b.IntN(min(used, 1<<(6+b.IntN(20))))
		testenv.Must(b.t, os.WriteFile(path, change(data, at), 0o600))
	}
}

// dawdle is one node's consumer of a queue that always has a backlog. It starts each connection at
// full speed, and so gets ahead of one that is still served by a replaced leader.
func (tr *traffic) dawdle(url, queue string) {
	tr.consumers.Go(func() {
		tr.reconnect(tr.consuming, func() []string { return []string{url} }, queue, func(ch *amqp.Channel, _ int) {
			if ch.Qos(1, 0, false) != nil {
				return
			}
			asked := tr.now()
			deliveries, _ := ch.Consume(queue, "", false, false, false, false, nil) // an error leaves it nil
			for taken := 0; deliveries != nil; taken++ {
				d, open := <-deliveries
				if !open {
					return
				}
				if tr.deliverShared(d.Body, d.Redelivered, asked); taken > 30 && tr.publishing.Err() == nil {
					time.Sleep(100 * time.Millisecond)
				}
				asked = tr.now()
				_ = d.Ack(false) // if it is lost, the message comes again
			}
		})
	})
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
	tr.publish(5, "shared", 2)
	for _, url := range tr.urls() {
		tr.dawdle(url, "shared")
	}

	tr.publishTimed(6)
	tr.consume(timed)
	tr.publish(7, logged, 2)
	tr.follow()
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

// buildFaulty builds a broker from changed source, since it has no switch for breaking a promise.
func buildFaulty(t *testing.T, file, right, wrong string) string {
	original, err := filepath.Abs(filepath.Join("../../broker/internal", file))
	testenv.Must(t, err)
	source, err := os.ReadFile(original)
	if testenv.Must(t, err); bytes.Count(source, []byte(right)) != 1 {
		t.Fatalf("%s no longer has %q", original, right)
	}
	changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
	testenv.Must(t, os.WriteFile(changed, bytes.Replace(source, []byte(right), []byte(wrong), 1), 0o600))
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(overlay, replace, 0o600))
	return build(t, "-overlay", overlay)
}

func expectSome(t *testing.T, broken []string, kind string) {
	found := slices.DeleteFunc(broken, func(fault string) bool { return !strings.HasPrefix(fault, kind) })
	if t.Log(len(found), "messages were", kind); len(found) == 0 {
		t.Error("the checker found none")
	}
}

func TestTheCheckerFailsABrokerThatConfirmsEarly(t *testing.T) {
	const guard = "Committed() CommitIndex { return e.store.Committed()"
	binary := buildFaulty(t, "engine/engine.go", guard, guard+" + 1<<30")
	expectSome(t, endure(t, binary, 8, []string{"isolate, then kill"}, 100), "lost")
}

func TestTheCheckerFailsABrokerThatDeliversWithoutItsLease(t *testing.T) {
	binary := buildFaulty(t, "cluster/lease.go", "< l.end.Load() }", "< math.MaxInt64 }")
	expectSome(t, endure(t, binary, 10, []string{"refuse"}, 100), "repeated without the mark")
}

func TestTheCheckerFailsABrokerThatShowsAStreamsUncommittedMessages(t *testing.T) {
	binary := buildFaulty(t, "queue/stream.go", "first.batch > committed", "first.batch > committed+1<<30")
	expectSome(t, endure(t, binary, 8, []string{"isolate, then kill"}, 100), "replaced")
}

func TestTheCheckerFailsABrokerThatForgetsItsIDs(t *testing.T) {
	binary := buildFaulty(t, "dedup/ids.go", "s.window.push(ID(ids), m.Expires)", "")
	expectSome(t, endure(t, binary, 12, []string{"kill"}, 100), "doubled")
}
