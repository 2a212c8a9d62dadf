package workload

import (
	"cmp"
	"syscall"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

// backlogs are bounded by count, and make one run each.
func backlogs() []Workload {
	return []Workload{
		newBacklog("10 million of 100 B", 10_000_000, 100).workload("backlog-10m"),
		newBacklog("2 million of 1 KiB", 2_000_000, kib).workload("backlog-2m"),
		stalledQueue(),
	}
}

// backlog fills a queue, restarts the broker twice, and drains the queue.
type backlog struct {
	count, size int

	fill, drain, rss, killed, stopped, full, left report.Figure
}

func newBacklog(title string, count, size int) backlog {
	figure := func(of string, unit report.Unit, bound float64) report.Figure {
		return report.Figure{Title: title + ": " + of, Unit: unit, Bound: bound}
	}
	return backlog{
		count: count, size: size,
		fill:    figure("fill", report.Rate, 0),
		drain:   figure("drain", report.Rate, 0),
		rss:     figure("peak RSS", report.Bytes, 128*mib),
		killed:  figure("restart after SIGKILL", report.Seconds, 2),
		stopped: figure("restart after a clean stop", report.Seconds, 2),
		full:    figure("disk when full", report.Bytes, 0),
		left:    figure("disk after the drain", report.Bytes, 0),
	}
}

func (b backlog) workload(name string) Workload {
	figures := []report.Figure{b.fill, b.drain, b.rss, b.killed, b.stopped, b.full, b.left}
	return Workload{Name: name, Heavy: true, figures: figures, alone: true, measure: b.measure}
}

func (b backlog) measure(t *trial) error {
	// A quorum queue, because RabbitMQ's classic ones may lose confirmed messages to SIGKILL.
	s, err := traffic{topology: quorum, size: b.size, inFlight: 1000}.startUnconsumed(t, "")
	if err != nil {
		return err
	}
	var peak float64
	notePeak := func() error {
		usage, err := t.broker.Usage()
		peak = max(peak, usage.PeakRSS)
		return err
	}
	restart := func(figure report.Figure, signal syscall.Signal) error {
		s.Disconnect()
		err := cmp.Or(notePeak(), t.broker.Restart(signal))
		t.record(figure, t.broker.StartTime.Seconds())
		return err
	}
	recordDisk := func(figure report.Figure, read func() (float64, error)) error {
		disk, err := read()
		t.record(figure, disk)
		return err
	}
	fill := func() (flow.Stats, error) { return s.Fill(flow.Bound{Count: t.count(b.count)}) }
	drain := func() (flow.Stats, error) { return s.Drain(s.subscribe) }
	for _, step := range []func() error{
		func() error { return t.recordRate(b.fill, fill) },
		func() error { return recordDisk(b.full, t.broker.Disk) },
		func() error { return restart(b.killed, syscall.SIGKILL) },
		func() error { return restart(b.stopped, syscall.SIGTERM) },
		func() error { return t.recordRate(b.drain, drain) },
		func() error { return recordDisk(b.left, t.settledDisk) },
		notePeak,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	t.record(b.rss, peak)
	return nil
}

// stalledQueue interleaves a queue that nobody consumes with ten times its traffic on busy ones.
func stalledQueue() Workload {
	const rounds, perRound, busyQueues = 1000, 500, 5
	held := report.Figure{Title: "A stalled queue of 488 MiB among busy ones: all disk in use, over its size", Unit: report.Factor, Bound: 2}
	measure := func(t *trial) error {
		busy, err := traffic{topology: classic, size: kib, inFlight: 1000, pairs: busyQueues}.start(t, "busy")
		if err != nil {
			return err
		}
		stalled, err := stored1K.startUnconsumed(t, "stalled")
		if err != nil {
			return err
		}
		for range t.count(rounds) {
			if _, err := busy.Run(flow.Bound{Count: 10 * perRound / busyQueues}); err != nil {
				return err
			}
			if _, err := stalled.Fill(flow.Bound{Count: perRound}); err != nil {
				return err
			}
		}
		disk, err := t.settledDisk()
		if err != nil {
			return err
		}
		t.record(held, disk/float64(t.count(rounds)*perRound*kib))
		_, err = stalled.Drain(stalled.subscribe)
		return err
	}
	return Workload{Name: "stalled-queue", Heavy: true, figures: []report.Figure{held}, alone: true, measure: measure}
}
