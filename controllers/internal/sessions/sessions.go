// Package sessions keeps one session with each Broker, which all its resources share.
package sessions

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Connection is how the resources of one Broker reach it. It is never changed, only replaced.
type Connection struct {
	// Session is nil while there is nothing to connect to.
	Session  *brokerclient.Session
	Endpoint brokerclient.Endpoint
	// Address is where the broker's own clients find it.
	Address credentials.Address
	Slots   *Slots
}

// Health is that of the session, or the zero Health without one.
func (c Connection) Health() brokerclient.Health {
	if c.Session == nil {
		return brokerclient.Health{}
	}
	return c.Session.Health()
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
