// Package engine is the broker without its wire formats. It has what shares a vhost's lock: exchanges, queues,
// connections, sessions and consumers. The packages queue, routing, catalog, auth and stats do the parts that need no
// lock of their own.
//
// A message goes through publish.go, dispatch.go and settlement.go, and through deadletter.go if it dies.
// On the way it may wait (delay.go), be taken back (timeout.go), or turn out to be a second copy (deduplication.go).
// A stream's messages stay when they are delivered: see stream.go.
//
// One lock guards everything in a vhost, and all that one critical section writes to the store is atomic: see
// critical_section.go. Protocols take the lock once for each socket read, not for each message. Locks are taken in this order:
// Engine.mu, a vhost's, and then the store's or that of a client's output buffer. locks.go says how a critical section
// gets the locks of several vhosts.
package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine/cpushare"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
)

// DefaultVhost is made with a new data folder, and holds the event exchange.
const DefaultVhost = "/"

const defaultDescription = "Default virtual host"

// CommitIndex is a position in the log. An operation's changes are safe once the log is committed up to its index.
type CommitIndex = store.Index

// Config is what an Engine is opened with.
type Config struct {
	Logger *slog.Logger
	// Node is the broker's name, for traces.
	Node string
	// Admin, if it has a name, is made an administrator with this password at every start.
	Admin Credentials
	// AnonymousUser, unless it is empty, is who a client without credentials acts as.
	AnonymousUser string
	// MaxMessageBytes limits a message's body.
	MaxMessageBytes int
	// MaxTransactionBytes limits what a transaction holds before its last message. See also Connection.Begin.
	MaxTransactionBytes int
	// MaxConnections limits the connections of all protocols together.
	MaxConnections int
	// CacheBytes is the memory that all queues and transactions share for messages. The rest are on disk.
	CacheBytes int64
	// TrackedBytes is the memory that all sessions share to keep track of unacknowledged deliveries.
	TrackedBytes int64
	// RetainedBytes limits the retained messages of all vhosts.
	RetainedBytes int64
	// MQTTSessionBytes limits the records of the MQTT 5 sessions of all vhosts.
	MQTTSessionBytes int64
	// IDBytes is the memory that all queues and exchanges share for the ids that they deduplicate by.
	IDBytes int64
	// QuotaBytes, unless it is zero, replaces the quota of work for one critical section.
	QuotaBytes int
	// HoldsLease, if set, reports whether this node is sure that no other leads. While it is not, nothing is delivered.
	// It is called for each critical section, and must not block.
	HoldsLease func(now time.Time) bool
	// Budget, if set, is asked before a large body is delivered.
	Budget Budget
	// NoQueueExpiry turns x-expires off, for a model of a topology.
	NoQueueExpiry bool
}

// Engine is a running broker's state. It is safe for concurrent use.
type Engine struct {
	config        Config
	store         *store.Store
	cache         queue.Cache
	events        eventStream
	alarms        alarms
	churn         stats.Churn
	imports       importTable
	fairness      fairness
	lastLockOrder atomic.Uint64
	tails         atomic.Int32
	// tracked counts the entries that TrackedBytes is for.
	tracked                atomic.Int64
	retainedBytes, idBytes atomic.Int64
	mqttSessionBytes       atomic.Int64
	// parked counts messages by ParkedReasons, damaged the messages that were damaged on disk, and panics those that were recovered.
	parked          [len(ParkedReasons)]atomic.Uint64
	damaged, panics atomic.Uint64
	// histories counts those that took room when they were last sampled.
	histories atomic.Int64
	// bulkWrite lets one long operation at a time store a quota of messages. It is taken with no vhost locked.
	bulkWrite  sync.Mutex
	readSlots  readSlots
	processors cpushare.Sharer
	// backups and restores each run one at a time.
	backups, restores job
	// workers has the vhosts' goroutines, which end once their vhosts are closed.
	workers sync.WaitGroup
	// connected counts the connections that have a client, and the sessions of those that have none.
	connected sync.WaitGroup
	// stopping says that connections now end because of a shutdown, and not by their clients' doing.
	stopping       atomic.Bool
	shovelsChanged chan struct{}
	shovelChanges  atomic.Uint64

	mu          sync.RWMutex // guards the fields below
	vhosts      map[string]*vhost
	accounts    map[string]*account
	connections map[*Connection]struct{}
	parameters  map[string]catalog.Parameter
	shovels     map[string]map[string]catalog.Shovel // by vhost and name
	// What deleted vhosts had counted, so that totals never fall.
	retired         stats.Counts
	retiredSizes    stats.SizeHistogram
	retiredImported uint64
}

// Open rebuilds the broker's state from the store, which must stay open until Close returns.
func Open(s *store.Store, config Config) (*Engine, error) {
	config.QuotaBytes = cmp.Or(config.QuotaBytes, defaultQuotaBytes)
	e := newEngine(s, config)
	e.cache.Free.Store(config.CacheBytes)
	e.readSlots = newReadSlots()
	e.fairness.due = make(chan struct{}, 1)
	e.shovelsChanged = make(chan struct{}, 1)
	e.events.start(e)
	seeded, err := e.recover()
	if err != nil {
		e.halt()
		return nil, fmt.Errorf("reading the stored topology: %w", err)
	}
	if err := e.seed(!seeded); err != nil {
		e.Close()
		return nil, fmt.Errorf("setting up the first account: %w", err)
	}
	return e, nil
}

