// Package flow drives numbered messages from publishers to consumers, in any protocol, and fails
// when one is lost, repeated or reordered.
package flow

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// stallTimeout is how long nothing may move before messages count as lost.
const stallTimeout = 30 * time.Second

// Publisher is one publishing connection.
type Publisher interface {
	// Send publishes at least one and at most n messages, stamped from first on, and says how many.
	Send(first Stamp, n int) (int, error)
	// Listen reports each further count of confirmed messages, until the connection ends.
	Listen(confirmed func(n int)) error
	// Close ends the connection, and so any Send or Listen.
	io.Closer
}

// Consumer is one consuming connection.
type Consumer interface {
	// Receive hands every delivery to the sink, until the connection ends.
	Receive(*Sink) error
	// Close ends the connection, and so any Receive.
	io.Closer
}

// Shape says what a flow sends and where it should arrive.
type Shape struct {
	Producers int  // how many publishers will be added; 0 means 1
	Size      int  // bytes in a body, StampSize or more
	Copies    int  // deliveries of each message; 0 means 1
	InFlight  int  // unconfirmed messages allowed to a publisher; 0 means no confirms
	Shared    bool // a publisher's messages are shared out, so each subscription sees only some
	Unordered bool // messages may overtake each other
	PerSecond int  // a fixed pace, at which each message's latency is taken; 0 means flat out
}

// Bound ends a run after a time, or after each publisher has sent a count.
type Bound struct {
	Time  time.Duration
	Count int
}

// Stats describes one run.
type Stats struct {
	Messages   uint64          // deliveries, or for a fill, confirms
	Elapsed    time.Duration   // from the first message sent to the last one accounted for
	WorstStall time.Duration   // the longest that a publisher went without sending
	Latencies  []time.Duration // sorted; only at a fixed pace
}

// Rate gives messages a second.
func (s Stats) Rate() float64 { return float64(s.Messages) / s.Elapsed.Seconds() }

// Percentile gives the latency that p percent of the messages stayed within.
func (s Stats) Percentile(p int) time.Duration { return s.Latencies[(len(s.Latencies)-1)*p/100] }

// Flow is a set of connections and the account of all that passed between them. Numbering carries on
// from run to run. Its methods are for one goroutine.
type Flow struct {
	shape     Shape
	ctx       context.Context
	fail      context.CancelCauseFunc
	producers []*producer
	added     int            // producers that have their publisher
	closers   []func()       // one for each connection
	closing   atomic.Bool    // while set, a connection's end is no failure
	readers   sync.WaitGroup // a goroutine for each connection, ended by Disconnect
}

// New makes a flow with no connections. The caller must Close it.
func New(ctx context.Context, shape Shape) *Flow {
	shape.Producers, shape.Copies = max(shape.Producers, 1), max(shape.Copies, 1)
	f := &Flow{shape: shape}
	f.ctx, f.fail = context.WithCancelCause(ctx)
	for id := range shape.Producers {
		f.producers = append(f.producers, newProducer(uint64(id), shape))
	}
	return f
}

// AddPublisher takes over a publishing connection.
func (f *Flow) AddPublisher(out Publisher) {
	p := f.producers[f.added]
	f.added++
	p.out = out
	f.serve("publisher", out, func() error { return out.Listen(p.confirm) })
}

// AddConsumer takes over a consuming connection with that many subscriptions.
func (f *Flow) AddConsumer(in Consumer, subscriptions int) {
	sink := newSink(f, subscriptions)
	f.serve("consumer", in, func() error { return in.Receive(sink) })
}

func (f *Flow) serve(role string, conn io.Closer, read func() error) {
	hangUp := sync.OnceFunc(func() { _ = conn.Close() }) // The verdict rests on the messages, not on the goodbye.
	f.closers = append(f.closers, hangUp)
	f.readers.Go(func() {
		defer context.AfterFunc(f.ctx, hangUp)()
		if err := read(); !f.closing.Load() {
			f.fail(fmt.Errorf("%s: %w", role, err))
		}
	})
}

