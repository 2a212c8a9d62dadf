package engine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// ClientInfo says whom a connection, a channel or a consumer belongs to.
type ClientInfo struct {
	Peer  *Peer  `json:"-"`
	Vhost string `json:"vhost"`
	User  string `json:"user"`
}

// ChannelName is how the management API knows the connection's channel of that number.
func (o ClientInfo) ChannelName(number int) string {
	return o.Peer.Name() + " (" + strconv.Itoa(number) + ")"
}

// ClientFilter picks connections. It runs with no lock held.
type ClientFilter func(ClientInfo) bool

// ConnectionState is a connection as it is now.
type ConnectionState struct {
	ClientInfo
	ClientStats
	Opened   time.Time
	Channels int
}

// ChannelState is a session as it is now. Its JSON is the management API's.
type ChannelState struct {
	ClientInfo
	Number          int           `json:"number"`
	Confirming      bool          `json:"confirm"`
	Transactional   bool          `json:"transactional"`
	Prefetch        int           `json:"prefetch_count"`
	SharedPrefetch  int           `json:"global_prefetch_count"`
	Consumers       int           `json:"consumer_count"`
	Unacked         int           `json:"messages_unacknowledged"`
	Unconfirmed     int           `json:"messages_unconfirmed"` // their confirms wait for the store
	Uncommitted     int           `json:"messages_uncommitted"`
	UncommittedAcks int           `json:"acks_uncommitted"`
	Traffic         stats.Traffic `json:"-"`
}

// ConsumerState is a consumer as it is now.
type ConsumerState struct {
	ClientInfo
	Subscription
	// SharedPrefetch is its channel's, for all consumers together.
	Channel, Prefetch, SharedPrefetch int
	// SingleActive says that its queue serves one consumer at a time, and Waiting that this is not the one.
	SingleActive, Waiting bool
	// Timeout is its consumer timeout in milliseconds, or zero. TimedOut says that it gets no messages for having missed that.
	Timeout  int64
	TimedOut bool
	// Place is nil unless it reads a stream.
	Place *StreamPlace
}

func (c *Connection) clientInfo() ClientInfo { return ClientInfo{&c.peer, c.vhost.name, c.username} }

func (s *Session) state() ChannelState {
	state := ChannelState{
		ClientInfo: s.connection.clientInfo(), Number: s.number, Prefetch: s.prefetch, SharedPrefetch: s.sharedPrefetch,
		Consumers: len(s.consumers), Unacked: s.unacked.live, Confirming: s.confirming.Load(), Traffic: s.meter.Read(s.connection.vhost.Now),
	}
	state.Unconfirmed = s.unconfirmed.count(s.connection.vhost.engine.Committed())
	if t := s.transaction; t != nil {
		state.Transactional, state.Uncommitted, state.UncommittedAcks = true, t.messages, len(t.settlements)
	}
	return state
}

func (c *Consumer) state() ConsumerState {
	active := c.queue.active
	state := ConsumerState{ClientInfo: c.session.connection.clientInfo(), Subscription: c.Subscription,
		Channel: c.session.number, Prefetch: c.prefetch, SharedPrefetch: c.session.sharedPrefetch, SingleActive: active != nil, Waiting: active != nil && active != c,
		Timeout: timeoutOf(c.queue, c), TimedOut: c.onProbation}
	if r := c.reader; r != nil {
		state.Place, state.SingleActive, state.Waiting = new(r.place()), r.name != "", r.consumers[0] != c
	}
	return state
}

func (e *Engine) selectConnections(selected ClientFilter) []*Connection {
	e.mu.RLock()
	all := slices.Collect(maps.Keys(e.connections))
	e.mu.RUnlock()
	return slices.DeleteFunc(all, func(c *Connection) bool { return !selected(c.clientInfo()) })
}

