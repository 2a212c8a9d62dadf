package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// The series about what somebody should look at: parked messages, damage and panics.

var parkedByReason = prometheus.NewDesc("warren_messages_parked_total", "Messages parked in warren.parked.", []string{"reason"}, nil)

// parkedByOrigin is in a family that scrapes of queues ask for already.
var parkedByOrigin = []metric[engine.QueueState]{
	{in(coarseFamily), "queue_messages_parked", "Messages from a queue that are now parked.", func(q *engine.QueueState) int64 { return q.Parked }},
}

// collectProblems has gauges beside the counters, since a restart resets a counter and resolves nothing.
func collectProblems(out series, e *engine.Engine, totals *engine.Totals) {
	for i, reason := range engine.ParkedReasons {
		out <- prometheus.MustNewConstMetric(parkedByReason, prometheus.CounterValue, float64(totals.ParkedFor[i]), string(reason))
	}
	add(out, "warren_parked_messages", "Messages that are now in warren.parked, in all vhosts.", totals.Parked)
	add(out, "warren_messages_damaged_total", "Messages that left their queue because they were damaged on disk.", totals.Damaged)
	add(out, "warren_store_damaged_files", "Files in the data folder that hold what was set aside as damaged.", e.DamagedFiles())
	add(out, "warren_panics_total", "Panics that were contained.", totals.Panics)
}
