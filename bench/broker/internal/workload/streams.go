package workload

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

func streams() []Workload { return []Workload{writeAndReplay(), longStream(), oldReaders()} }

// logged is confirmed traffic into a stream, whose consumers start at its first message.
func logged(size int) traffic {
	return traffic{topology: queue("stream"), size: size, inFlight: 1000, consumer: func(socket net.Conn) (connection, error) {
		conn, err := raw.OpenAMQP091(socket, server.User, server.Password, "/")
		if err == nil {
			conn.ConsumerArguments = raw.Table{"x-stream-offset": "first"}
		}
		return conn, err
	}}
}

func writeAndReplay() Workload {
	write := report.Figure{Title: "Confirmed writes to a stream, 1 KiB (RabbitMQ does not sync)", Unit: report.Rate, Ratio: 5}
	replay := report.Figure{Title: "Replay of that stream, an ack each", Unit: report.Rate, Ratio: 10}
	measure := func(t *trial) {
		t.repeat(func() {
			s := logged(kib).startUnconsumed(t, "")
			t.recordRate(write, func() (flow.Stats, error) { return s.Fill(t.bound()) })
			t.recordRate(replay, s.drain)
			t.must(t.cleanUp())
			t.withChannel(func(ch *amqp.Channel) {
				_, err := ch.QueueDelete(s.routes[0].queues[0], false, false, false)
				t.must(err)
			})
		})
	}
	return Workload{Name: "stream-rates", figures: []report.Figure{write, replay}, alone: true, measure: measure}
}

func longStream() Workload {
	const title, parts = "A stream of 20 million messages of 100 B", 20
	rss := report.Figure{Title: title + ": peak RSS", Unit: report.Bytes, Bound: 100 * mib}
	killed := report.Figure{Title: title + ": restart after SIGKILL", Unit: report.Seconds, Bound: 1}
	byOffset := report.Figure{Title: title + ": slowest of 20 seeks to an offset", Unit: report.Seconds, Bound: 0.01}
	byTime := report.Figure{Title: title + ": slowest of 20 seeks to a time", Unit: report.Seconds, Bound: 0.01}
	replay := report.Figure{Title: title + ": replay", Unit: report.Rate}
	measure := func(t *trial) {
		s, each := logged(100).startUnconsumed(t, ""), t.count(20_000_000)/parts
		var began [parts]string
		for part := range began {
			time.Sleep(2 * time.Millisecond) // the broker's clock counts milliseconds
			began[part] = time.Now().Format(time.RFC3339Nano)
			_, err := s.Fill(flow.Bound{Count: each})
			t.must(err)
		}
		s.Disconnect()
		peak := t.usage().PeakRSS
		t.restart(killed, syscall.SIGKILL)
		var offsets, times []float64
		for part, at := range began {
			within := int64(part*each + each/3)
			offsets = append(offsets, s.seek(within, within).Seconds())
			times = append(times, s.seek(at, int64(part*each)).Seconds())
		}
		t.record(byOffset, slices.Max(offsets))
		t.record(byTime, slices.Max(times))
		t.recordRate(replay, s.drain)
		t.record(rss, max(peak, t.usage().PeakRSS))
	}
	return Workload{Name: "stream-20m", figures: []report.Figure{rss, killed, byOffset, byTime, replay}, alone: true, onlyWarren: true, measure: measure}
}

// seek gives the time from asking for a place to the first delivery, which must have that offset.
func (s *stream) seek(place any, want int64) (took time.Duration) {
	t := s.trial
	t.withChannel(func(ch *amqp.Channel) {
		t.must(ch.Qos(1, 0, false))
		began := time.Now()
		deliveries, err := ch.Consume(s.routes[0].queues[0], "", false, false, false, false, amqp.Table{"x-stream-offset": place})
		t.must(err)
		select {
		case d := <-deliveries:
			if took = time.Since(began); d.Headers["x-stream-offset"] != want {
				t.must(fmt.Errorf("a seek to %v gave the offset %v, not %d", place, d.Headers["x-stream-offset"], want))
			}
		case <-time.After(time.Minute):
			t.must(fmt.Errorf("a seek to %v gave nothing", place))
		}
	})
	return took
}

// oldReaders compares each run beside the readers with the quiet one just before it.
func oldReaders() Workload {
	const title, readers = "Ten readers replay a stream", 10
	p50 := report.Figure{Title: title + ": a live queue's confirm latency over its quiet one, p50", Unit: report.Factor, Bound: 2}
	p99 := report.Figure{Title: title + ": the same, p99", Unit: report.Factor, Bound: 2}
	rate := report.Figure{Title: title + ": their rate together, 1 KiB", Unit: report.Rate}
	measure := func(t *trial) {
		s := logged(kib).startUnconsumed(t, "")
		_, err := s.Fill(flow.Bound{Count: t.count(1_000_000)})
		t.must(err)
		s.Abandon()
		t.settledDisk()
		t.repeat(func() {
			quiet, busy := t.confirmLatencies(), flow.Stats{}
			s.Flow = flow.New(t.ctx, flow.Shape{Size: kib, Unordered: true})
			defer s.Abandon()
			t.recordRate(rate, func() (flow.Stats, error) {
				return s.Drain(func() (err error) {
					for range readers {
						err = errors.Join(err, s.subscribe())
					}
					busy = t.confirmLatencies()
					return err
				})
			})
			t.record(p50, busy.Percentile(50).Seconds()/quiet.Percentile(50).Seconds())
			t.record(p99, busy.Percentile(99).Seconds()/quiet.Percentile(99).Seconds())
		})
	}
	return Workload{Name: "stream-readers", figures: []report.Figure{p50, p99, rate}, alone: true, onlyWarren: true, measure: measure}
}

// withChannel lends a channel of the client library for the length of a call.
func (t *trial) withChannel(use func(*amqp.Channel)) {
	conn, err := t.dialLibrary()
	t.must(err)
	defer func() { _ = conn.Close() }() // The verdict rests on what was measured.
	ch, err := conn.Channel()
	t.must(err)
	use(ch)
}