// eachConnection visits the selected connections, each under its vhost's lock.
func (e *Engine) eachConnection(selected ClientFilter, visit func(*Connection)) {
	byVhost := map[*vhost][]*Connection{}
	for _, c := range e.selectConnections(selected) {
		byVhost[c.vhost] = append(byVhost[c.vhost], c)
	}
	for v, connections := range byVhost {
		inChunks(v, connections, visit)
	}
}

func (o ClientInfo) compare(other ClientInfo) int {
	return cmp.Or(cmp.Compare(o.Vhost, other.Vhost), o.Peer.Remote.Compare(other.Peer.Remote), o.Peer.Local.Compare(other.Peer.Local))
}

// Connections gives the selected connections, sorted by vhost and address.
func (e *Engine) Connections(selected ClientFilter) (states []ConnectionState) {
	e.eachConnection(selected, func(c *Connection) {
		states = append(states, ConnectionState{c.clientInfo(), c.client.Stats(), c.opened, len(c.sessions)})
	})
	slices.SortFunc(states, func(a, b ConnectionState) int { return a.compare(b.ClientInfo) })
	return states
}

// Channels gives the sessions of the selected connections.
func (e *Engine) Channels(selected ClientFilter) (states []ChannelState) {
	e.eachConnection(selected, func(c *Connection) {
		for s := range c.sessions {
			states = append(states, s.state())
		}
	})
	slices.SortFunc(states, func(a, b ChannelState) int { return cmp.Or(a.compare(b.ClientInfo), a.Number-b.Number) })
	return states
}

// Consumers gives the consumers of the selected connections.
func (e *Engine) Consumers(selected ClientFilter) (states []ConsumerState) {
	e.eachConnection(selected, func(c *Connection) {
		for s := range c.sessions {
			for _, consumer := range s.consumers {
				states = append(states, consumer.state())
			}
		}
	})
	slices.SortFunc(states, func(a, b ConsumerState) int {
		return cmp.Or(a.compare(b.ClientInfo), a.Channel-b.Channel, cmp.Compare(a.Tag, b.Tag))
	})
	return states
}

// ClientCounts counts connections, their sessions and their consumers. A publisher is a session that has published.
type ClientCounts struct{ Connections, Channels, Publishers, Consumers int }

// CountClients counts the selected connections and their sessions.
func (e *Engine) CountClients(selected ClientFilter) (counts ClientCounts) {
	e.eachConnection(selected, func(c *Connection) {
		counts.Connections++
		counts.Channels += len(c.sessions)
		for s := range c.sessions {
			if counts.Consumers += len(s.consumers); s.meter.Total[stats.Published] > 0 {
				counts.Publishers++
			}
		}
	})
	return counts
}

// Disconnect asks the selected connections to end, and tells their clients the reason.
func (e *Engine) Disconnect(selected ClientFilter, reason string) {
	for _, c := range e.selectConnections(selected) {
		c.client.Disconnect(&Error{Forced, reason})
	}
}

// unconfirmed counts, for the management API, a session's messages whose confirms are not due yet. A confirm is due
// when the log is committed up to the index that Session.Publish gave. The protocol waits for that, and sends it.
type unconfirmed struct {
	mu       sync.Mutex // guards the fields below, since a commit index is known only after the vhost is unlocked
	batches  deque.Deque[awaitedBatch]
	messages int
}

type awaitedBatch struct {
	commit   CommitIndex
	messages int
}

func (u *unconfirmed) add(messages int, commit, reached CommitIndex) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(reached)
	switch n := u.batches.Len(); {
	case n > 0 && commit <= u.batches.At(n-1).commit:
		u.batches.At(n - 1).messages += messages
	case commit > reached:
		u.batches.Push(awaitedBatch{commit, messages})
	default:
		return
	}
	u.messages += messages
}

func (u *unconfirmed) count(reached CommitIndex) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(reached)
	return u.messages
}

func (u *unconfirmed) forget(reached CommitIndex) {
	for u.batches.Len() > 0 && u.batches.At(0).commit <= reached {
		u.messages -= u.batches.Pop().messages
	}
}
