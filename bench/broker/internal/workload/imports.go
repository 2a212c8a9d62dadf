package workload

import (
	"net/http"

	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/internal/report"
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
	withinRate := report.Figure{Title: title + ": within one vhost", Unit: report.Rate}
	acrossRate := report.Figure{Title: title + ": across vhosts", Unit: report.Rate}
	within, across := tr, tr
	within.topology, across.topology, across.consumer = hops(0), imported, rawClient(importerVhost)
	measure := func(t *trial) {
		withinFlow := within.start(t, "within").Flow
		t.warmUp(withinFlow)
		acrossFlow := across.start(t, "across").Flow
		t.warmUp(acrossFlow)
		t.repeat(func() {
			t.recordRun(withinRate, withinFlow)
			t.recordRun(acrossRate, acrossFlow)
		})
	}
	return Workload{Name: name, figures: []report.Figure{withinRate, acrossRate}, onlyWarren: true, measure: measure}
}

// imported is a direct exchange whose one binding is an import.
func imported(s site) route {
	const key = "order"
	s.call(raw.DeclareExchange(s.name, "direct"))
	s.trial.send(http.MethodPut, "/vhosts/"+importerVhost, object{})
	s.trial.send(http.MethodPut, "/queues/"+importerVhost+"/"+s.name, object{"durable": true})
	s.trial.send(http.MethodPost, "/warren/imports/"+importerVhost,
		object{"source_vhost": "/", "source": s.name, "destination": s.name, "routing_key": key})
	return s.toQueue(raw.Message{Exchange: s.name, Key: key})
}
