package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/internal/report"
)

func scale() []Workload {
	return []Workload{
		steady{name: "hops-50", title: "50 exchange-to-exchange hops", traffic: routed(hops(50))}.workload(),
		steady{name: "fanout-500", title: "Fanout to 500 queues, in deliveries", traffic: routed(fanout(500))}.workload(),
		steady{name: "direct-100k", title: "Direct, 100,000 bindings", traffic: routed(direct.with(100_000)), alone: true}.workload().heavy(),
		steady{name: "topic-100k", title: "Topic, 100,000 wildcard bindings", traffic: routed(topic.with(100_000)), alone: true}.workload().heavy(),
		steady{name: "headers-10k", title: "Headers, 10,000 bindings", traffic: routed(headers.with(10_000)), alone: true}.workload().heavy(),
		rebind(direct, 10_000).heavy(),
		rebind(direct, 100_000).heavy(),
		rebind(topic, 10_000).heavy(),
		rebind(topic, 100_000).heavy(),
		rebind(headers, 1000),
		rebind(headers, 10_000).heavy(),
		manyQueues().heavy(),
		manyConnections(),
		listQueues().heavy(),
	}
}

// recordMany adds n things to an unused broker, and records how fast they came and the memory that each took.
func (t *trial) recordMany(rate, each report.Figure, n int, add func(n int)) {
	t.recordGrowth(each, t.settledRSS(), n, func(n int) {
		start := time.Now()
		add(n)
		t.record(rate, float64(n)/time.Since(start).Seconds())
	})
}

func manyQueues() Workload {
	const n = 100_000
	declared := report.Figure{Title: "100,000 queues: declared", Unit: report.Rate}
	each := report.Figure{Title: "100,000 queues: RSS for each", Unit: report.Bytes, Bound: 4 * kib}
	restart := report.Figure{Title: "100,000 queues: restart", Unit: report.Seconds}
	messages := report.Figure{Title: "100,000 queues: 16 B messages to each in turn", Unit: report.Rate}
	measure := func(t *trial) {
		t.recordMany(declared, each, t.count(n), t.declareIdle)
		t.restart(restart, syscall.SIGTERM)
		t.recordRuns(messages, routed(idleQueues(t.count(n))).start(t, "").Flow)
	}
	return Workload{Name: "queues-100k", figures: []report.Figure{declared, each, restart, messages}, alone: true, measure: measure}
}

func manyConnections() Workload {
	opened := report.Figure{Title: "10,000 connections: opened", Unit: report.Rate}
	each := report.Figure{Title: "10,000 connections: RSS for each", Unit: report.Bytes, Bound: 24 * kib}
	messages := report.Figure{Title: "10,000 connections: 16 B messages on two more", Unit: report.Rate}
	measure := func(t *trial) {
		t.recordMany(opened, each, t.count(10_000), t.openIdle)
		t.recordRuns(messages, transient16.start(t, "").Flow)
	}
	return Workload{Name: "connections-10k", figures: []report.Figure{opened, each, messages}, alone: true, measure: measure}
}

func listQueues() Workload {
	listing := report.Figure{Title: "List 10,000 queues under load", Unit: report.Seconds, Bound: 0.2}
	stall := report.Figure{Title: "The publisher's worst stall meanwhile", Unit: report.Seconds}
	usual := report.Figure{Title: "Its worst stall with no listing", Unit: report.Seconds}
	measure := func(t *trial) {
		t.declareListed(t.count(10_000))
		load := transient1K.start(t, "")
		list := func() { t.get("http", "/api/queues", io.Discard) }
		t.repeat(func() {
			listed := t.beside(load, func() { t.record(listing, 1/t.loop(list).Rate()) })
			t.record(stall, listed.WorstStall.Seconds())
			t.record(usual, t.runFlow(load.Flow, t.bound()).WorstStall.Seconds())
		})
	}
	return Workload{Name: "list-10k", figures: []report.Figure{listing, stall, usual}, alone: true, measure: measure}
}

// declareListed declares queues, and checks that the listing has all of them.
func (t *trial) declareListed(n int) {
	t.declareIdle(n)
	var page bytes.Buffer
	t.get("http", "/api/queues", &page)
	var queues []struct{}
	t.must(json.Unmarshal(page.Bytes(), &queues))
	if len(queues) != n {
		t.must(fmt.Errorf("%d of %d queues were listed", len(queues), n))
	}
}
