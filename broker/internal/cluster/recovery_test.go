package cluster

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// orderRecovery restarts these nodes with a new recovery, as any other will be when it next starts.
func (c *simCluster) orderRecovery(survivor string, nodes ...string) {
	c.stop(nodes...)
	c.recovery = Recovery{survivor, c.recovery.Number + 1}
	c.start(nodes...)
}

// forgiveLoss withdraws the promises that a survivor's log does not reach.
func (c *simCluster) forgiveLoss(survivor string) {
	end := store.Index(c.status(survivor).Log.Index)
	c.ledger.locked(func() {
		c.ledger.highest, c.ledger.audited = min(c.ledger.highest, end), 0
		for i, m := range c.ledger.messages {
			if m.stored > end {
				c.ledger.messages[i].stored = 0
			}
			if m.removed > end {
				c.ledger.messages[i].removed = 0
			}
		}
	})
}

func (c *simCluster) says(name, words string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s says %q", name, words), func() bool { return strings.Contains(c.status(name).Problem, words) })
}

// filesEnding gives those of a machine's files that have an ending, without it.
func (c *simCluster) filesEnding(name, ending string) map[string][]byte {
	found := map[string][]byte{}
	for file, content := range c.machines[name].disk.Files() {
		if bare, has := strings.CutSuffix(file, ending); has {
			found[bare] = content
		}
	}
	return found
}

// logOf gives the end of the log in some files, after "warren-broker recover" as the manual has it.
func logOf(t *testing.T, files map[string][]byte) store.Index {
	t.Helper()
	options := store.Options{FS: simfs.Holding(files)}
	if err := Recover("copy", options, io.Discard); err != nil {
		t.Fatal(err)
	}
	s, err := store.Open("copy", options)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	return s.Committed()
}

func TestARecoveryKeepsTheSurvivorsLogAndSetsALateReplicasAside(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		leader, ahead, behind := c.stall()
		c.wipe(leader)
		c.kill(ahead)
		c.heal()
		held := logOf(t, c.machines[ahead].disk.Files())
		c.forgiveLoss(behind)
		c.orderRecovery(behind, behind)
		c.expectNoLeader()
		c.says(behind, "once most nodes have left the old one")

		c.start(leader)
		c.confirmMore(30)
		c.auditAll()
		if kept := logOf(t, c.filesEnding(ahead, ".1.superseded")); kept != held {
			t.Errorf("the log that was set aside ends at %d, want %d", kept, held)
		}

		// The recovery stays in the flags, and acts no more.
		c.wipe(behind)
		c.settle()
		c.cutPower(c.names...)
		c.auditAll()
		if founded := c.events("recovering from this node alone; what only the others held is lost"); founded != 1 {
			t.Errorf("the cluster was recovered %d times", founded)
		}
	})
}

func TestASurvivorDoesNotGoAheadOfAReplicaThatHoldsMore(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		leader, ahead, behind := c.stall()
		c.wipe(leader)
		c.kill(ahead)
		c.heal()
		c.orderRecovery(behind, behind, leader)
		time.Sleep(recoveryGrace / 2)
		c.start(ahead)
		c.expectNoLeader()
		c.says(behind, ahead+" holds more")
		c.orderRecovery(ahead, c.names...)
		c.auditAll()
	})
}

func TestNoClusterIsRecoveredWhileTheOldOneCanGoOn(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		_, _, behind := c.stall()
		// Three of the five nodes that are listed now are no majority of the three voters.
		c.names = allNames
		c.net.locked(func() {
			for _, added := range allNames[3:] {
				delete(c.net.cuts, [2]string{behind, added})
				delete(c.net.cuts, [2]string{added, behind})
			}
		})
		c.orderRecovery(behind, behind, "d", "e")
		time.Sleep(2 * recoveryGrace)
		c.says(behind, "once most nodes have left the old one")
		c.confirmMore(30)
	})
}

func TestAnOldLeaderGetsNoHoldOnANodeThatHasLeft(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		follower := c.others(c.leader())[0]
		c.stop(follower)
		before := c.machines[follower].disk.Files()
		c.orderRecovery(follower, follower)
		time.Sleep(2 * recoveryGrace)
		c.confirmMore(30)
		if after := c.machines[follower].disk.Files(); !slices.Equal(after["member"], before["member"]) || logOf(t, after) != logOf(t, before) {
			t.Errorf("its files have become %v", slices.Sorted(maps.Keys(after)))
		}
	})
}

