package cluster

import (
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestEveryRunningNodeIsListedWithItsOwnFigures(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	withFigures := func() (count int) {
		var nodes []struct {
			Name   string
			Uptime int
		}
		fetch(c.api(leader)+"/api/nodes", &nodes)
		for _, n := range nodes {
			var answer struct {
				Memory struct{ Total struct{ Allocated int } }
			}
			if fetch(c.api(leader)+"/api/nodes/"+n.Name+"/memory", &answer); n.Uptime > 0 && answer.Memory.Total.Allocated > 0 {
				count++
			}
		}
		return count
	}
	testenv.Eventually(t, "all nodes have figures", func() bool { return withFigures() == 3 })
	c.stop((leader + 1) % 3)
	testenv.Eventually(t, "the stopped node has none", func() bool { return withFigures() == 2 })
}
