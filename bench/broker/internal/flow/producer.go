package flow

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// The window: how far the publishers, together, may be ahead of the consumers. It starts small and
// opens with the deliveries of this run or the last, so that even a slow broker ends a run soon
// after its time is up.
const (
	windowDeliveries = 32768
	windowBytes      = 8 << 20
	windowStart      = 64 // messages, or twice the confirms in flight
	windowOpening    = 8  // deliveries that widen the window by one
)

// producer is one publisher's share of the account.
type producer struct {
	id     uint64
	shape  Shape
	out    Publisher
	window uint64 // in messages, when fully open
	clock  *clock // nil unless paced

	sent, confirmed, delivered atomic.Uint64
	fingerprint                atomic.Uint64 // the sum of scramble(sequence) over the deliveries
	moved                      chan struct{} // signalled when confirmed or delivered grows

	lastRun    uint64        // messages in the latest run
	worstStall time.Duration // in the latest run
}

func newProducer(id uint64, shape Shape) *producer {
	deliveries := min(windowDeliveries, windowBytes/shape.Size)
	p := &producer{id: id, shape: shape, moved: make(chan struct{}, 1)}
	p.window = uint64(max(deliveries/shape.Copies/shape.Producers, 1))
	if shape.PerSecond > 0 {
		p.clock = newClock(shape.PerSecond, p.window)
	}
	return p
}

func (p *producer) confirm(n int) {
	p.confirmed.Add(uint64(n))
	p.wake()
}

func (p *producer) wake() {
	select {
	case p.moved <- struct{}{}:
	default:
	}
}

func (p *producer) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-p.moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return context.Cause(ctx)
}

// arrived counts the messages whose deliveries have been made.
func (p *producer) arrived() uint64 { return p.delivered.Load() / uint64(p.shape.Copies) }

func (p *producer) awaitDeliveries(ctx context.Context) error {
	return p.await(ctx, func() bool { return p.arrived() >= p.sent.Load() })
}

func (p *producer) run(ctx context.Context, bound Bound) error {
	first := p.sent.Load()
	start := max(windowStart, 2*uint64(p.shape.InFlight), p.lastRun/windowOpening)
	err := p.publish(ctx, bound, func() uint64 {
		arrived := p.arrived()
		if p.clock != nil { // A pace that gave way to a slow broker would hide its delays.
			return arrived + p.window
		}
		return arrived + min(p.window, max(start, windowStart+(arrived-first)/windowOpening))
	})
	if err != nil {
		return err
	}
	p.lastRun = p.sent.Load() - first
	return p.awaitDeliveries(ctx)
}

func (p *producer) fill(ctx context.Context, bound Bound) error {
	return p.publish(ctx, bound, func() uint64 { return math.MaxUint64 })
}

// publish sends until the bound, never past the sequence number that edge gives, and awaits the confirms.
func (p *producer) publish(ctx context.Context, bound Bound, edge func() uint64) error {
	start, next, end := time.Now(), p.sent.Load(), uint64(math.MaxUint64)
	if bound.Count > 0 {
		end = next + uint64(bound.Count)
	}
	var limit uint64
	hasRoom := func() bool {
		limit = min(edge(), end)
		if p.shape.InFlight > 0 {
			limit = min(limit, p.confirmed.Load()+uint64(p.shape.InFlight))
		}
		return limit > next
	}
	p.worstStall = 0
	p.clock.start()
	for last := time.Duration(0); next < end && (bound.Count > 0 || last < bound.Time); {
		if err := p.await(ctx, hasRoom); err != nil {
			return err
		}
		n, err := p.out.Send(Stamp{p.id, next}, p.clock.admit(next, int(limit-next)))
		if err != nil {
			return fmt.Errorf("publishing: %w", err)
		}
		next = p.sent.Add(uint64(n))
		now := time.Since(start)
		p.worstStall, last = max(p.worstStall, now-last), now
	}
	return p.await(ctx, func() bool { return p.shape.InFlight == 0 || p.confirmed.Load() >= next })
}

// audit catches what no one subscription can see: a message that reached two of them, or none.
func (p *producer) audit() error {
	sent, copies := p.sent.Load(), uint64(p.shape.Copies)
	if got := p.delivered.Load(); got != sent*copies {
		return fmt.Errorf("messages lost or repeated: publisher %d had %d deliveries, not %d", p.id, got, sent*copies)
	}
	var want uint64
	for sequence := range sent {
		want += scramble(sequence)
	}
	if p.fingerprint.Load() != want*copies {
		return fmt.Errorf("messages of publisher %d were lost, and as many others repeated", p.id)
	}
	return nil
}
