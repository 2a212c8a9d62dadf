package flow

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// wire stands between a publisher and a consumer, and does to each message what a test says.
type wire struct {
	deliver   func(sequence uint64) []sent
	delivered chan sent
	closed    chan struct{}
	close     func()
}

type sent struct {
	subscription int
	sequence     uint64
	size         int
}

func to(subscription int, sequences ...uint64) (all []sent) {
	for _, sequence := range sequences {
		all = append(all, sent{subscription, sequence, StampSize})
	}
	return all
}

func faithful(n uint64) []sent { return to(0, n) }

func start(t *testing.T, shape Shape, deliver func(uint64) []sent) (*Flow, *wire) {
	shape.Size = StampSize
	w := &wire{deliver: deliver, delivered: make(chan sent, 1<<16), closed: make(chan struct{})}
	w.close = sync.OnceFunc(func() { close(w.closed) })
	f := New(t.Context(), shape)
	f.AddPublisher(w)
	return f, w
}

func (w *wire) Send(first Stamp, _ int) (int, error) {
	for _, s := range w.deliver(first.Sequence) {
		w.delivered <- s
	}
	return 1, nil
}

func (w *wire) Listen(func(int)) error {
	<-w.closed
	return io.EOF
}

func (w *wire) Receive(sink *Sink) error {
	for {
		var s sent
		select {
		case s = <-w.delivered:
		case <-w.closed:
			if len(w.delivered) == 0 {
				return io.EOF
			}
			continue
		}
		body := make([]byte, StampSize)
		Stamp{Sequence: s.sequence}.Put(body)
		sink.Deliver(s.subscription, body, s.size)
		sink.Flush()
	}
}

func (w *wire) Close() error {
	w.close()
	return nil
}

func TestVerdict(t *testing.T) {
	const last = 99
	alternate := func(n uint64) []sent { return to(int(n%2), n) }
	both := func(n uint64) []sent { return append(to(0, n), to(1, n)...) }
	for _, test := range []struct {
		name   string
		shape  Shape
		usual  func(uint64) []sent
		faults map[uint64][]sent
		want   string
	}{
		{"every message in order passes", Shape{}, faithful, nil, ""},
		{"a loss fails", Shape{}, faithful, map[uint64][]sent{5: nil}, "lost or reordered"},
		{"the loss of the last fails", Shape{}, faithful, map[uint64][]sent{last: nil}, "lost or stuck"},
		{"a repeat fails", Shape{}, faithful, map[uint64][]sent{5: to(0, 5, 5)}, "repeated"},
		{"a repeat of the last fails", Shape{}, faithful, map[uint64][]sent{last: to(0, last, last)}, "repeated"},
		{"a swap fails", Shape{}, faithful, map[uint64][]sent{5: nil, 6: to(0, 6, 5)}, "reordered"},
		{"a message never sent fails", Shape{}, faithful, map[uint64][]sent{last: to(0, last, last+1)}, "101 deliveries, not 100"},
		{"a body of another size fails", Shape{}, faithful, map[uint64][]sent{5: {{0, 5, 17}}}, "damaged"},
		{"an unknown subscription fails", Shape{}, faithful, map[uint64][]sent{5: to(2, 5)}, "unknown"},
		{"a missing confirm fails", Shape{InFlight: 10}, faithful, nil, "10 sent, 0 confirmed"},
		{"a copy for each queue passes", Shape{Copies: 2}, both, nil, ""},
		{"a missing copy fails", Shape{Copies: 2}, both, map[uint64][]sent{5: to(0, 5)}, "lost or reordered"},
		{"shared messages pass", Shape{Shared: true}, alternate, nil, ""},
		{"a shared loss fails", Shape{Shared: true}, alternate, map[uint64][]sent{5: nil}, "lost or stuck"},
		{"a shared swap fails", Shape{Shared: true}, alternate, map[uint64][]sent{5: nil, 7: to(1, 7, 5)}, "reordered"},
		{"a message for two sharers fails", Shape{Shared: true}, alternate, map[uint64][]sent{5: both(5)}, "lost or repeated"},
		{"a repeat does not hide a shared loss", Shape{Shared: true}, alternate, map[uint64][]sent{5: both(5), 9: nil}, "as many others repeated"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, w := start(t, test.shape, func(n uint64) []sent {
					if fault, ok := test.faults[n]; ok {
						return fault
					}
					return test.usual(n)
				})
				f.AddConsumer(w, 2)
				_, _ = f.Run(Bound{Count: last + 1}) // Close repeats its error.
				err := f.Close()
				if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
					t.Errorf("the verdict is %v, want %q", err, test.want)
				}
			})
		})
	}
}

func TestPublisherStopsAtTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const consumed = 400_000
		f, w := start(t, Shape{}, func(n uint64) []sent {
			if n < consumed {
				return faithful(n)
			}
			return nil
		})
		f.AddConsumer(w, 1)
		_, _ = f.Run(Bound{Time: time.Hour})
		if err := f.Close(); err == nil || f.producers[0].sent.Load() != consumed+windowDeliveries {
			t.Errorf("sent %d with the verdict %v, want a failure at %d", f.producers[0].sent.Load(), err, consumed+windowDeliveries)
		}
	})
}

func TestFillIgnoresTheWindowAndDrainAwaitsAllOfIt(t *testing.T) {
	const count = windowDeliveries + 1
	f, w := start(t, Shape{}, faithful)
	_, fillErr := f.Fill(Bound{Count: count})
	stats, drainErr := f.Drain(func() error { f.AddConsumer(w, 1); return nil })
	if err := errors.Join(fillErr, drainErr, f.Close()); err != nil || stats.Messages != count {
		t.Errorf("drained %d with the error %v, want %d", stats.Messages, err, count)
	}
}

func TestPacedRunKeepsItsPaceAndTimesEachMessage(t *testing.T) {
	f, w := start(t, Shape{PerSecond: 5000}, faithful)
	f.AddConsumer(w, 1)
	stats, err := f.Run(Bound{Count: 51})
	if err := errors.Join(err, f.Close()); err != nil {
		t.Fatal(err)
	}
	if len(stats.Latencies) != 51 || stats.Elapsed < 10*time.Millisecond || stats.Percentile(100) > stats.Elapsed {
		t.Errorf("got %+v, want 51 latencies within a run of 10 ms or more", stats)
	}
}

func TestConnectionThatEndsFailsTheRun(t *testing.T) {
	f, w := start(t, Shape{}, faithful)
	w.close()
	_, err := f.Run(Bound{Time: time.Hour})
	if !errors.Is(err, io.EOF) || !errors.Is(f.Close(), io.EOF) {
		t.Errorf("got %v, want the connection's error", err)
	}
}
