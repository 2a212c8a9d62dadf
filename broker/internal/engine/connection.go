package engine

import (
	"cmp"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

// Client is a protocol's side of a Connection. Its methods must not block or wait for the engine.
type Client interface {
	// Flush sends what Sink methods have buffered. It is called with no vhost locked.
	Flush()
	// FlushSoon is Flush by another goroutine, so that more can gather meanwhile.
	FlushSoon()
	// Disconnect makes the client's own goroutine tell it why, and close the Connection.
	Disconnect(reason error)
	// Reason gives the first reason that Disconnect was given, or else the fallback.
	Reason(fallback error) error
	// Admitted gives the client its Connection. From then on it may call Alarm, ChargeMemory and HoldsMuchMemory.
	Admitted(*Connection)
	// Stats may be called from any goroutine.
	Stats() ClientStats
}

// ClientStats is what a protocol knows about a connection's present state.
type ClientStats struct {
	BytesReceived, BytesSent uint64
	// Blocked says that an alarm keeps the client from publishing.
	Blocked bool
}

// Peer describes the far end of a connection, for those who list it.
type Peer struct {
	Protocol      string
	Remote, Local netip.AddrPort
	Mechanism     string
	// TLSVersion and TLSCipher are empty without TLS, and CertificateSubject without a client certificate.
	TLSVersion, TLSCipher, CertificateSubject string
	// ClientID stands for {client_id} in topic permissions.
	ClientID             string
	Properties           message.Table
	Heartbeat            time.Duration
	FrameMax, ChannelMax int
	// Shovel is set in place of the addresses for an end of one of this broker's shovels, and names that end.
	Shovel string
}

// Name is how the management API knows the connection.
func (p *Peer) Name() string {
	if p.Shovel != "" {
		return p.Shovel
	}
	return p.Remote.String() + " -> " + p.Local.String()
}

// Connection is one user's connection to one vhost. Each of its methods checks that user's permissions. Those that
// change the topology return once the change is stored, along with all that the connection did before.
type Connection struct {
	vhost    *vhost
	account  *account
	username string
	client   Client // nil for a request-scoped connection
	peer     Peer
	opened   time.Time
	// unthrottled counts the bytes that it has stored since it last checked whether the disk keeps up.
	unthrottled atomic.Int64
	written     commitMark // see LastWrite

	// Guarded by the vhost's lock.
	sessions            map[*Session]struct{}
	exclusive           map[*liveQueue]struct{}
	topics              auth.TopicChecker
	unflushed           bool
	congested           bool
	blocked             blockedConsumers // the consumers that wait for the congestion to end
	resumed             chan struct{}    // closed by Resume, if a publisher waits for it
	noBackPressureUntil int64
	// transactions has those from Begin that hold messages, and transactionBytes their size.
	transactions     map[*Transaction]struct{}
	transactionBytes int
}

// ConnectForRequest gives a Connection for the length of one request. It is not listed, counts against no
// limit, and cannot consume or own a queue. It needs no Close, but its sessions do.
func (e *Engine) ConnectForRequest(id Identity, vhostName string) (*Connection, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.newConnection(id, vhostName)
}

func (e *Engine) newConnection(id Identity, vhostName string) (*Connection, error) {
	username := id.User().Name
	v := e.vhosts[vhostName]
	if v == nil || !v.acl.Admits(username) || e.accounts[username] != id.account {
		return nil, e.refuseVhost(id, vhostName)
	}
	return &Connection{vhost: v, account: id.account, username: username, opened: time.Now(),
		topics: auth.TopicChecker{Username: username, Vhost: v.name}}, nil
}

// Connect admits a client to a vhost.
func (e *Engine) Connect(id Identity, vhostName string, peer Peer, client Client) (*Connection, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping.Load() {
		return nil, ErrShutdown
	}
	c, err := e.newConnection(id, vhostName)
	if err != nil {
		return nil, err
	}
	if err := e.checkConnectionLimits(c); err != nil {
		return nil, err
	}
	c.client, c.peer, c.topics.ClientID = client, peer, peer.ClientID
	client.Admitted(c)
	e.connections[c] = struct{}{}
	e.connected.Add(1)
	c.vhost.connections++
	c.account.connections++
	e.churn.ConnectionsOpened.Add(1)
	e.events.emit("user.authentication.success", c.username, func() fields {
		return fields{"name": c.username, "connection_name": peer.Name(), "auth_mechanism": peer.Mechanism, "peer_host": peer.Remote.Addr().String()}
	})
	c.emit("connection.created")
	return c, nil
}

func (e *Engine) checkConnectionLimits(c *Connection) error {
	userLimits, vhostLimits := c.account.user.Load().Limits, c.vhost.spec.Limits
	switch {
	case c.username == e.config.Admin.Username && len(e.connections) < e.config.MaxConnections+adminConnections:
		return nil
	case len(e.connections) >= e.config.MaxConnections:
		return refuse(NotAllowed, "connection refused: node connection limit (%d) is reached (--max-connections)",
			e.config.MaxConnections)
	case vhostLimits.Reached(catalog.LimitConnections, c.vhost.connections):
		return refuse(NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached",
			c.vhost.name, c.username, vhostLimits[catalog.LimitConnections])
	case userLimits.Reached(catalog.LimitConnections, c.account.connections):
		return refuse(NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached",
			c.username, userLimits[catalog.LimitConnections])
	}
	return nil
}

// adminConnections is how far past the broker's limit the configured administrator may connect,
// so that the operator can still manage a full broker.
const adminConnections = 64

func (c *Connection) emit(key string) {
	c.vhost.engine.events.emit(key, c.username, func() fields {
		return fields{"name": c.peer.Name(), "vhost": c.vhost.name, "user": c.username, "protocol": c.peer.Protocol,
			"peer_host": c.peer.Remote.Addr().String(), "peer_port": int(c.peer.Remote.Port())}
	})
}

// Close ends the transactions and sessions, and deletes the exclusive queues. It must be called exactly once.
func (c *Connection) Close() {
	v, e := c.vhost, c.vhost.engine
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.connections, c)
		e.connected.Done()
		v.connections--
		c.account.connections--
		e.churn.ConnectionsClosed.Add(1)
		c.emit("connection.closed")
	}()
	v.lock(c)
	defer v.unlock()
	for t := range c.transactions {
		t.dropPublishes()
	}
	for s := range c.sessions {
		s.cancelAll()
	}
	for s := range c.sessions {
		s.close()
	}
	for q := range c.exclusive {
		_ = q.flushContendedDeadLetters() // a closed vhost is no reason to keep the queue
		if q.delete(c.username); v.QuotaUsed() {
			_ = v.yield()
		}
	}
}

