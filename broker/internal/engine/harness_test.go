package engine

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/testenv"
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
	// see, if set, is shown each delivery.
	see          func(*Delivery)
	disconnected error
}

func (c *fakeClient) Flush()                  {}
func (c *fakeClient) FlushSoon()              {}
func (c *fakeClient) Disconnect(reason error) { c.disconnected = reason }
func (c *fakeClient) Reason(err error) error  { return err }
func (c *fakeClient) Stats() ClientStats      { return ClientStats{} }
func (c *fakeClient) Admitted(*Connection)    {}
func (c *fakeClient) Cancelled(*Consumer)     {}

func (c *fakeClient) Deliver(_ *Consumer, d *Delivery) bool {
	if c.see != nil {
		c.see(d)
	}
	c.delivered, c.lastTag = c.delivered+1, d.Tag
	return !c.full
}

func openRig(dir string, options store.Options, changes ...func(*Config)) (r *rig, err error) {
	r = &rig{client: &fakeClient{}}
	options.Logger = slog.New(slog.DiscardHandler)
	if r.store, err = store.Open(dir, options); err != nil {
		return nil, err
	}
	config := Config{
		Logger: options.Logger, MaxMessageBytes: 1 << 20, MaxTransactionBytes: 64 << 20, MaxConnections: 10,
		CacheBytes: 32 << 20, TrackedBytes: 64 << 20, IDBytes: 64 << 20,
	}
	for _, change := range changes {
		change(&config)
	}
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

// close leaves only what is durable, as if the next start had crashed at once.
func (r *rig) close() error { return r.closeAfter(store.Tx.TakeOver) }

func (r *rig) handOver() error { return r.closeAfter(func(store.Tx) {}) }

func (r *rig) closeAfter(last func(store.Tx)) error {
	r.engine.Stop()
	r.connection.Close()
	r.engine.Close()
	r.engine.write(last)
	return r.store.Close()
}

func startRig(t *testing.T, changes ...func(*Config)) *rig {
	t.Helper()
	r, err := openRig(t.TempDir(), store.Options{}, changes...)
	must(t, err)
	t.Cleanup(func() { must(t, r.close()) })
	return r
}

var must = testenv.Must

func publication(exchange, key string, deliveryMode uint8, body []byte) Publication {
	properties := message.Properties{Present: message.DeliveryMode, DeliveryMode: deliveryMode}
	return Publication{Message: message.Message{Exchange: exchange, RoutingKey: []byte(key), Properties: properties.Encode(), Body: body}}
}

func caching(bytes int64) func(*Config) { return func(c *Config) { c.CacheBytes = bytes } }

// cramped has so little memory, and so small a quota, that a few messages take every path that many would.
func cramped(c *Config) { c.CacheBytes, c.QuotaBytes = 64<<10, 2<<10 }

func tableOf(t *testing.T, values fields) message.Table {
	t.Helper()
	table, err := message.TableOf(values)
	must(t, err)
	return table
}

func (r *rig) declare(t *testing.T, name string, args fields) {
	t.Helper()
	_, err := r.connection.DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: tableOf(t, args)})
	must(t, err)
}

// fill publishes messages whose bodies begin with their numbers, from 0.
func fill(t *testing.T, s *Session, exchange, key string, mode uint8, count, size int) {
	t.Helper()
	for first := 0; first < count; {
		var batch []Publication
		for ; first < count && len(batch)*(size+512) < 256<<10; first++ {
			body := make([]byte, size)
			binary.BigEndian.PutUint32(body, uint32(first))
			batch = append(batch, publication(exchange, key, mode, body))
		}
		_, _, err := s.Publish(batch)
		must(t, err)
	}
	must(t, s.connection.Sync())
}

func (r *rig) queue(name string) QueueState {
	state, _, _ := r.engine.Queue(DefaultVhost, name)
	return state
}

func (r *rig) awaitReady(t *testing.T, name string, count int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(name, " has ", count), func() bool { return r.queue(name).Ready == int64(count) })
}

// drainsInOrder takes all of a queue, which must hold the first so many that fill made.
func (r *rig) drainsInOrder(t *testing.T, name string, count int) {
	t.Helper()
	for i := range count + 1 {
		var got uint32
		found, err := r.session.Get(name, true, func(d *Delivery, _ int64) { got = binary.BigEndian.Uint32(d.Message.Body) })
		if must(t, err); found != (i < count) || found && got != uint32(i) {
			t.Fatalf("get %d of %d from %s: found %v, message %d", i, count, name, found, got)
		}
	}
}

// delivered counts the client's deliveries, which the vhost's worker may be adding to.
func (r *rig) delivered() int {
	v := r.connection.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	return r.client.delivered
}
