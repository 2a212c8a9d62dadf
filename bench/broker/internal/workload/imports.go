package workload

import (
	"errors"
	"net/http"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

const importerVhost = "importer"

// imports compares routing across vhosts with routing within one.
func imports() []Workload {
	return []Workload{
		acrossVhosts("import-transient-16", "Transient, 16 B", traffic{size: 16}),
		acrossVhosts("import-transient-1k", "Transient, 1 KiB", traffic{size: kib}),
		acrossVhosts("import-confirm-1000", "Persistent, 1 KiB, 1,000 confirms in flight", traffic{size: kib, inFlight: 1000}),
	}
}

// acrossVhosts has the two take turns on one broker, so that a drift of the machine's speed touches both.
func acrossVhosts(name, title string, tr traffic) Workload {
	figures := []report.Figure{
		{Title: title + ": within one vhost", Unit: report.Rate},
		{Title: title + ": across vhosts", Unit: report.Rate},
	}
	within, across := tr, tr
	within.topology, across.topology, across.consumer = hops(0), imported, rawClient(importerVhost)
	measure := func(t *trial) error {
		var flows []*flow.Flow
		for i, each := range []traffic{within, across} {
			s, err := each.start(t, []string{"within", "across"}[i])
			if err == nil {
				err = t.warmUp(s.Flow)
			}
			if err != nil {
				return err
			}
			flows = append(flows, s.Flow)
		}
		return t.repeat(func() error {
			for i, f := range flows {
				if err := t.recordRate(figures[i], func() (flow.Stats, error) { return f.Run(t.bound()) }); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return Workload{Name: name, figures: figures, onlyWarren: true, measure: measure}
}

// imported is a direct exchange whose one binding is an import.
func imported(s site) (route, error) {
	const key = "order"
	type object = map[string]any
	return s.toQueue(rawamqp.Message{Exchange: s.name, Key: key}), errors.Join(
		s.Call(rawamqp.DeclareExchange(s.name, "direct")),
		s.trial.send(http.MethodPut, "/vhosts/"+importerVhost, object{}, nil),
		s.trial.send(http.MethodPut, "/queues/"+importerVhost+"/"+s.name, object{"durable": true}, nil),
		s.trial.send(http.MethodPost, "/warren/imports/"+importerVhost,
			object{"source_vhost": "/", "source": s.name, "destination": s.name, "routing_key": key}, nil),
	)
}
