package controllers

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// connection is how the resources of one Broker reach it. The Broker controller replaces it whole.
type connection struct {
	// session is nil when there is nothing to connect to.
	session  *brokerclient.Session
	endpoint brokerclient.Endpoint
	address  workload.Address
	gate     *gate
	// outage is the budget for reporting the present or next outage.
	outage *rate.Limiter
}

// connections has an entry for each Broker that its controller has looked at.
type connections struct {
	mu       sync.RWMutex // guards byBroker
	byBroker map[types.NamespacedName]connection
}

func (c *connections) get(broker types.NamespacedName) (connection, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	conn, known := c.byBroker[broker]
	return conn, known
}

// set closes the session that it replaces. A nil connection forgets the Broker.
func (c *connections) set(broker types.NamespacedName, conn *connection) {
	c.mu.Lock()
	old := c.byBroker[broker].session
	if c.byBroker == nil {
		c.byBroker = map[types.NamespacedName]connection{}
	}
	delete(c.byBroker, broker)
	if conn != nil {
		c.byBroker[broker] = *conn
	}
	c.mu.Unlock()
	if old != nil && (conn == nil || conn.session != old) {
		old.Close()
	}
}

func (c *connections) closeAll() {
	c.mu.Lock()
	all := c.byBroker
	c.byBroker = nil
	c.mu.Unlock()
	for _, conn := range all {
		if conn.session != nil {
			conn.session.Close()
		}
	}
}

const (
	// gateSlots is how many resources of one Broker are reconciled at once. Each kind has several
	// times as many workers, so a broker that hangs cannot take them all.
	gateSlots = 16
	workers   = 4 * gateSlots
	// gateStuck is how long a gate may let nobody in before workers stop waiting at it.
	gateStuck = 250 * time.Millisecond
)

// gate limits the reconciles under way for one Broker.
type gate struct {
	slots     chan struct{}
	lastEntry atomic.Pointer[time.Time]
}

func newGate() *gate {
	g := &gate{slots: make(chan struct{}, gateSlots)}
	g.lastEntry.Store(new(time.Now()))
	return g
}

// enter waits for a slot for as long as others are getting one.
func (g *gate) enter() bool {
	for {
		// A free slot must win even when the gate has long been idle.
		patience := max(time.Millisecond, gateStuck-time.Since(*g.lastEntry.Load()))
		select {
		case g.slots <- struct{}{}:
			g.lastEntry.Store(new(time.Now()))
			return true
		case <-time.After(patience):
			if len(g.slots) == gateSlots && time.Since(*g.lastEntry.Load()) >= gateStuck {
				return false
			}
		}
	}
}

func (g *gate) leave() { <-g.slots }
