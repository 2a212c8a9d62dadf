package cluster

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

func (c *simCluster) events(message string) int {
	c.journal.mu.Lock()
	defer c.journal.mu.Unlock()
	return c.journal.counts[message]
}

func (c *simCluster) expectNoLeader() {
	c.t.Helper()
	if c.waitUntil(func() bool { return c.leader() != "" }) {
		c.t.Fatalf("%s leads", c.leader())
	}
}

// stall isolates a leader's second follower, and lets the other two go ahead.
func (c *simCluster) stall() (leader, ahead, behind string) {
	c.settle()
	leader = c.leader()
	ahead, behind = c.others(leader)[0], c.others(leader)[1]
	c.isolate(behind)
	c.confirmMore(30)
	return leader, ahead, behind
}

// cutLastBatch leaves so many bytes of the last batch that has a sync to itself.
func cutLastBatch(files map[string][]byte, leave int) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		if at := bytes.LastIndex(files[name], []byte("\xb7W\x01B")); at >= 0 && strings.HasSuffix(name, ".log") {
			files[name] = files[name][:at+leave]
			return
		}
	}
}

func TestANodeThatMayHaveForgottenDoesNotElectOneThatIsBehind(t *testing.T) {
	for name, forget := range map[string]func(files map[string][]byte){
		"wiped":                   func(files map[string][]byte) { clear(files) },
		"without its state":       func(files map[string][]byte) { delete(files, "member") },
		"cut between two batches": func(files map[string][]byte) { cutLastBatch(files, 0) },
		"torn, with nothing to show that the batch was synced": func(files map[string][]byte) {
			cutLastBatch(files, 10)
			delete(files, "reach")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, 3, func(c *simCluster) {
				leader, ahead, _ := c.stall()
				c.kill(leader)
				time.Sleep(100 * time.Millisecond)
				c.kill(ahead)
				c.alter(ahead, forget)
				c.heal()
				c.start(ahead)
				c.expectNoLeader()
				c.auditAll()
			})
		})
	}
}

func TestNodesThatAllCutATornWriteElectTheBestLog(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.stall()
		c.kill(c.names...)
		for _, name := range c.names {
			c.alter(name, func(files map[string][]byte) {
				logs := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !strings.HasSuffix(name, ".log") })
				files[logs[len(logs)-1]] = append(files[logs[len(logs)-1]], "half a batch"...)
			})
		}
		c.heal()
		c.auditAll()
		if cuts := c.events("cut an unfinished write from the end of the log"); cuts != 3 {
			c.t.Errorf("%d nodes cut a write", cuts)
		}
	})
}

func TestNothingIsConfirmedBeforeAFollowerHasSyncedIt(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		// With no commit for long, a compactor would wait for the disk too, and that stops the simulated clock.
		c.confirmMore(1)
		var hung atomic.Int32
		release := make(chan struct{})
		defer close(release)
		for _, name := range c.others(c.leader()) {
			c.machines[name].disk.Intercept(func(op simfs.Op) error {
				if op.Kind == simfs.Sync && strings.HasSuffix(op.Name, ".log") {
					hung.Add(1)
					<-release
				}
				return nil
			})
		}
		var synced int
		c.ledger.locked(func() { synced = len(c.ledger.messages) })
		c.eventually("both followers hang in a sync", func() bool { return hung.Load() == 2 })
		time.Sleep(100 * time.Millisecond)
		if confirmed := c.confirmed(); confirmed > synced {
			c.t.Errorf("%d were confirmed, and at most %d synced", confirmed, synced)
		}
	})
}

func TestTwoOfThreeGoOnAfterAllWereKilled(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		_, ahead, behind := c.stall()
		c.kill(c.names...)
		c.heal()
		c.start(ahead, behind)
		c.confirmMore(10)
		c.auditAll()
	})
}

func TestANodeThatWasSetBackToAnOldCopyRejoinsAsNew(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		follower := c.others(c.leader())[0]
		c.stop(follower)
		old := c.machines[follower].disk.Files()
		c.settle()
		c.confirmMore(30)
		c.stop(follower)
		c.alter(follower, func(files map[string][]byte) { clear(files); maps.Copy(files, old) })
		c.auditAll()
		if c.events("this node's copy cannot be used, so it waits to rejoin as a new member") != 1 {
			c.t.Error("the node went on as if it remembered")
		}
	})
}