// LastWrite is reached once all that the connection has done is stored, its acknowledgements included.
func (c *Connection) LastWrite() CommitIndex { return c.written.load() }

// Sync returns once LastWrite is reached.
func (c *Connection) Sync() error { return c.vhost.engine.Wait(c.LastWrite()) }

// Resume says that the client has room again, after a Sink said that it had none.
func (c *Connection) Resume() {
	c.vhost.lock(nil)
	defer c.vhost.unlock()
	c.congested = false
	if c.resumed != nil {
		close(c.resumed)
		c.resumed = nil
	}
	c.blocked.unblock()
}

// throttle waits while the disk is far behind, if this connection has stored enough to be part of the cause.
func (c *Connection) throttle() {
	if c.unthrottled.Load() >= throttleBytes {
		c.unthrottled.Store(0)
		c.vhost.engine.store.Throttle()
	}
}

// run is the vhost's run, for an operation of this connection.
func (c *Connection) run(operation func(*vhost) error) error { return c.vhost.run(c, operation) }

// update is run, and returns once the operation is stored. It also waits for earlier changes to the
// topology, since finding an object already there must not promise more than is stored.
func (c *Connection) update(operation func(*vhost) error) error {
	err := c.run(operation)
	return cmp.Or(err, c.vhost.engine.Wait(max(c.written.load(), c.vhost.topologyCommit.load())))
}

func (c *Connection) needFlush() {
	if !c.unflushed {
		c.unflushed = true
		c.vhost.unflushed = append(c.vhost.unflushed, c)
	}
}

// endReason gives why the connection has been told to end, or nil.
func (c *Connection) endReason() error {
	switch {
	case c.vhost.engine.stopping.Load():
		return ErrShutdown
	case c.client == nil:
		return nil
	}
	return c.client.Reason(nil)
}

// endsForShutdown reports whether the connection ends because a node stops. That is not the client's doing,
// so it deletes no durable auto-delete queue and counts against no delivery limit.
func (c *Connection) endsForShutdown() bool { return errors.Is(c.endReason(), ErrShutdown) }
