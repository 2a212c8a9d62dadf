package cluster

import (
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

// In every test, the ledger also checks at each election that no other node's lease holds.

func (c *simCluster) awaitLeaderOtherThan(old string) {
	c.t.Helper()
	c.eventually("another leads", func() bool { return c.leaderAmong(c.others(old)) != "" })
}

func TestALeaseEndsBeforeAnotherIsElected(t *testing.T) {
	for name, fault := range map[string]func(*simCluster, string){
		"silence":             (*simCluster).isolate,
		"refused connections": (*simCluster).wallOff,
		"a handover, of whose outcome it hears nothing": func(c *simCluster, leader string) {
			for _, other := range c.others(leader) {
				c.cut(other, leader)
			}
			c.stop(leader)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, 3, func(c *simCluster) {
				// Raft's timers are random, and the quickest elections are the ones that matter.
				for range 8 {
					c.settle()
					time.Sleep(time.Duration(c.Int64N(int64(peer.ProbeInterval))))
					leader := c.leader()
					fault(c, leader)
					c.awaitLeaderOtherThan(leader)
					c.heal()
				}
			})
		})
	}
}

func TestALeaderThatIsGoneIsReplacedWithoutAnElectionTimeout(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		quickest := patience
		for range 5 { // a vote may be split
			c.settle()
			leader, began := c.leader(), time.Now()
			c.kill(leader)
			c.awaitLeaderOtherThan(leader)
			quickest = min(quickest, time.Since(began))
		}
		if quickest > 2*promiseTime {
			c.t.Errorf("it took %v of simulated time", quickest)
		}
	})
}

func TestNoNumberOfTicksStartsACampaignWhileAPromiseBinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, allowed := newPromise(), 0
		for range 10 * electionTicks {
			if p.allowsTick() {
				allowed++
			}
		}
		if time.Sleep(promiseTime); allowed != electionTicks-1 || !p.allowsTick() {
			t.Errorf("%d ticks were allowed under the promise, or none after it", allowed)
		}
	})
}

// tell sends a message as if from another node, with a log that nobody can better.
func (c *simCluster) tell(from, to string, kind raftpb.MessageType, term uint64) {
	id := func(name string) *uint64 { return new(c.machines[name].process().ownStatus().ID) }
	frame, err := proto.Marshal(&raftpb.Message{Type: &kind, From: id(from), To: id(to), Term: &term, LogTerm: &term})
	if err != nil {
		c.t.Fatal(err)
	}
	c.net.post(from, to, fmt.Appendf(nil, `{"version":1,"purpose":"raft","from":{"name":%[1]q,"address":%[1]q}}`, from), frame)
	time.Sleep(tickInterval + 2*time.Millisecond)
}

func TestAFollowerThatHasForgottenItsLeaderStillKeepsItsPromise(t *testing.T) {
	for name, forget := range map[string]func(c *simCluster, voter, candidate string, term uint64){
		"by a restart": func(c *simCluster, voter, _ string, _ uint64) {
			c.kill(voter)
			c.start(voter)
			c.eventually("it has read its folder", func() bool { return c.status(voter).Problem != problemStarting })
		},
		"by word of a later term": func(c *simCluster, voter, candidate string, term uint64) {
			c.tell(candidate, voter, raftpb.MsgAppResp, term+1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, 3, func(c *simCluster) {
				c.settle()
				leader := c.leader()
				voter, candidate, term := c.others(leader)[0], c.others(leader)[1], c.status(leader).Term
				c.isolate(leader)
				forget(c, voter, candidate, term)
				if c.tell(candidate, voter, raftpb.MsgVote, term+2); c.status(voter).Term == term+2 {
					c.t.Error("it voted while its promise ran")
				}
				time.Sleep(promiseTime)
				if c.tell(candidate, voter, raftpb.MsgVote, term+2); c.status(voter).Term != term+2 {
					c.t.Error("it did not vote after its promise")
				}
			})
		})
	}
}

func TestARelayPassesNothingOnThatWaitedWhileItsLeaderWasReplaced(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		c.settle()
		leader := c.leader()
		follower := c.others(leader)[0]
		client, accepted := net.Pipe()
		go func() { _ = c.machines[follower].process().Route("echo", accepted) }() // a failure shows below
		echo := func(text string) { _, _ = io.WriteString(client, text) }
		echo("1")
		if _, err := io.ReadFull(client, make([]byte, 1)); err != nil {
			c.t.Fatal(err)
		}

		// The answer is on the wire when the follower stops hearing from anyone.
		for _, name := range c.names {
			c.cut(name, follower)
		}
		echo("2")
		time.Sleep(10 * time.Millisecond)
		c.isolate(leader)
		c.awaitLeaderOtherThan(leader)
		c.net.locked(func() { delete(c.net.cuts, [2]string{leader, follower}) })
		if late, _ := io.ReadAll(client); len(late) > 0 {
			c.t.Errorf("the client got %q", late)
		}
	})
}
