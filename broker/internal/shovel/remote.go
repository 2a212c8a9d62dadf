package shovel

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
)

const (
	// closeTime is how long another broker has to agree to a close, and so to take the last acknowledgements.
	closeTime = 2 * time.Second
	// replyTime is how long it has to answer a declare or a consume.
	replyTime = time.Minute
)

// remote is a connection to another broker.
type remote struct {
	*amqp091.Client
	lives context.Context
	end   context.CancelCauseFunc
	// prepared lifts the limits on the time before the first message. It may be called twice.
	prepared func()
	// reading has the goroutine that reads events, once the connection is prepared.
	reading sync.WaitGroup
	reads   bool

	maxBodyBytes int
	resumed      chan struct{}
	// closing ends when deliveries are no longer wanted.
	closing    context.Context
	beginClose context.CancelFunc

	confirms confirms
	// noteBlocked is told why the broker blocks publishers, or "" when that ends.
	noteBlocked func(reason string)
}

func (s *shovel) dialRemote(a Address, authorities string, properties message.Table) (connection, error) {
	dialing, cancel := context.WithTimeout(s.stopping, a.timeout)
	defer cancel()
	socket, err := dialSocket(dialing, a, authorities)
	if err != nil {
		return nil, err
	}
	c := &remote{maxBodyBytes: s.engine.MaxMessageBytes(), resumed: make(chan struct{}, 1), noteBlocked: s.noteBlocked}
	a.login.Properties = properties
	interrupt := context.AfterFunc(dialing, func() { _ = socket.Close() })
	c.Client, err = amqp091.NewClient(socket, a.login)
	if interrupt(); err != nil {
		return nil, errors.Join(err, dialing.Err())
	}
	c.lives, c.end = context.WithCancelCause(s.alive)
	c.closing, c.beginClose = context.WithCancel(c.lives)
	context.AfterFunc(c.lives, c.Close)
	timeout := time.AfterFunc(replyTime, func() { c.end(errors.New("the broker does not answer")) })
	interrupt = context.AfterFunc(s.stopping, func() { c.end(context.Canceled) })
	c.prepared = func() { _, _ = timeout.Stop(), interrupt() }
	return c, nil
}

func dialSocket(ctx context.Context, a Address, authorities string) (net.Conn, error) {
	if !a.secure {
		return new(net.Dialer).DialContext(ctx, "tcp", a.host)
	}
	config, err := a.tlsConfig(authorities)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", a.host)
}

func (c *remote) life() context.Context { return c.lives }

// DeclareQueue may follow a CheckQueue that has closed the channel.
func (c *remote) DeclareQueue(spec catalog.Queue) (engine.DeclareResult, error) {
	if !spec.Exclusive {
		if err := c.Reopen(); err != nil {
			return engine.DeclareResult{}, err
		}
	}
	return c.Client.DeclareQueue(spec)
}

func (c *remote) close() {
	c.prepared()
	c.beginClose()
	timeout := time.AfterFunc(closeTime, func() { c.end(context.Canceled) })
	defer timeout.Stop()
	if !c.reads || c.BeginClose() != nil {
		c.end(context.Canceled)
	}
	c.reading.Wait()
	c.Close()
}

// read handles each event, until the connection ends.
func (c *remote) read(handle func(*amqp091.Event) error) {
	c.prepared()
	c.reads = true
	c.reading.Go(func() {
		for {
			e, err := c.Next()
			if err == nil {
				err = handle(&e)
			}
			if err != nil {
				c.end(err)
				return
			}
		}
	})
}

func (c *remote) consume(queue string, prefetch int, arguments message.Table, into *inbox) error {
	if err := c.Consume(queue, prefetch, arguments); err != nil {
		return err
	}
	c.read(func(e *amqp091.Event) error {
		switch e.Kind {
		case amqp091.Delivered:
			return c.receive(e, into)
		case amqp091.Returned:
			return errors.New("the broker returned a message that was not sent")
		default:
			return nil
		}
	})
	return nil
}

// receive reads no more while there is no room, so the rest waits in the other broker.
func (c *remote) receive(e *amqp091.Event, into *inbox) error {
	if e.BodySize > uint64(c.maxBodyBytes) && c.closing.Err() == nil {
		// The messages before it must still be acknowledged.
		for into.len() > 0 && pause(c.closing, budgetInterval) == nil {
			continue
		}
		defer c.awaitClose()
		if err := c.ReadBody(e.BodySize, func([]byte) {}); err != nil {
			return err
		}
		return &amqp091.TooLargeError{What: "the next message", Size: e.BodySize, Limit: uint64(c.maxBodyBytes)}
	}
	size := int(e.BodySize)
	if c.closing.Err() != nil || into.budget.take(c.closing, size) != nil {
		return c.ReadBody(e.BodySize, func([]byte) {})
	}
	m := e.Message
	m.Body = make([]byte, 0, size)
	if err := c.ReadBody(e.BodySize, func(part []byte) { m.Body = append(m.Body, part...) }); err != nil {
		into.budget.used.Add(-int64(size))
		return err
	}
	if !into.put(delivery{e.Tag, m}) {
		select {
		case <-c.resumed:
		case <-c.closing.Done():
		}
	}
	return nil
}

// awaitClose closes the connection from the goroutine that reads it.
func (c *remote) awaitClose() {
	timeout := time.AfterFunc(closeTime, c.Close)
	defer timeout.Stop()
	for err := c.BeginClose(); err == nil; {
		var e amqp091.Event
		if e, err = c.Next(); err == nil {
			err = c.ReadBody(e.BodySize, func([]byte) {})
		}
	}
}

func (c *remote) resume() { notify(c.resumed) }

func (c *remote) ackUpTo(tag uint64) {
	if err := c.AckUpTo(tag); err != nil {
		c.end(err)
	}
}

func (c *remote) prepareToForward() error {
	if err := c.UseConfirms(); err != nil {
		return err
	}
	c.read(func(e *amqp091.Event) error {
		switch e.Kind {
		case amqp091.Acked, amqp091.Nacked:
			c.confirms.settle(e.Tag, e.Multiple, e.Kind == amqp091.Nacked)
		case amqp091.Returned:
			c.confirms.noteReturned(&e.Message, e.BodySize)
		case amqp091.Blocked:
			c.noteBlocked("the destination is " + e.Reason)
		case amqp091.Unblocked:
			c.noteBlocked("")
		case amqp091.Delivered:
		}
		return c.ReadBody(e.BodySize, func([]byte) {})
	})
	return nil
}

func (c *remote) forward(messages []message.Message, _ engine.Forwarding) (int, error) {
	settled := c.confirms.expect(messages)
	// If this fails the reader does too, and may have read why.
	_ = c.Publish(messages)
	select {
	case <-settled:
	case <-c.lives.Done():
	}
	confirmed, refusal := c.confirms.result()
	if confirmed < len(messages) && refusal == nil {
		refusal = context.Cause(c.lives)
	}
	return confirmed, refusal
}
