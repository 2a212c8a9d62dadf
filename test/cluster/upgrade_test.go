package cluster

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

var releasedFlag = flag.String("released", "", "the warren-broker of the last release, to upgrade from")

// counted is a quorum queue of one message, which comes back again and again.
type counted struct{ returns int64 }

func (c *counted) requeue(p *process) {
	p.t.Helper()
	p.visit(func(ch *amqp.Channel) {
		if c.returns == 0 {
			fill(p.t, ch, "counted", false, amqp.Table{"x-queue-type": "quorum"}, 1)
		}
		d, found, err := ch.Get("counted", false)
		testenv.Must(p.t, err)
		if count, _ := d.Headers["x-delivery-count"].(int64); !found || count != c.returns {
			p.t.Fatalf("after %d returns, a get finds %v with the headers %v", c.returns, found, d.Headers)
		}
		testenv.Must(p.t, d.Reject(true))
		c.returns++
	})
}

func TestARollingUpgradeUnderLoadLosesNothing(t *testing.T) {
	if *releasedFlag == "" {
		t.Skip("it needs -released, which make test-upgrade builds")
	}
	current, nodes := build(t), newProcesses(t, *releasedFlag, 3)
	leader := nodes.settle()
	tr := newTraffic(t, func() []string { return []string{nodes[0].url(), nodes[1].url(), nodes[2].url()} })
	tr.publish(0, "live", 4)
	tr.consume("live")
	tr.publish(1, "waiting", 1)

	// Each leader writes enough for new backlog files, of small messages and of large ones. Only format 2 keeps segments.
	backlogFiles := func(p *process) []string { return append(p.copiedBacklog(), p.keptSegments()...) }
	small, large, returned := &backlog{queue: "small", size: 8 << 10}, &backlog{queue: "large", size: 1 << 20}, &counted{}
	work := func(under string) {
		t.Helper()
		t.Log("under", under)
		leader = nodes.settle()
		via, files := nodes.except(leader)[0], backlogFiles(leader)
		returned.requeue(via)
		testenv.Eventually(t, "there is a new backlog file", func() bool {
			small.grow(via, 500)
			large.grow(via, 8)
			return slices.ContainsFunc(backlogFiles(leader), func(path string) bool { return !slices.Contains(files, path) })
		})
		tr.confirmMore(t)
	}
	upgrade := func(p *process) {
		p.stop()
		p.binary = current
		nodes.settle()
		tr.confirmMore(t)
	}
	copyTo := func(p *process) {
		t.Helper()
		p.wipe()
		if sender := nodes.settle(); sender != leader {
			t.Fatalf("%s leads, and the snapshot was to come from %s", sender.name, leader.name)
		}
	}
	work("the release")

	first, second, last := nodes.except(leader)[0], nodes.except(leader)[1], leader
	upgrade(first)
	nodes.elect(first)
	work("a new leader of old followers")
	copyTo(second)
	nodes.elect(second)
	work("an old leader that has its files from a new one")
	copyTo(first)
	upgrade(last)
	nodes.elect(first)
	work("a new leader that has its files from an old one")
	if format, kept := leader.status().Format, leader.keptSegments(); format != 1 || len(kept) > 0 {
		t.Fatalf("beside an old node, the format is %d and these segments are kept: %v", format, kept)
	}

	upgrade(second)
	for _, p := range nodes {
		testenv.Eventually(t, p.name+" has format 2", func() bool { return p.status().Format == 2 })
	}
	work("the leader that raised the format")

	second.wipe()
	second.binary = *releasedFlag
	second.start()
	testenv.Eventually(t, "an old node is kept out", func() bool { return strings.Contains(leader.log(), "cannot read the cluster's format") })
	if members := fmt.Sprint(leader.status().Members); strings.Contains(members, "learner") {
		t.Errorf("the members are %s", members)
	}
	upgrade(second)
	nodes.elect(second)
	work("a leader that has its files in the new format")

	small.drain(last)
	large.drain(last)
	returned.requeue(last)
	last.visit(func(ch *amqp.Channel) {
		_, err := ch.QueueDelete("counted", false, false, false)
		testenv.Must(t, err)
	})
	tr.consume("waiting")
	expectNone(t, tr.drain(t, "http://guest:guest@"+last.http))
}
