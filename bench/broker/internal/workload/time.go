package workload

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/internal/report"
)

// timeAndDuplicates measures delays and deduplication, which RabbitMQ has only as plugins.
func timeAndDuplicates() []Workload {
	all := []Workload{manyDelayed(), dueAtOnce(), lateness(), confirmedShares(), idMemory()}
	for i := range all {
		all[i].alone, all[i].onlyWarren = true, true
	}
	return all
}

// delayedBy gives each message a value from least on, within spread, in one of the headers that hold it back.
func delayedBy(header string, least int64, spread time.Duration) topology {
	return func(s site) route {
		r := classic(s)
		r.message.Headers = raw.Table{header: raw.Scattered}
		r.message.From, r.message.Spread = uint64(least), uint64(spread.Milliseconds())
		return r
	}
}

var forAMonth = delayedBy("x-opt-delivery-delay", time.Hour.Milliseconds(), 30*24*time.Hour)

func deduplicated(s site) route {
	s.call(raw.DeclareQueue(s.name, raw.Table{"x-deduplication-window": strconv.FormatInt(time.Hour.Milliseconds(), 10)}))
	return s.toQueue(raw.Message{Key: s.name, ID: "urn:payment:2f6c1a7e-" + raw.Unique})
}

// abandon ends a stream whose messages are not due yet, and returns a check that its queue still has them all.
func (s *stream) abandon() (check func()) {
	t, confirmed := s.trial, s.Abandon()
	return func() {
		var queue struct {
			Delayed uint64 `json:"messages_delayed"`
		}
		t.must(json.Unmarshal(t.send(http.MethodGet, "/queues/%2F/"+s.routes[0].queues[0], nil), &queue))
		if queue.Delayed != confirmed {
			t.must(fmt.Errorf("%d messages were confirmed, and %d are delayed", confirmed, queue.Delayed))
		}
	}
}

func manyDelayed() Workload {
	const title = "5 million delayed messages of 100 B, due within 30 days"
	fill := report.Figure{Title: title + ": fill", Unit: report.Rate}
	rss := report.Figure{Title: title + ": peak RSS", Unit: report.Bytes, Bound: 150 * mib}
	killed := report.Figure{Title: title + ": restart after SIGKILL", Unit: report.Seconds, Bound: 2}
	stopped := report.Figure{Title: title + ": restart after a clean stop", Unit: report.Seconds, Bound: 2}
	idle := report.Figure{Title: title + ": CPU time in each second while none is due", Unit: report.Seconds, Bound: 0.005}
	measure := func(t *trial) {
		s := traffic{topology: forAMonth, size: 100, inFlight: 1000}.startUnconsumed(t, "")
		t.recordRate(fill, func() (flow.Stats, error) { return s.Fill(flow.Bound{Count: t.count(5_000_000)}) })
		check, peak := s.abandon(), t.usage().PeakRSS
		t.restart(killed, syscall.SIGKILL)
		t.settledDisk()
		peak = max(peak, t.usage().PeakRSS)
		t.restart(stopped, syscall.SIGTERM)
		t.settledDisk()
		before, began := t.usage().CPU, time.Now()
		time.Sleep(4 * t.RunTime)
		t.record(idle, (t.usage().CPU-before).Seconds()/time.Since(began).Seconds())
		t.record(rss, max(peak, t.usage().PeakRSS))
		check()
	}
	return Workload{Name: "delay-5m", figures: []report.Figure{fill, rss, killed, stopped, idle}, measure: measure}
}

func dueAtOnce() Workload {
	took := report.Figure{Title: "100,000 messages due within one second, in no order: from its start to the last delivery", Unit: report.Seconds, Bound: 2}
	measure := func(t *trial) {
		t.repeat(func() {
			second := time.Duration(t.count(1000)) * time.Millisecond
			due := time.Now().Add(4 * second)
			s := traffic{topology: delayedBy("x-opt-delivery-time", due.UnixMilli(), second), size: 100, inFlight: 1000}.start(t, "")
			_, err := s.Fill(flow.Bound{Count: t.count(100_000)})
			t.must(err)
			_, err = s.Drain(func() error { return nil })
			t.must(err)
			t.record(took, time.Since(due).Seconds())
			t.must(t.cleanUp())
		})
	}
	return Workload{Name: "delay-burst", figures: []report.Figure{took}, measure: measure}
}

func lateness() Workload {
	const delay = 100 * time.Millisecond
	latest := report.Figure{Title: "Delayed by 100 ms, at 500/s: how late the latest is", Unit: report.Seconds, Bound: 0.05}
	measure := func(t *trial) {
		s := traffic{topology: delayedBy("x-opt-delivery-delay", delay.Milliseconds(), 0), size: kib, inFlight: 1000, perSecond: 500}.start(t, "")
		t.repeat(func() {
			stats := t.runFlow(s.Flow, t.bound())
			if stats.Percentile(0) < delay {
				t.must(fmt.Errorf("a message came after %v", stats.Percentile(0)))
			}
			t.record(latest, (stats.Percentile(100) - delay).Seconds())
		})
	}
	return Workload{Name: "delay-lateness", figures: []report.Figure{latest}, measure: measure}
}

// confirmedShares compares each rate with the plain one of the run just before it.
func confirmedShares() Workload {
	const title = "Confirmed publishing, 1 KiB, "
	delay := report.Figure{Title: title + "with delays of up to 30 days: share of the plain rate", Unit: report.Share, Bound: 0.5}
	once := report.Figure{Title: title + "deduplicated: share of the plain rate", Unit: report.Share, Bound: 0.5}
	consumed := report.Figure{Title: title + "deduplicated and consumed: share of the plain rate", Unit: report.Share, Bound: 0.5}
	rate := func(t *trial, through topology, consume bool) float64 {
		t.replaceBroker()
		s := traffic{topology: through, size: kib, inFlight: 1000}.startUnconsumed(t, "")
		if consume {
			t.must(s.subscribe())
			t.warmUp(s.Flow)
			return t.runFlow(s.Flow, t.bound()).Rate()
		}
		defer s.Abandon()
		stats, err := s.Fill(t.bound())
		t.must(err)
		return stats.Rate()
	}
	measure := func(t *trial) {
		for range t.Runs {
			plain := rate(t, classic, false)
			t.record(delay, rate(t, forAMonth, false)/plain)
			t.record(once, rate(t, deduplicated, false)/plain)
			plain = rate(t, classic, true)
			t.record(consumed, rate(t, deduplicated, true)/plain)
		}
	}
	return Workload{Name: "time-confirm", figures: []report.Figure{delay, once, consumed}, measure: measure}
}

func idMemory() Workload {
	each := report.Figure{Title: "5 million ids in a deduplication window: RSS for each", Unit: report.Bytes, Bound: 40}
	killed := report.Figure{Title: "5 million ids in a deduplication window: restart after SIGKILL", Unit: report.Seconds}
	measure := func(t *trial) {
		s := traffic{topology: deduplicated, size: 100, inFlight: 1000}.start(t, "")
		t.runFlow(s.Flow, flow.Bound{Count: t.count(200_000)})
		t.recordGrowth(each, t.settledRSS(), t.count(5_000_000), func(n int) { t.runFlow(s.Flow, flow.Bound{Count: n}) })
		s.Disconnect()
		t.restart(killed, syscall.SIGKILL)
	}
	return Workload{Name: "dedup-memory", figures: []report.Figure{each, killed}, measure: measure}
}