func TestDamagedNodesDoNotStartAfresh(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		c.stop(c.names...)
		c.wipe("a")
		c.wipe("b")
		c.alter("c", func(files map[string][]byte) { files["manifest"][40] ^= 1 })
		c.start(c.names...)
		c.expectNoLeader()
		if _, kept := c.machines["c"].disk.Files()["manifest"]; !kept {
			c.t.Error("the last copy was erased")
		}
	})
}

func TestAClusterFormsOnlyWhenEveryNodeSaysThatItIsEmpty(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.start("a", "b")
		c.expectNoLeader()
		if problem := c.status("a").Problem; !strings.HasSuffix(problem, "no answer from c") {
			c.t.Errorf("the problem is %q", problem)
		}
		c.start("c")
		c.confirmMore(1)
		// The first confirm already has its copies.
		c.wipe(c.leader())
		c.auditAll()
	})
}

func TestAnEmptyNodeThatIsToStayAloneGetsTheDataOfThoseThatLeave(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		c.confirmMore(10)
		c.stop(c.names...)
		c.wipe("a")
		c.names, c.joinOnly = []string{"a"}, true
		c.start("a")
		c.expectNoLeader()
		c.start("b", "c")
		if !c.waitUntil(func() bool { return c.leader() == "a" && len(c.status("a").Members) == 1 }) {
			c.t.Fatalf("a is not the only member: %+v", c.status("a"))
		}
		c.stop("b", "c")
		c.auditAll()
	})
}

func TestEmptyNodesThatAreToStayFoundNothingBesideTheSurvivors(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		c.settle()
		c.stop(c.names...)
		c.names, c.joinOnly = allNames[:3], true
		for _, name := range c.names {
			c.wipe(name)
		}
		c.start(allNames...)
		c.expectNoLeader()
	})
}

func TestANodeThatIsFarBehindCatchesUpFromASnapshotUnderTraffic(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		leader, ahead, _ := c.stall()
		c.confirmMore(400)
		before := c.events("installed a snapshot")
		c.heal()
		c.settle()
		if installed := c.events("installed a snapshot") - before; installed != 1 {
			c.t.Errorf("it took %d snapshots", installed)
		}
		// In the end only what was copied from that node is left.
		for _, name := range []string{leader, ahead} {
			c.wipe(name)
			c.settle()
		}
		c.auditAll()
	})
}

func TestALeaderThatIsCutOffConfirmsNothingAndStopsServing(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		leader := c.leader()
		for _, name := range c.names {
			c.isolate(name)
		}
		time.Sleep(50 * time.Millisecond)
		confirmed := c.confirmed()
		time.Sleep(electionTicks * tickInterval)
		if c.status(leader).Problem == "" {
			c.t.Error("it is ready, though another could be elected by now")
		}
		time.Sleep(quorumLossTimeout - electionTicks*tickInterval + tickInterval)
		var published int
		c.ledger.locked(func() { published = len(c.ledger.messages) })
		time.Sleep(time.Minute)
		c.ledger.locked(func() {
			if c.ledger.confirmed != confirmed || len(c.ledger.messages) != published {
				c.t.Error("it went on serving")
			}
		})
		c.heal()
		c.auditAll()
	})
}

func TestALeaderHandsOverWithoutAnElectionTimeout(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		began := time.Now()
		c.stop(c.leader())
		c.eventually("another leads", func() bool { return c.leader() != "" })
		if took := time.Since(began); took >= electionTicks/fastTicks*tickInterval-heartbeatTicks*tickInterval {
			c.t.Errorf("it took %v of simulated time", took)
		}
		c.auditAll()
	})
}

func TestALeaderHandsOverToAnotherIfItsFirstChoiceHasJustStopped(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		for range 5 { // the choice falls on the first of those that have the whole log
			c.settle()
			leader, began := c.leader(), time.Now()
			c.stop(c.others(leader)[0], leader)
			if took := time.Since(began); took >= electionTicks*tickInterval {
				c.t.Fatalf("it took %v of simulated time", took)
			}
		}
	})
}

func TestTheMembershipFollowsThePeersOfAllNodes(t *testing.T) {
	inCluster(t, 1, 1, func(c *simCluster) {
		c.settle()
		for _, size := range []int{3, 5, 3, 1, 3} {
			c.confirmMore(50)
			c.resize(size, func() {})
			c.auditAll()
		}
	})
}

func TestNoMemberIsRemovedWhileTheRemainingNodesDisagree(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		c.settle()
		c.names = allNames[:3]
		// The last no longer finds itself in its own list.
		for _, name := range []string{"a", "b", "e"} {
			c.stop(name)
			c.start(name)
		}
		c.names = allNames
		time.Sleep(time.Minute)
		c.eventually("all five are still members", c.isWhole)
	})
}

