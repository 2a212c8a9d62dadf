package metrics

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/shovel"
)

const shovelFamily = "shovel_metrics"

// collectShovels names no shovel, since it is served without a login.
func collectShovels(out series, all []shovel.Status) {
	counts, blocked := map[shovel.State]int{shovel.Starting: 0, shovel.Running: 0, shovel.Terminated: 0}, 0
	for i := range all {
		if counts[all[i].State]++; all[i].Blocked {
			blocked++
		}
	}
	for state, count := range counts {
		add(out, "rabbitmq_shovel_dynamic", "Shovels in each state.", count, "status", string(state))
	}
	add(out, "warren_shovels_blocked", "Running shovels whose destination takes no messages.", blocked)
}

var shovelMetrics = []metric[shovel.Status]{
	{in(shovelFamily), "shovel_up", "Whether a shovel is running and not blocked.", func(s *shovel.Status) int64 {
		if s.State == shovel.Running && !s.Blocked {
			return 1
		}
		return 0
	}},
	{in(shovelFamily), "shovel_messages_forwarded_total", "Messages that a shovel's destination has confirmed.", func(s *shovel.Status) int64 { return int64(s.Forwarded) }},
	{in(shovelFamily), "shovel_messages_pending", "Messages that a shovel has received, and that are not confirmed yet.", func(s *shovel.Status) int64 { return int64(s.Pending) }},
}

func (s Source) writeShovels(text *textWriter, wanted selection) {
	shovels := readIf(wanted, shovelMetrics, func() []shovel.Status {
		return slices.DeleteFunc(s.Shovels(), func(one shovel.Status) bool { return !wanted.hasVhost(one.Vhost) })
	})
	write(text, "warren_", wanted, shovelMetrics, shovels, func(one *shovel.Status) string { return labels("shovel", one.Name, "vhost", one.Vhost) })
}
