package sessions

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/controllers/internal/conditions"
)

const (
	// SlotsPerBroker is how many resources of one Broker are reconciled at once. Each controller has several
	// times as many workers, so a broker that hangs cannot take them all.
	SlotsPerBroker = 16
	// stuckAfter is how long no slot may have come free before workers stop waiting for one.
	stuckAfter = 250 * time.Millisecond
)

// Slots is the semaphore for the reconciliations of one Broker's resources.
type Slots struct {
	*semaphore.Weighted
	lastAcquired atomic.Pointer[time.Time]
}

// NewSlots gives slots that are all free.
func NewSlots() *Slots {
	s := &Slots{Weighted: semaphore.NewWeighted(SlotsPerBroker)}
	s.lastAcquired.Store(new(time.Now()))
	return s
}

// AcquireUnlessStuck waits for one slot for as long as others are getting one. Otherwise it postpones the
// reconciliation, which frees its worker for other Brokers.
func (s *Slots) AcquireUnlessStuck(ctx context.Context) error {
	for acquired := s.TryAcquire(1); !acquired; {
		deadline := s.lastAcquired.Load().Add(stuckAfter)
		if time.Now().After(deadline) || ctx.Err() != nil {
			return conditions.Postponed(2 * stuckAfter)
		}
		waiting, cancel := context.WithDeadline(ctx, deadline)
		acquired = s.Acquire(waiting, 1) == nil
		cancel()
	}
	s.lastAcquired.Store(new(time.Now()))
	return nil
}
