package engine

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// rig is an engine on a store, with one connection and session of guest's.
type rig struct {
	store      *store.Store
	engine     *Engine
	connection *Connection
	session    *Session
	client     *fakeClient
}

// fakeClient stands in for a protocol.
type fakeClient struct {
	delivered int
	lastTag   uint64
	full      bool
}

func (c *fakeClient) Flush()                 {}
func (c *fakeClient) FlushSoon()             {}
func (c *fakeClient) Disconnect(error)       {}
func (c *fakeClient) Reason(err error) error { return err }
func (c *fakeClient) Stats() ClientStats     { return ClientStats{} }
func (c *fakeClient) Cancelled(*Consumer)    {}

func (c *fakeClient) Deliver(_ *Consumer, d *Delivery) bool {
	c.delivered, c.lastTag = c.delivered+1, d.Tag
	return !c.full
}

func openRig(dir string, options store.Options, cacheBytes int64) (r *rig, err error) {
	r = &rig{client: &fakeClient{}}
	options.Logger = slog.New(slog.DiscardHandler)
	if r.store, err = store.Open(dir, options); err != nil {
		return nil, err
	}
	config := Config{Logger: options.Logger, MaxMessageBytes: 1 << 20, MaxTransactionBytes: 1 << 20, MaxConnections: 10, CacheBytes: cacheBytes,
		TrackedBytes: 64 << 20}
	if r.engine, err = Open(r.store, config); err != nil {
		_ = r.store.Close()
		return nil, err
	}
	identity, err := r.engine.Login(Credentials{guest, guest}, netip.IPv6Loopback())
	if err == nil {
		r.connection, err = r.engine.Connect(identity, DefaultVhost, Peer{}, r.client)
	}
	if err == nil {
		r.session, err = r.connection.OpenSession(1, r.client)
	}
	return r, err
}

func (r *rig) close() error {
	r.engine.Stop()
	r.connection.Close()
	r.engine.Close()
	return r.store.Close()
}

func startRig(t *testing.T) *rig {
	t.Helper()
	r, err := openRig(t.TempDir(), store.Options{}, 32<<20)
	must(t, err)
	t.Cleanup(func() { must(t, r.close()) })
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func publication(exchange, key string, deliveryMode uint8, body []byte) Publication {
	properties := message.Properties{Present: message.DeliveryMode, DeliveryMode: deliveryMode}
	return Publication{Message: message.Message{Exchange: exchange, RoutingKey: []byte(key), Properties: properties.Encode(), Body: body}}
}
