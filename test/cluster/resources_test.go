//go:build faults

package cluster

import (
	"bytes"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

var snapshotFlag = flag.Int("snapshot-mib", 1024, "the size of the snapshot that must pass within the memory limit")

// slowDown makes each 32 KiB wait.
func (w *wire) slowDown(delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delay = delay
}

// peakMiB is the most memory that the process has had.
func (p *process) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.running.Process.Pid))
	testenv.Must(p.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	testenv.Must(p.t, err)
	return kib >> 10
}

func TestLargeMessagesAreReplicatedWithinTheMemoryLimitAndWithoutAnElection(t *testing.T) {
	const limitMiB = 256
	nodes := newProcesses(t, build(t), 3, fmt.Sprintf("--memory-limit=%dMiB", limitMiB))
	// The first node founds the cluster and leads it. The last is reached by a wire.
	lagging := nodes[2]
	listener, err := net.Listen("tcp", lagging.peer)
	testenv.Must(t, err)
	w, behindWire := &wire{listener: listener}, freeAddress(t)
	go w.serve(behindWire)
	t.Cleanup(w.refuse)
	lagging.flags = append(lagging.flags, "--peer-listen", behindWire)

	leader := nodes.settle()
	term, large := leader.status().Term, &backlog{queue: "large", size: 16 << 20}
	check := func(after string) {
		t.Helper()
		nodes.settle()
		testenv.Eventually(t, "no node lags", func() bool {
			s := leader.status()
			return len(s.Members) == 3 && s.Members[1].Lag+s.Members[2].Lag == 0
		})
		peaks := []int{nodes[0].peakMiB(), nodes[1].peakMiB(), nodes[2].peakMiB()}
		t.Logf("after %s, the peaks are %v MiB", after, peaks)
		if elections := leader.status().Term - term; max(peaks[0], peaks[1], peaks[2]) > limitMiB || elections > 0 {
			t.Fatalf("a node has passed the limit, or there were elections: %d", elections)
		}
	}
	large.grow(leader, 8)
	large.grow(nodes[1], 8)
	check("publishing")

	w.slowDown(4 * time.Millisecond)
	large.grow(leader, 8)
	time.Sleep(5 * time.Second)
	w.slowDown(0)
	check("a slow follower")

	testenv.Must(t, lagging.running.Process.Signal(syscall.SIGSTOP))
	large.grow(leader, 8)
	time.Sleep(3 * time.Second)
	w.slowDown(4 * time.Millisecond)
	testenv.Must(t, lagging.running.Process.Signal(syscall.SIGCONT))
	large.grow(leader, 4)
	time.Sleep(5 * time.Second)
	w.slowDown(0)
	check("a follower that stood still")

	large.grow(leader, max(0, *snapshotFlag/16-int(large.sent)))
	check("a backlog")
	lagging.wipe()
	lagging.start()
	large.grow(leader, 8)
	check("a snapshot")
	large.drain(lagging)
	check("draining")
}

func TestADamagedMessageInABacklogFileHealsFromThePeers(t *testing.T) {
	binary := build(t)
	for name, test := range map[string]struct{ leads, restarts, kept bool }{
		"a leader reads it":                                {leads: true},
		"a follower finds it at a start":                   {restarts: true},
		"a follower reads it once it leads":                {},
		"a leader reads it in a kept segment":              {leads: true, kept: true},
		"a follower finds it at a start in a kept segment": {restarts: true, kept: true},
		"a follower reads a kept segment once it leads":    {kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := newProcesses(t, binary, 3)
			victim, messages := nodes.settle(), &backlog{queue: "waiting", size: 8 << 10}
			if !test.leads {
				victim = nodes.except(victim)[0]
			}
			// So few are copied once the broker is idle.
			messages.grow(victim, 300)
			files := victim.copiedBacklog
			if test.kept {
				files = victim.keptSegments
			}
			testenv.Eventually(t, "there is a backlog file", func() bool {
				if test.kept {
					messages.grow(victim, 1000)
				}
				return len(files()) > 0
			})
			path := files()[0]
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			testenv.Must(t, err)
			defer file.Close()
			info, err := file.Stat()
			testenv.Must(t, err)
			_, err = file.WriteAt([]byte("damage"), info.Size()/2)
			testenv.Must(t, err)

			if test.restarts {
				victim.stop()
				victim.start()
			} else {
				nodes.elect(victim)
				messages.peekUntilClosed(victim)
			}
			testenv.Eventually(t, "the file is named, and the node has a new copy", func() bool {
				_, since, _ := strings.Cut(victim.log(), filepath.Base(path))
				return strings.Contains(since, "installed a snapshot")
			})
			nodes.elect(victim)
			messages.drain(victim)
			victim.stop()
		})
	}
}

// peekUntilClosed takes messages and acknowledges none, until the broker ends the connection.
func (b *backlog) peekUntilClosed(p *process) {
	conn, err := amqp.Dial(p.url())
	testenv.Must(p.t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	testenv.Must(p.t, err)
	deliveries, _ := ch.Consume(b.queue, "", false, false, false, false, nil) // the end may come first
	for number := uint64(0); deliveries != nil; number++ {
		d := receiveOrEnd(p.t, "a message, or the end", deliveries)
		if d.Body == nil {
			return
		} else if !bytes.Equal(d.Body, b.body(number)) {
			p.t.Fatalf("message %d is missing or changed", number)
		}
	}
}
