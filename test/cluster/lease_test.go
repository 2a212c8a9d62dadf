package cluster

import (
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestALeaderThatIsCutOffDeliversNothingOnceAnotherHas(t *testing.T) {
	for name, how := range map[string]func(*wire){"in silence": (*wire).freeze, "with connections refused": (*wire).refuse} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, network := newWiredBrokers(t, 3)
			leader := c.settle()
			other := (leader + 1) % 3
			old, getter := c.channel(leader), c.channel(leader)
			fill(t, old, "work", false, nil, 3)
			testenv.Must(t, old.Qos(1, 0, false))
			deliveries, err := old.Consume("work", "", false, false, false, false, nil)
			testenv.Must(t, err)
			first := testenv.Receive(t, deliveries)

			network.cut(leader, how)
			testenv.Eventually(t, "another serves", func() bool {
				s := c.status(other)
				return s.Problem == "" && s.Leader != c.configs[leader].Node
			})
			again, err := c.channel(other).Consume("work", "", false, false, false, false, nil)
			testenv.Must(t, err)
			for range 3 {
				testenv.Receive(t, again)
			}

			_ = first.Ack(false) // the old leader may have closed its clients by now
			if d, found, _ := getter.Get("work", false); found {
				t.Errorf("the old leader gave %q to a get", d.Body)
			}
			if d := receiveOrEnd(t, "the end of the old consumer", deliveries); d.Body != nil {
				t.Errorf("the old leader delivered %q", d.Body)
			}
		})
	}
}
