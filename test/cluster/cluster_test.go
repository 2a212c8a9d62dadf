package cluster

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"

	"github.com/warrenmq/warren/internal/testenv"
)

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func TestClientsOfAnyNodeLoseNothingWhenLeadersStopAndANodeIsWiped(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	tr := c.traffic()
	tr.publish(0, "live", 2)
	tr.consume("live")
	tr.publish(1, "parked", 2)
	tr.publishTimed(2)
	tr.consume(timed)
	tr.publish(3, logged, 2)
	tr.follow()
	for round := range 3 {
		leader := c.settle()
		tr.confirmMore(t)
		c.stop(leader)
		tr.confirmMore(t)
		if round == 1 {
			testenv.Must(t, os.RemoveAll(c.configs[leader].DataDir))
		}
		c.start(leader)
	}
	tr.consume("parked")
	expectNone(t, tr.drain(t, c.api(c.settle())))
}

func TestASingleNodeGrowsToThreeAndItsLastSurvivorIsRecovered(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	member := c.configs[2]
	c.configs[2] = c.alone(2)
	c.start(2)
	tr := c.traffic()
	tr.publish(0, "parked", 2)
	tr.confirmMore(t)
	c.stop(2)
	c.configs[2] = member
	c.start(0, 1, 2)
	c.settle()
	tr.confirmMore(t)
	tr.stopPublishing()
	tr.publishers.Wait()

	// Only the leader is sure to have everything.
	survivor := c.settle()
	lost := []int{(survivor + 1) % 3, (survivor + 2) % 3}
	c.stop(lost[0], lost[1], survivor)
	_, err := broker.Open(c.alone(survivor))
	expectError(t, err, "belongs to a cluster of 0, 1, 2")
	expectError(t, broker.Repair(c.configs[survivor].DataDir, io.Discard), "warren-broker recover")
	testenv.Must(t, broker.Recover(c.configs[survivor].DataDir, io.Discard))

	c.start(survivor, lost[0])
	testenv.Eventually(t, "the survivor refuses to found a cluster beside old data", func() bool {
		return strings.Contains(c.status(survivor).Problem, "empty the data folders of all but one")
	})
	c.stop(lost[0])
	for _, node := range lost {
		testenv.Must(t, os.RemoveAll(c.configs[node].DataDir))
	}
	c.start(lost...)
	c.settle()
	c.stop(survivor)
	tr.consume("parked")
	expectNone(t, tr.drain(t, c.api(lost[0])))
}

func TestAClusterShrinksToANodeThatRunsAloneAndGrowsAgainWithItsOldFolders(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	c.settle()
	tr := c.traffic()
	tr.publish(0, "parked", 2)
	restartWith := func(config broker.Config) {
		tr.confirmMore(t)
		c.stop(0)
		c.configs[0] = config
		c.start(0)
	}
	inThree, inOne := c.configs[0], c.configs[0]
	inOne.Peers, _, _ = strings.Cut(inOne.Peers, ",")
	restartWith(inOne)
	testenv.Eventually(t, "the others are removed", func() bool { return len(c.status(0).Members) == 1 })
	testenv.Eventually(t, "they know it", func() bool { return strings.Contains(c.status(1).Problem, "has been removed") })
	c.stop(1, 2)
	restartWith(c.alone(0))
	c.start(1, 2)
	restartWith(inThree)
	c.settle()
	c.stop(0)
	tr.consume("parked")
	expectNone(t, tr.drain(t, c.api(1)))
}

func TestWithoutAMajorityANodeIsAliveAndSaysWhyItIsNotReady(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	closed := c.dial(leader).NotifyClose(make(chan *amqp.Error, 1))
	var nodes []struct{ Running bool }
	if fetch(c.api((leader+1)%3)+"/api/nodes", &nodes); len(nodes) != 3 || !nodes[0].Running || !nodes[1].Running || !nodes[2].Running {
		t.Errorf("/api/nodes gives %v", nodes)
	}
	var viaAPI status
	if fetch(c.api((leader+1)%3)+"/api/warren/cluster", &viaAPI); len(viaAPI.Members) != 3 || viaAPI.Members[leader].Role != "leader" {
		t.Errorf("/api/warren/cluster gives %+v", viaAPI)
	}

	c.stop((leader + 1) % 3)
	testenv.Eventually(t, "the other two are critical", func() bool {
		return fetch(c.api(leader)+"/api/health/checks/node-is-quorum-critical", nil) == http.StatusServiceUnavailable
	})
	c.stop((leader + 2) % 3)
	testenv.Eventually(t, "the leader closes its clients", func() bool { return len(closed) > 0 })
	testenv.Eventually(t, "it says why", func() bool { return strings.Contains(c.status(leader).Problem, "no majority") })
	probes := "http://" + c.running[leader].Addr("metrics")
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/metrics": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if got := fetch(probes+path, nil); got != want {
			t.Errorf("%s gives %d, want %d", path, got, want)
		}
	}
	page := make(chan string, 1)
	go func() { // beside the next request, since each waits for a leader
		var shown []byte
		if response, err := web.Get(c.api(leader)); err == nil {
			shown, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		page <- string(shown)
	}()
	var refusal struct{ Reason string }
	if code := fetch(c.api(leader)+"/api/overview", &refusal); code != http.StatusServiceUnavailable || !strings.Contains(refusal.Reason, "no majority") {
		t.Errorf("the management API gives %d %+v", code, refusal)
	}
	if shown := <-page; !strings.Contains(shown, "no majority") || !strings.Contains(shown, "location.reload") {
		t.Errorf("the page is %s", shown)
	}
}

func TestANodeWithAnotherSecretIsKeptOut(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 2)
	c.configs[1].PeerSecret = writeFile(t, "some other secret altogether")
	c.start(0, 1)
	for node := range 2 {
		testenv.Eventually(t, "the cause is named", func() bool { return strings.Contains(c.status(node).Problem, "--peer-secret is not the same") })
	}
}

func TestReplicationFlagsThatCannotWorkAreRefusedByName(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 1)
	for words, change := range map[string]func(*broker.Config){
		"--peers needs --node and --peer-secret": func(c *broker.Config) { c.PeerSecret = "" },
		"need --peers":                           func(c *broker.Config) { c.Peers = "" },
		`--node "other" is not in --peers`:       func(c *broker.Config) { c.Node = "other" },
		`"0" is not NAME=HOST:PORT`:              func(c *broker.Config) { c.Peers = "0" },
		`--recover-from: "0" is not NAME:NUMBER`: func(c *broker.Config) { c.RecoverFrom = "0" },
		"--recover-from needs --peers":           func(c *broker.Config) { c.Peers, c.PeerSecret, c.RecoverFrom = "", "", "0:1" },
		"is empty":                               func(c *broker.Config) { c.PeerSecret = writeFile(t, "\n") },
	} {
		config := c.configs[0]
		change(&config)
		_, err := broker.Open(config)
		expectError(t, err, words)
	}
	c.start(0)
	c.settle()
	c.stop(0)
	renamed := c.configs[0]
	renamed.Node, renamed.Peers = "10", "1"+renamed.Peers
	_, err := broker.Open(renamed)
	expectError(t, err, `belongs to the node "0"`)
}