func newEngine(s *store.Store, config Config) *Engine {
	return &Engine{
		config:      config,
		store:       s,
		vhosts:      map[string]*vhost{},
		accounts:    map[string]*account{},
		connections: map[*Connection]struct{}{},
		parameters:  map[string]catalog.Parameter{},
		shovels:     map[string]map[string]catalog.Shovel{},
	}
}

// Stop refuses new connections and asks the open ones to end. Auto-delete queues outlive them.
func (e *Engine) Stop() {
	e.stopping.Store(true)
	e.mu.RLock()
	defer e.mu.RUnlock()
	for c := range e.connections {
		c.client.Disconnect(ErrShutdown)
	}
}

// AwaitConnections follows Stop. It returns when every connection has given back what it held.
func (e *Engine) AwaitConnections() { e.connected.Wait() }

// Close ends the engine's own work, and hands over to the next. The store can then be closed, or given to another Engine.
func (e *Engine) Close() {
	e.halt()
	e.handOver()
}

func (e *Engine) halt() {
	e.Stop()
	e.events.stop()
	for _, v := range e.allVhosts() {
		v.lock(nil)
		v.closed = ErrShutdown
		v.deadlines.timer.stop()
		for node := range v.router.Queues() {
			node.Value.timer.stop()
			node.Value.memory.stopTimer()
		}
		for node := range v.router.Exchanges() {
			node.Value.memory.stopTimer()
		}
		v.unlock()
	}
	e.workers.Wait()
}

// MaxMessageBytes is the limit on a message's body.
func (e *Engine) MaxMessageBytes() int { return e.config.MaxMessageBytes }

// MaxTransactionBytes is the limit on what a transaction holds.
func (e *Engine) MaxTransactionBytes() int { return e.config.MaxTransactionBytes }

// CheckMessageSize refuses a body that is over the limit. Protocols ask before they read one.
func (e *Engine) CheckMessageSize(size uint64) error {
	if size <= uint64(e.config.MaxMessageBytes) {
		return nil
	}
	return refuse(Precondition, "message size %d is larger than configured max size %d (--max-message-size)",
		size, e.config.MaxMessageBytes)
}

// Committed is the index up to which the log is committed.
func (e *Engine) Committed() CommitIndex { return e.store.Committed() }

// Notify calls f once: when the index is committed, or with an error when it never will be. It may do so before it
// returns. f must not block.
func (e *Engine) Notify(commit CommitIndex, f func(error)) { e.store.Notify(commit, f) }

// Wait returns when the index is committed.
func (e *Engine) Wait(commit CommitIndex) error {
	if commit <= e.store.Committed() {
		return nil
	}
	if err := e.store.Wait(commit); err != nil {
		return refuse(Unavailable, "the change could not be stored: %v", err)
	}
	return nil
}

// Probe fails if the engine is stopping, or if what has been written so far cannot be stored.
func (e *Engine) Probe() error {
	if e.stopping.Load() {
		return ErrShutdown
	}
	return e.Sync()
}

// Sync returns once all that has been written so far is stored.
func (e *Engine) Sync() error { return e.Wait(e.store.Begin().End()) }

func (e *Engine) allVhosts() []*vhost {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.vhosts))
}

func (e *Engine) vhost(name string) (*vhost, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.vhostLocked(name)
}

func (e *Engine) vhostLocked(name string) (*vhost, error) {
	v := e.vhosts[name]
	if v == nil {
		return nil, refuse(NotFound, "vhost '%s' not found", name)
	}
	return v, nil
}

// inspect reads a vhost in one critical section, even if it is closed.
func inspect[T any](e *Engine, vhostName string, read func(*vhost) (T, error)) (result T, err error) {
	v, err := e.vhost(vhostName)
	if err != nil {
		return result, err
	}
	v.lock(nil)
	defer v.unlock()
	return read(v)
}

// run is the vhost's run, for the broker's own work in the vhost of that name.
func (e *Engine) run(vhostName string, operation func(*vhost) error) error {
	v, err := e.vhost(vhostName)
	if err != nil {
		return err
	}
	return v.run(nil, operation)
}

// update makes a change under the engine's lock, and returns once it is stored.
func (e *Engine) update(change func() error) error {
	err := func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		return change()
	}()
	if err != nil {
		return err
	}
	return e.Sync()
}

// write changes the store outside any critical section, for what belongs to no vhost.
func (e *Engine) write(change func(store.Tx)) CommitIndex {
	tx := e.store.Begin()
	change(tx)
	return tx.End()
}

func (e *Engine) put(r catalog.Record)    { e.write(func(tx store.Tx) { catalog.Put(tx, r) }) }
func (e *Engine) remove(r catalog.Record) { e.write(func(tx store.Tx) { tx.Delete(r.Key()) }) }
