// Package sessions keeps one session with each Broker, which all its resources share.
package sessions

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Connection is how the resources of one Broker reach it. It is never changed, only replaced.
type Connection struct {
	// Session is nil while there is nothing to connect to.
	Session  *brokerclient.Session
	Endpoint brokerclient.Endpoint
	// Address is where the broker's own clients find it.
	Address credentials.Address
	Slots   *Slots
	// Census has what the policies came to in the session's last listing.
	Census *topology.Census
}

// Health is that of the session, or the zero Health without one.
func (c Connection) Health() brokerclient.Health {
	if c.Session == nil {
		return brokerclient.Health{}
	}
	return c.Session.Health()
}

// IsConnecting reports whether there is a session, and this reading of its health says nothing yet.
func (c Connection) IsConnecting(health brokerclient.Health) bool {
	return c.Session != nil && health.View == nil && health.Err == nil
}

// Pool has a Connection for each Broker that its controller has reconciled. The zero value is empty.
type Pool struct{ byBroker sync.Map }

// Get gives a Broker's connection, and whether its controller has set one.
func (p *Pool) Get(broker types.NamespacedName) (Connection, bool) {
	stored, known := p.byBroker.Load(broker)
	connection, _ := stored.(Connection)
	return connection, known
}

// Set replaces a Broker's connection, and closes the old session unless the new connection keeps it.
func (p *Pool) Set(broker types.NamespacedName, connection Connection) {
	stored, _ := p.byBroker.Swap(broker, connection)
	if old, _ := stored.(Connection); old.Session != nil && old.Session != connection.Session {
		old.Session.Close()
	}
}

// Delete closes a Broker's session, and forgets the Broker.
func (p *Pool) Delete(broker types.NamespacedName) {
	stored, _ := p.byBroker.LoadAndDelete(broker)
	if old, _ := stored.(Connection); old.Session != nil {
		old.Session.Close()
	}
}

// Close closes every session.
func (p *Pool) Close() {
	for broker := range p.byBroker.Range {
		p.Delete(broker.(types.NamespacedName))
	}
}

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