func TestASurvivorThatIsSetBackToBeforeItsRecoveryDoesNotRecoverAgain(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		survivor := c.leader()
		c.kill(c.names...)
		old := c.machines[survivor].disk.Files()
		for _, name := range c.others(survivor) {
			c.wipe(name)
		}
		c.orderRecovery(survivor, c.names...)
		for round := 1; round <= 2; round++ {
			c.settle()
			c.confirmMore(30)
			c.stop(survivor)
			c.alter(survivor, func(files map[string][]byte) {
				maps.DeleteFunc(files, func(name string, _ []byte) bool { return !strings.HasSuffix(name, ".superseded") })
				maps.Copy(files, old)
			})
			c.auditAll()
			if kept := logOf(t, c.filesEnding(survivor, fmt.Sprintf(".%d.superseded", round))); kept != logOf(t, old) {
				t.Errorf("the log of round %d ends at %d", round, kept)
			}
		}
	})
}

func TestARecoveredClusterConfirmsNothingOnOneCopy(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		survivor := c.leader()
		c.kill(c.names...)
		c.orderRecovery(survivor, c.names...)
		for c.events("recovering from this node alone; what only the others held is lost") == 0 {
			time.Sleep(time.Millisecond)
		}
		c.kill(c.others(survivor)...)
		before := c.confirmed()
		if time.Sleep(time.Minute); c.confirmed() != before {
			t.Error("the survivor serves alone")
		}
		c.auditAll()
	})
}

func TestARecoveryLosesNothingThroughAnyMixOfFaults(t *testing.T) {
	for seed := *seedFlag; seed < *seedFlag+*seedsFlag; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inCluster(t, seed, []int{3, 3, 5}[seed%3], func(c *simCluster) {
				c.settle()
				c.confirmMore(80)
				survivor := c.leader()
				others := c.others(survivor)
				c.kill(others...)
				c.eventually("it leads no more", func() bool { return c.leader() == "" })
				c.stop(survivor)
				held := logOf(t, c.machines[others[0]].disk.Files())
				for _, name := range others[1:] {
					c.wipe(name)
				}
				c.orderRecovery(survivor, c.names...)
				for range 6 {
					c.lightFuse(survivor, 1+c.IntN(20))
					c.lightFuse(others[0], 1+c.IntN(40))
					time.Sleep(time.Second)
					c.storm(c.IntN(2))
				}
				c.auditAll()
				if kept := logOf(t, c.filesEnding(others[0], ".1.superseded")); kept != held {
					t.Errorf("the log that was set aside ends at %d, want %d", kept, held)
				}
			})
		})
	}
}

func TestAPowerCutAtAnyStepOfLeavingAClusterLeavesNoMessageUnflagged(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// A member's folder, with a message that its log does not know to have been sent.
	disk := simfs.New(1)
	s, err := store.Open("data", store.Options{FS: disk})
	must(err)
	tx := s.Begin()
	tx.TakeOver()
	tx.Publish(&message.Message{Body: []byte("sent")}, []store.Placement{{SubQueue: tx.CreateQueue([]byte("queue")).SubQueue(0)}})
	tx.End()
	must(s.Close())
	must(withVolume("data", store.Options{FS: disk}, func(v *store.Volume, _ state) error {
		return v.WriteMember(state{Data: "member", ID: 1, Members: members{{ID: 1}, {ID: 2}}}.encode())
	}))

	for step, finished := 1, false; !finished; step++ {
		options, left := store.Options{FS: simfs.Holding(disk.Files())}, step
		fs := options.FS.(*simfs.FS)
		fs.Intercept(func(simfs.Op) error {
			if left--; left == 0 {
				fs.CutPower()
			}
			return nil
		})
		finished = Recover("data", options, io.Discard) == nil && left > 0
		fs.Intercept(nil)
		err := PrepareAlone("data", options)
		if err != nil && strings.Contains(err.Error(), "belongs to a cluster") {
			continue
		}
		must(err)
		s, err := store.Open("data", options)
		must(err)
		queue := s.Queues()[0].SubQueue(0)
		held, err := queue.Read(0, 1<<10, nil)
		if must(err); held[0].Seq >= queue.State().Delivered {
			t.Errorf("after a cut at step %d the message is not flagged", step)
		}
		must(s.Close())
	}
}

func FuzzParseRecovery(f *testing.F) {
	for _, seed := range []string{"", "a:1", "a:b:2", ":1", "a:", "a:0", "a:-1", "7", "a:99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRecovery(text)
		if err != nil || text == "" {
			return
		}
		if again, _ := ParseRecovery(fmt.Sprintf("%s:%d", r.Survivor, r.Number)); again != r || r.Survivor == "" || r.Number == 0 {
			t.Errorf("%q gives %+v", text, r)
		}
	})
}
