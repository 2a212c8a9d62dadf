package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/store"
)

const eventTooOld = "a node cannot read the cluster's format, and gets no copy until it is upgraded"

// passAsOld makes the statuses of a node silent about formats, as those of the first release are.
func (c *simCluster) passAsOld(name string) {
	c.net.locked(func() { c.net.forgeries[name] = [2]string{`"latest_format"`, `"unknown_field"`} })
}

func (c *simCluster) upgrade(name string) { c.net.locked(func() { delete(c.net.forgeries, name) }) }

func (c *simCluster) hasFormat(format uint32) bool {
	return !slices.ContainsFunc(c.names, func(name string) bool { return c.status(name).Format != format })
}

func TestANewClusterServesInTheLatestFormatFromTheStart(t *testing.T) {
	for _, size := range []int{1, 3} {
		inCluster(t, 1, size, func(c *simCluster) {
			c.settle()
			c.ledger.locked(func() {
				if !slices.Equal(c.ledger.formats, []uint32{store.LatestFormat}) {
					c.t.Errorf("a cluster of %d began to serve in the formats %v", size, c.ledger.formats)
				}
			})
		})
	}
}

func TestTheFormatRisesOnlyWhenEveryNodeIsKnownToReadIt(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		expectFirst := func(while string) {
			c.t.Helper()
			time.Sleep(10 * time.Second)
			if format := c.status(c.leader()).Format; format != 1 {
				c.t.Fatalf("the format is %d while %s", format, while)
			}
		}
		c.passAsOld("c")
		c.settle()
		expectFirst("a member is old")
		c.stop("c")
		c.upgrade("c")
		expectFirst("a member is down")

		c.names = allNames[:4]
		c.stop("a", "b")
		c.start("a", "b", "c")
		expectFirst("a node in --peers has not answered")
		c.settle()
		c.eventually("all have the latest format", func() bool { return c.hasFormat(store.LatestFormat) })
		c.auditAll()
	})
}

func TestANodeThatCannotReadTheFormatGetsNoCopyUntilItIsUpgraded(t *testing.T) {
	for name, fallBehind := range map[string]func(c *simCluster, old string){
		"a newcomer":                     (*simCluster).wipe,
		"a member that needs a snapshot": func(c *simCluster, old string) { c.stop(old); c.confirmMore(400) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, 3, func(c *simCluster) {
				c.settle()
				old, copies, joins := c.others(c.leader())[0], c.events("sending a snapshot"), c.events("the membership has changed")
				fallBehind(c, old)
				c.passAsOld(old)
				c.start(old)
				time.Sleep(10 * time.Second)
				// Each of the other two may note the removal of its former self.
				copies, joins = c.events("sending a snapshot")-copies, c.events("the membership has changed")-joins
				if said := c.events(eventTooOld); copies > 0 || joins > 2 || said != 1 {
					c.t.Errorf("there were %d snapshots, %d changes of membership and %d explanations", copies, joins, said)
				}
				c.upgrade(old)
				c.auditAll()
			})
		})
	}
}

func TestANodeSaysThatItIsTooOldToJoin(t *testing.T) {
	inCluster(t, 1, 3, func(c *simCluster) {
		c.settle()
		c.wipe("c")
		c.passAsOld("c")
		c.net.locked(func() { c.net.forgeries["a"] = [2]string{`"format":2`, `"format":9`} })
		c.start("c")
		c.eventually("it says why", func() bool { return strings.HasPrefix(c.status("c").Problem, "a has format 9") })
	})
}
