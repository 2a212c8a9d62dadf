package shovel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// local is a connection to a vhost of this broker. It is a client of the engine like any other, so its user's
// permissions and limits apply.
type local struct {
	*engine.Connection
	engine  *engine.Engine
	session *engine.Session
	lives   context.Context
	end     context.CancelCauseFunc
	// stopping is the shovel's. Its cause tells the engine whether the connection ends for a shutdown.
	stopping context.Context

	inbox *inbox
	// prepaid is what the budget has granted for the next delivery, and waiting has the goroutine that asks for it.
	prepaid atomic.Int64
	waiting sync.WaitGroup
}

func (s *shovel) dialLocal(owner engine.Identity, vhost string, peer engine.Peer) (connection, error) {
	c := &local{engine: s.engine, stopping: s.stopping}
	c.lives, c.end = context.WithCancelCause(s.alive)
	var err error
	if c.Connection, err = s.engine.Connect(owner, vhost, peer, c); err != nil {
		c.end(err)
		return nil, err
	}
	if c.session, err = c.OpenSession(1, c); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// These make it an engine.Client.

func (*local) Flush()                      {}
func (*local) FlushSoon()                  {}
func (*local) Admitted(*engine.Connection) {}
func (*local) Stats() engine.ClientStats   { return engine.ClientStats{} }
func (c *local) Disconnect(reason error)   { c.end(reason) }

func (c *local) Reason(fallback error) error {
	if cause := context.Cause(c.stopping); errors.Is(cause, engine.ErrShutdown) {
		return cause
	} else if c.lives.Err() != nil {
		return context.Cause(c.lives)
	}
	return fallback
}

func (c *local) life() context.Context { return c.lives }

func (c *local) close() {
	c.end(context.Canceled)
	c.Close()
	c.waiting.Wait()
	if c.inbox != nil {
		c.inbox.budget.used.Add(-c.prepaid.Swap(0))
	}
}

func (c *local) consume(queue string, prefetch int, arguments message.Table, into *inbox) error {
	c.inbox = into
	c.session.SetPrefetch(prefetch, false)
	return c.session.Consume(engine.Subscription{Queue: queue, Arguments: arguments}, func(*engine.Consumer) {})
}

// Deliver implements engine.Sink.
func (c *local) Deliver(_ *engine.Consumer, d *engine.Delivery) (room bool) {
	size, tag, budget := len(d.Message.Body), d.Tag, c.inbox.budget
	if prepaid := c.prepaid.Swap(0); prepaid > 0 {
		budget.used.Add(int64(size) - prepaid)
	} else if !budget.tryTake(size) {
		c.waiting.Go(func() { c.redeliverWithRoom(tag, size) })
		return false
	}
	m := *d.Message
	m.Annotations = nil
	return c.inbox.put(delivery{tag, m.Copy()})
}

// redeliverWithRoom asks again for a message that there was no memory for, once there is.
func (c *local) redeliverWithRoom(tag uint64, size int) {
	if c.inbox.budget.take(c.lives, size) != nil {
		return
	}
	c.prepaid.Store(int64(size))
	if err := c.session.Settle(engine.Settlement{Tag: tag, Disposition: engine.Requeue}); err != nil {
		c.end(err)
	}
	c.Resume()
}

// Cancelled implements engine.Sink.
func (c *local) Cancelled(*engine.Consumer) { c.end(errCancelled) }

func (c *local) resume() { c.Resume() }

func (c *local) ackUpTo(tag uint64) {
	if err := c.session.Settle(engine.Settlement{Tag: tag, Multiple: true}); err != nil {
		c.end(err)
	}
}

func (*local) prepareToForward() error { return nil }

func (c *local) forward(messages []message.Message, how engine.Forwarding) (int, error) {
	if alarm := c.Alarm(); alarm != nil {
		return 0, blockedError{errors.New(alarm.Cause())}
	}
	batch := make([]engine.Publication, len(messages))
	for i := range messages {
		batch[i].Message = messages[i]
	}
	taken, commit, refusal := c.session.Forward(batch, how)
	if _, full := errors.AsType[*engine.FullError](refusal); full {
		refusal = blockedError{refusal}
	}
	committed := make(chan error, 1)
	c.engine.Notify(max(commit, c.LastWrite()), func(err error) { committed <- err })
	select {
	case err := <-committed:
		if err != nil {
			return 0, err
		}
		return taken, refusal
	case <-c.lives.Done():
		return 0, context.Cause(c.lives)
	}
}
