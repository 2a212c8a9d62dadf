package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/stats"
)

// SampleHistories adds the present figures of each vhost and queue to its history. Histories that take room keep
// it, and others get some while the whole stays within maxBytes.
func (e *Engine) SampleHistories(maxBytes int64) {
	room, taken := maxBytes/stats.HistoryBytes-e.histories.Load(), int64(0)
	for _, name := range e.VhostNames() {
		var v *vhost
		add := func(h *stats.History, depth *stats.Depth, meter *stats.Meter) {
			had := h.TakesRoom()
			if h.Add(v.sample(depth, meter), room > 0); h.TakesRoom() {
				if taken++; !had {
					room--
				}
			}
		}
		nodes, _ := inspect(e, name, func(found *vhost) ([]*queueNode, error) { // one that has gone has none
			v = found
			add(&v.history, &v.queues.Depth, &v.queues.Meter)
			return slices.Collect(v.router.Queues()), nil
		})
		inChunks(v, nodes, func(node *queueNode) { add(&node.Value.history, &node.Value.Depth, &node.Value.Meter) })
	}
	e.histories.Store(taken)
}

func (v *vhost) sample(depth *stats.Depth, meter *stats.Meter) stats.Sample {
	return stats.Sample{At: v.Now, Figures: stats.FiguresOf(depth, meter.Read(v.Now))}
}

// History gives the samples of a queue or, with no name, of its vhost. The last has the present figures.
func (e *Engine) History(vhostName, queueName string) ([]stats.Sample, error) {
	return inspect(e, vhostName, func(v *vhost) ([]stats.Sample, error) {
		history, depth, meter := &v.history, &v.queues.Depth, &v.queues.Meter
		if queueName != "" {
			q, err := v.queue(queueName)
			if err != nil {
				return nil, err
			}
			history, depth, meter = &q.history, &q.Depth, &q.Meter
		}
		return append(history.Samples(), v.sample(depth, meter)), nil
	})
}