// Run publishes within the window until the bound, then waits for every confirm and delivery.
func (f *Flow) Run(bound Bound) (Stats, error) {
	return f.measure(f.delivered, func(p *producer) error { return p.run(f.ctx, bound) })
}

// Fill publishes until the bound with no regard to consumers, then waits for every confirm.
func (f *Flow) Fill(bound Bound) (Stats, error) {
	return f.measure(f.confirmed, func(p *producer) error { return p.fill(f.ctx, bound) })
}

// Drain calls subscribe, which adds the consumers, and waits for all that Fill sent.
func (f *Flow) Drain(subscribe func() error) (Stats, error) {
	start, before := time.Now(), f.delivered()
	if err := subscribe(); err != nil {
		return Stats{}, err
	}
	_, err := f.measure(f.delivered, func(p *producer) error { return p.awaitDeliveries(f.ctx) })
	return Stats{Messages: f.delivered() - before, Elapsed: time.Since(start)}, err
}

func (f *Flow) measure(count func() uint64, work func(*producer) error) (Stats, error) {
	start, before := time.Now(), count()
	done := make(chan struct{})
	var watchdog, workers sync.WaitGroup
	watchdog.Go(func() { f.watch(done) })
	for _, p := range f.producers {
		workers.Go(func() {
			if err := work(p); err != nil {
				f.fail(err)
			}
		})
	}
	workers.Wait()
	stats := Stats{Messages: count() - before, Elapsed: time.Since(start)}
	close(done)
	watchdog.Wait()
	for _, p := range f.producers {
		stats.WorstStall = max(stats.WorstStall, p.worstStall)
		stats.Latencies = append(stats.Latencies, p.clock.take()...)
	}
	slices.Sort(stats.Latencies)
	return stats, context.Cause(f.ctx)
}

// watch fails the flow when nothing moves, which is how a loss at the very end shows.
func (f *Flow) watch(done <-chan struct{}) {
	for {
		before := f.delivered() + f.confirmed()
		select {
		case <-done:
			return
		case <-time.After(stallTimeout):
		}
		if f.delivered()+f.confirmed() == before {
			sent := f.sum(func(p *producer) uint64 { return p.sent.Load() })
			f.fail(fmt.Errorf("messages lost or stuck: nothing moved for %v, with %d sent, %d confirmed and %d of %d deliveries made",
				stallTimeout, sent, f.confirmed(), f.delivered(), sent*uint64(f.shape.Copies)))
			return
		}
	}
}

func (f *Flow) delivered() uint64 {
	return f.sum(func(p *producer) uint64 { return p.delivered.Load() })
}

func (f *Flow) confirmed() uint64 {
	return f.sum(func(p *producer) uint64 { return p.confirmed.Load() })
}

func (f *Flow) sum(of func(*producer) uint64) (total uint64) {
	for _, p := range f.producers {
		total += of(p)
	}
	return total
}

// Disconnect closes the connections and keeps the account, so that a broker can restart.
func (f *Flow) Disconnect() {
	f.closing.Store(true)
	defer f.closing.Store(false)
	for _, hangUp := range f.closers {
		hangUp()
	}
	f.readers.Wait()
	f.closers, f.added = nil, 0
}

// Abandon is for messages that are not meant to arrive. It disconnects, drops the account, and gives how many were confirmed.
func (f *Flow) Abandon() (confirmed uint64) {
	f.Disconnect()
	confirmed, f.producers = f.confirmed(), nil
	return confirmed
}

// Close disconnects, and gives the verdict: nil if every message sent arrived as often as it should.
func (f *Flow) Close() error {
	f.Disconnect()
	for _, p := range f.producers {
		if err := p.audit(); err != nil {
			f.fail(err)
		}
	}
	defer f.fail(nil)
	return context.Cause(f.ctx)
}
