package workload

import (
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/internal/report"
)

// backlog fills a queue, restarts the broker twice, and drains the queue. It makes one run.
func backlog(name, title string, count, size int) Workload {
	fill := report.Figure{Title: title + ": fill", Unit: report.Rate}
	drain := report.Figure{Title: title + ": drain", Unit: report.Rate}
	rss := report.Figure{Title: title + ": peak RSS", Unit: report.Bytes, Bound: 128 * mib}
	killed := report.Figure{Title: title + ": restart after SIGKILL", Unit: report.Seconds, Bound: 2}
	stopped := report.Figure{Title: title + ": restart after a clean stop", Unit: report.Seconds, Bound: 2}
	full := report.Figure{Title: title + ": disk when full", Unit: report.Bytes}
	left := report.Figure{Title: title + ": disk after the drain", Unit: report.Bytes}
	measure := func(t *trial) {
		// A quorum queue, because RabbitMQ's classic ones may lose confirmed messages to SIGKILL.
		s := traffic{topology: quorum, size: size, inFlight: 1000}.startUnconsumed(t, "")
		t.recordRate(fill, func() (flow.Stats, error) { return s.Fill(flow.Bound{Count: t.count(count)}) })
		t.record(full, t.disk())
		s.Disconnect()
		peak := t.usage().PeakRSS
		t.restart(killed, syscall.SIGKILL)
		peak = max(peak, t.usage().PeakRSS)
		t.restart(stopped, syscall.SIGTERM)
		t.recordRate(drain, s.drain)
		t.record(left, t.settledDisk())
		t.record(rss, max(peak, t.usage().PeakRSS))
	}
	return Workload{Name: name, Heavy: true, figures: []report.Figure{fill, drain, rss, killed, stopped, full, left}, alone: true, measure: measure}
}

// handover fails if a planned restart loses or reorders a transient message.
func handover() Workload {
	took := report.Figure{Title: "A million transient messages of 1 KiB: a clean stop and a start", Unit: report.Seconds, Bound: 30}
	measure := func(t *trial) {
		s := traffic{topology: classic, size: kib, inFlight: 1000, transient: true}.startUnconsumed(t, "")
		_, err := s.Fill(flow.Bound{Count: t.count(1_000_000)})
		t.must(err)
		s.Disconnect()
		began := time.Now()
		t.must(t.broker.Restart(syscall.SIGTERM))
		t.record(took, time.Since(began).Seconds())
		_, err = s.drain()
		t.must(err)
	}
	return Workload{Name: "handover-1m", figures: []report.Figure{took}, alone: true, onlyWarren: true, measure: measure}
}

// stalledQueue interleaves a queue that nobody consumes with ten times its traffic on busy ones.
func stalledQueue() Workload {
	const rounds, perRound, busyQueues = 1000, 500, 5
	held := report.Figure{Title: "A stalled queue of 488 MiB among busy ones: all disk in use, over its size", Unit: report.Factor, Bound: 2}
	measure := func(t *trial) {
		busy := traffic{topology: classic, size: kib, inFlight: 1000, pairs: busyQueues}.start(t, "busy")
		stalled := stored1K.startUnconsumed(t, "stalled")
		for range t.count(rounds) {
			t.runFlow(busy.Flow, flow.Bound{Count: 10 * perRound / busyQueues})
			_, err := stalled.Fill(flow.Bound{Count: perRound})
			t.must(err)
		}
		t.record(held, t.settledDisk()/float64(t.count(rounds)*perRound*kib))
		_, err := stalled.drain()
		t.must(err)
	}
	return Workload{Name: "stalled-queue", Heavy: true, figures: []report.Figure{held}, alone: true, measure: measure}
}
