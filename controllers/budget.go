package controllers

import (
	"time"

	"golang.org/x/time/rate"
)

// These limits are stated in docs/operator.md. Each is a rate per second and a burst.

// newCountBudget limits, over all Brokers, the status writes that only refresh a count or a list of what is missing.
func newCountBudget() *rate.Limiter { return rate.NewLimiter(10, 200) }

// newOutageBudget limits, for one outage of one Broker, the status writes that report it.
func newOutageBudget() *rate.Limiter { return rate.NewLimiter(50, 300) }

// newEventBudget limits the Events of one type about the resources of one Broker.
func newEventBudget(warnings bool) *rate.Limiter {
	if warnings {
		return rate.NewLimiter(10, 300)
	}
	return rate.NewLimiter(2, 120)
}

// newRepairBudget limits how often one resource's object is repaired.
func newRepairBudget(removesItself bool) *rate.Limiter {
	if removesItself {
		return rate.NewLimiter(rate.Every(10*time.Second), 3)
	}
	return rate.NewLimiter(1, 20)
}

// turn is a resource's place in the queue for a budget. It keeps its place while it waits.
type turn struct {
	budget *rate.Limiter
	at     time.Time
}

// take uses the turn and gives zero, or gives how long it is until the turn comes.
func (t *turn) take(budget *rate.Limiter) time.Duration {
	if t.budget != budget {
		delay := budget.Reserve().Delay()
		t.budget, t.at = budget, time.Now().Add(delay)
	}
	if wait := time.Until(t.at); wait > 0 {
		return wait
	}
	t.budget = nil
	return 0
}

// grace is a pause that begins when it is first asked about.
type grace struct{ since time.Time }

// left is zero or less once the pause is over.
func (g *grace) left(length time.Duration) time.Duration {
	if g.since.IsZero() {
		g.since = time.Now()
	}
	return length - time.Since(g.since)
}