func TestAClientOfAnyNodeWaitsForTheLeaderAndIsTurnedAwayWithoutOne(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		visit := func(name string) (string, error) {
			client, accepted := net.Pipe()
			routed := make(chan error, 1)
			go func() {
				err := c.machines[name].process().Route("amqp", accepted)
				if routed <- err; err != nil {
					accepted.Close()
				}
			}()
			greeting, _ := io.ReadAll(client)
			return string(greeting), <-routed
		}
		c.settle()
		survivors := c.others(c.leader())
		c.kill(c.leader())
		for _, name := range survivors {
			if greeting, err := visit(name); err != nil || !strings.HasPrefix(greeting, "amqp ") {
				c.t.Errorf("a client of %s got %q, %v", name, greeting, err)
			}
		}
		last := slices.DeleteFunc(survivors, func(name string) bool { return name == c.leader() })[0]
		c.kill(c.leader())
		if _, err := visit(last); !errors.Is(err, proxy.ErrNoLeader) {
			c.t.Errorf("without a majority a client got %v", err)
		}
	})
}

func TestTheLedgerNoticesAClusterThatHasGoneBackInTime(t *testing.T) {
	inCluster(t, 1, 1, func(c *simCluster) {
		c.settle()
		c.stop("a")
		old := c.machines["a"].disk.Files()
		c.settle()
		c.confirmMore(10)
		c.stop("a")
		c.alter("a", func(files map[string][]byte) { clear(files); maps.Copy(files, old) })
		c.auditAll()
		c.stop("a")
		if !strings.Contains(strings.Join(c.ledger.violations, "\n"), "is lost") {
			c.t.Errorf("the ledger says %q", c.ledger.violations)
		}
		c.ledger.violations = nil
	})
}

func TestAFollowerThatIsSlowToAnswerIsNotSentTheSameEntriesAgainAndAgain(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		c.segmentBytes = 1 << 20 // so that no snapshot is due
		c.settle()
		slow := c.others(c.leader())[0]
		c.stop(slow)
		leader := c.leader()
		c.stop(leader)
		// It answers heartbeats, and none of the appends by which a new leader looks for the end of its log.
		var appends, withEntries atomic.Int32
		c.net.locked(func() {
			c.net.loses = func(to string, m *raftpb.Message) bool {
				lost := to == slow && m.GetType() == raftpb.MsgApp
				if lost && appends.Add(1) > 0 && len(m.Entries) > 0 {
					withEntries.Add(1)
				}
				return lost
			}
		})
		c.start(leader, slow)
		time.Sleep(2 * time.Second)
		if appends.Load() < 10 || withEntries.Load() > 0 {
			c.t.Errorf("%d of %d probes had entries", withEntries.Load(), appends.Load())
		}
	})
}

func TestALeaderThatCannotReadItsLogForAFollowerGivesWay(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.segmentBytes = 1 << 20 // so that no snapshot is due
		c.settle()
		leader := c.leader()
		behind := c.others(leader)[0]
		c.isolate(behind)
		c.confirmMore(5)
		c.machines[leader].disk.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Read {
				return syscall.EIO
			}
			return nil
		})
		c.heal()
		c.eventually("the leader has failed", func() (failed bool) {
			c.ledger.locked(func() { failed = len(c.ledger.violations) > 0 })
			return failed
		})
		if c.confirmed() >= 60 {
			c.t.Error("it went on until its service had to read")
		}
		c.ledger.locked(func() { c.ledger.violations = nil })
		c.eventually("the follower has caught up", func() bool { return c.status(behind).Problem == "" && c.status(behind).Leader != leader })
	})
}

func TestALeaderGoesOnConfirmingWhileItReadsItsLogForAFollower(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.segmentBytes = 1 << 20 // so that no snapshot is due
		c.settle()
		leader := c.leader()
		ahead, behind := c.others(leader)[0], c.others(leader)[1]
		c.isolate(behind)
		c.confirmMore(5) // so few that the service does not read
		m, slowRead := c.machines[leader], make(chan struct{})
		var reading atomic.Bool
		m.disk.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Read {
				reading.Store(true)
				<-slowRead
			}
			return c.intercept(m, op)
		})
		func() {
			defer close(slowRead)
			c.heal()
			c.eventually("the leader reads", reading.Load)
			c.confirmMore(10)
			if now := c.status(ahead).Leader; now != leader {
				c.t.Errorf("%s leads in the place of %s", now, leader)
			}
		}()
		c.settle()
		c.auditAll()
	})
}
