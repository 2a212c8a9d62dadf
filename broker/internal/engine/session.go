package engine

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine/cpushare"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// Delivery is a message on its way to a client. Neither it nor the Message outlives the call that passes it, but the
// bytes that the Message points to last until the Flush or FlushSoon that follows.
type Delivery struct {
	// Tag counts the session's deliveries from 1.
	Tag         uint64
	Redelivered bool
	// Seq numbers the stored messages of one priority of a queue, from 1, and outlasts restarts and
	// failovers. It is zero for a message that is only in memory.
	Seq uint64
	// Expires is when the message would have expired in its queue, in Unix milliseconds. Zero is never.
	Expires int64
	// Settled says that the engine expects no acknowledgement.
	Settled bool
	// FromStream says that the message has its offset in the header x-stream-offset.
	FromStream bool
	// DeliveryCount is how often the message has been requeued, if its queue counts that. FailureCount is how many of
	// those deliveries failed.
	DeliveryCount, FailureCount uint32
	Message                     *message.Message
}

// Sink takes a session's deliveries. Its methods run under the vhost's lock: they append to a
// buffer, and must not block or call the engine.
type Sink interface {
	// Deliver reports whether the connection has room for more. After false, the protocol calls
	// Connection.Resume when it has.
	Deliver(*Consumer, *Delivery) (room bool)
	// Cancelled says that the broker ended a consumer: its queue is gone, or its user's access.
	Cancelled(*Consumer)
}

// Session is a channel: its consumers, their unacknowledged deliveries, and perhaps a transaction.
type Session struct {
	connection  *Connection
	number      int
	sink        Sink
	unconfirmed unconfirmed
	confirming  atomic.Bool
	// bypassesStore says that its last batch wrote nothing, as when it goes straight to consumers that do not acknowledge.
	bypassesStore atomic.Bool

	// Guarded by the vhost's lock.
	closed    bool
	consumers map[string]*Consumer
	lastTag   uint64
	unacked   unackedList
	// settledInTxUpTo is the tag of the last multiple settlement in a transaction. No open delivery lies before it.
	settledInTxUpTo uint64
	// prefetch limits each consumer started from now on; sharedPrefetch all consumers together.
	prefetch, sharedPrefetch int
	consumerUnacked          int
	blocked                  blockedConsumers // the consumers that wait for the shared prefetch, or for their FlowControl
	load                     cpushare.Load
	warned                   bool // it has been logged that it has too many unacknowledged deliveries
	transaction              *Transaction
	replyQueue               *liveQueue
	meter                    stats.Meter
	timeouts
}

// OpenSession opens a channel. The sink may be nil if the session will not consume.
func (c *Connection) OpenSession(number int, sink Sink) (*Session, error) {
	s := &Session{connection: c, number: number, sink: sink}
	if c.client == nil {
		return s, c.admitRequest()
	}
	err := c.run(func(v *vhost) error {
		limits := c.account.user.Load().Limits
		if limits.Reached(catalog.LimitChannels, int(c.account.channels.Add(1))-1) {
			c.account.channels.Add(-1)
			return refuse(NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)",
				c.username, limits[catalog.LimitChannels])
		}
		if c.sessions == nil {
			c.sessions = map[*Session]struct{}{}
		}
		c.sessions[s], v.sessions[s] = struct{}{}, struct{}{}
		v.engine.churn.ChannelsOpened.Add(1)
		s.emit("channel.created")
		return nil
	})
	return s, err
}

// admitRequest makes a handover wait for the session of a request, which may hold messages that only memory has.
func (c *Connection) admitRequest() error {
	if err := c.run(func(*vhost) error { return nil }); err != nil {
		return err
	}
	return c.vhost.engine.admitWork()
}

// admitWork makes AwaitConnections wait for Engine.connected.Done.
func (e *Engine) admitWork() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping.Load() {
		return ErrShutdown
	}
	e.connected.Add(1)
	return nil
}

// Close cancels the session's consumers, drops an open transaction, and requeues what is unacknowledged.
func (s *Session) Close() {
	s.connection.vhost.lock(s.connection)
	defer s.connection.vhost.unlock()
	s.cancelAll()
	s.close()
}

func (s *Session) cancelAll() {
	for _, consumer := range s.consumers {
		consumer.cancel()
	}
}

func (s *Session) close() {
	if s.closed {
		return
	}
	c := s.connection
	if c.client == nil {
		defer c.vhost.engine.connected.Done()
	}
	if s.transaction != nil {
		s.transaction.dropPublishes()
	}
	s.closed, s.transaction = true, nil
	s.timer.stop()
	s.requeueAll()
	if c.client != nil {
		delete(c.sessions, s)
		delete(c.vhost.sessions, s)
		c.account.channels.Add(-1)
		c.vhost.engine.churn.ChannelsClosed.Add(1)
		s.emit("channel.closed")
	}
}

// SetPrefetch limits the unacknowledged deliveries: of each consumer started from now on or, if
// shared, of all the session's consumers together. Zero is no limit. As in RabbitMQ, setting the
// first kind lifts the second.
func (s *Session) SetPrefetch(count int, shared bool) {
	s.connection.vhost.lock(s.connection)
	defer s.connection.vhost.unlock()
	if shared {
		s.sharedPrefetch = count
	} else {
		s.prefetch, s.sharedPrefetch = count, 0
	}
	s.blocked.unblock()
}

// UseConfirms notes that the client waits for each publish to be committed.
func (s *Session) UseConfirms() error {
	return s.connection.run(func(*vhost) error {
		if s.transaction != nil {
			return refuse(Precondition, "cannot switch from tx to confirm mode")
		}
		s.confirming.Store(true)
		return nil
	})
}

// TakeTag uses up a delivery tag, for a settled message that the protocol sends by itself. It is for use inside UpdateFlow.
func (s *Session) TakeTag() uint64 {
	s.lastTag++
	return s.lastTag
}

func (s *Session) name() string { return s.connection.clientInfo().ChannelName(s.number) }

func (s *Session) emit(key string) {
	c := s.connection
	c.vhost.engine.events.emit(key, c.username, func() fields {
		return fields{"name": s.name(), "number": s.number, "vhost": c.vhost.name, "user": c.username}
	})
}

// count adds to a counter of the session, its vhost and, unless it is nil, one more object.
func (s *Session) count(object *stats.Meter, c stats.Counter, n int) {
	v := s.connection.vhost
	s.meter.Count(v.Now, c, n)
	v.queues.Meter.Count(v.Now, c, n)
	if object != nil {
		object.Count(v.Now, c, n)
	}
}
