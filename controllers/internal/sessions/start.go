package sessions

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// startPatience is how long the operator's start may wait for Brokers, in all.
const startPatience = 5 * time.Second

// Start has resources wait, when the operator starts, until their Broker has been listed and has enqueued them.
// Otherwise each is reconciled twice, and the first round takes the processors from the listing. The zero value is ready.
type Start struct {
	begin    sync.Once
	deadline time.Time
	// heard maps a Broker's name to its *signal.
	heard sync.Map
}

type signal struct {
	once sync.Once
	done chan struct{}
}

// IsOver reports whether nothing waits any more. The first call begins the start.
func (s *Start) IsOver() bool {
	s.begin.Do(func() { s.deadline = time.Now().Add(startPatience) })
	return time.Now().After(s.deadline)
}

func (s *Start) signalOf(broker types.NamespacedName) *signal {
	known, ok := s.heard.Load(broker)
	if !ok {
		known, _ = s.heard.LoadOrStore(broker, &signal{done: make(chan struct{})})
	}
	return known.(*signal)
}

// Heard ends the wait for a Broker.
func (s *Start) Heard(broker types.NamespacedName) {
	if !s.IsOver() {
		heard := s.signalOf(broker)
		heard.once.Do(func() { close(heard.done) })
	}
}

// Await returns once the Broker has been heard of, or the start is over.
func (s *Start) Await(ctx context.Context, broker types.NamespacedName) {
	if s.IsOver() {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	select {
	case <-s.signalOf(broker).done:
	case <-ctx.Done():
	}
}
