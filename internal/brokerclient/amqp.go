package brokerclient

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// idleTimeout is short because, on RabbitMQ, a connection counts against its vhost's limit.
	idleTimeout = 2 * time.Second
	// closeTimeout is how long a broker is given to acknowledge a goodbye.
	closeTimeout = 250 * time.Millisecond
)

// connection is an AMQP connection whose calls a context can end.
type connection struct {
	*amqp.Connection
	socket net.Conn
}

// do runs calls on the connection. AMQP cannot take a call back, so if ctx ends first the connection does too.
func (c *connection) do(ctx context.Context, calls func() error) error {
	defer context.AfterFunc(ctx, func() { c.socket.Close() })()
	return amqpFailure(ctx, calls())
}

func (c *connection) onChannel(ctx context.Context, calls func(*amqp.Channel) error) error {
	return c.do(ctx, func() error {
		channel, err := c.Channel()
		if err != nil {
			return err
		}
		defer channel.Close()
		return calls(channel)
	})
}

func (c *connection) close() {
	// The socket is closed whether or not the broker answers.
	_ = c.CloseDeadline(time.Now().Add(closeTimeout))
	c.socket.Close()
}

// pooledConnection is the connection to one vhost, shared by the calls under way.
type pooledConnection struct {
	users int
	idle  *time.Timer

	// turn is held to read by each call, and to write by one that must be alone on the connection.
	turn sync.RWMutex

	dialling   sync.Mutex // guards connection
	connection *connection
}

func (l *pooledConnection) close() {
	if !l.dialling.TryLock() {
		return // only a closing client gets here, and it ends the dial's socket itself
	}
	defer l.dialling.Unlock()
	if l.connection != nil {
		l.connection.close()
	}
}

// onChannel runs calls on a channel of their own, so that a refusal harms no other call. Some refusals
// close the whole connection, and all its calls get the same one. Each is then repeated alone, for an answer of its own.
func (c *Client) onChannel(ctx context.Context, vhost string, calls func(*amqp.Channel) error) error {
	ctx, cancel := c.withTimeout(ctx, callTimeout)
	defer cancel()
	l := c.borrowConnection(vhost)
	defer c.returnConnection(vhost, l)
	attempt := func(turn sync.Locker) (cut bool, err error) {
		turn.Lock()
		defer turn.Unlock()
		conn, err := c.ensureConnected(ctx, vhost, l)
		if err != nil {
			return false, err
		}
		err = conn.onChannel(ctx, calls)
		return err != nil && conn.IsClosed(), err
	}
	cut, err := attempt(l.turn.RLocker())
	if cut && ctx.Err() == nil {
		_, err = attempt(&l.turn)
	}
	return err
}

func (c *Client) borrowConnection(vhost string) *pooledConnection {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.connections[vhost]
	if l == nil {
		l = &pooledConnection{}
		c.connections[vhost] = l
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.users++
	return l
}

func (c *Client) returnConnection(vhost string, l *pooledConnection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.users--; l.users == 0 {
		l.idle = time.AfterFunc(idleTimeout, func() { c.closeIdleConnection(vhost) })
	}
}

func (c *Client) closeIdleConnection(vhost string) {
	c.mu.Lock()
	l := c.connections[vhost]
	idle := l != nil && l.users == 0
	if idle {
		delete(c.connections, vhost)
	}
	c.mu.Unlock()
	if idle {
		l.close()
	}
}

func (c *Client) ensureConnected(ctx context.Context, vhost string, l *pooledConnection) (*connection, error) {
	l.dialling.Lock()
	defer l.dialling.Unlock()
	if l.connection == nil || l.connection.IsClosed() {
		conn, err := c.dialVhost(ctx, vhost)
		if err != nil {
			return nil, err
		}
		l.connection = conn
	}
	return l.connection, nil
}

// dialVhost connects to a vhost, first giving the account rights there if it has none.
func (c *Client) dialVhost(ctx context.Context, vhost string) (*connection, error) {
	conn, err := c.dialAMQP(ctx, vhost)
	if !errors.As(err, new(*RefusedError)) {
		return conn, err
	}
	if err := c.admitSelf(ctx, vhost, c.location.AMQP.Username); err != nil {
		return nil, err
	}
	return c.dialAMQP(ctx, vhost)
}

// admitSelf gives one of the client's own accounts all rights in a vhost, unless it has some there.
func (c *Client) admitSelf(ctx context.Context, vhost, user string) error {
	if err := c.get(ctx, path("vhosts", vhost), new(Vhost)); err != nil {
		return err
	}
	all := Permission{Vhost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"}
	err := c.get(ctx, all.path(), new(Permission))
	if errors.Is(err, ErrNotFound) {
		return all.create(ctx, c)
	}
	return err
}

func (c *Client) dialAMQP(ctx context.Context, vhost string) (*connection, error) {
	uri := c.location.AMQP
	socket, err := c.dialWhileOpen(ctx, "tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	if err != nil {
		return nil, noAnswer("AMQP", err)
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("warren-admin")
	conn, err := amqp.DialConfig(uri.String(), amqp.Config{
		Vhost:           vhost,
		Properties:      properties,
		TLSClientConfig: c.location.tls.Clone(),
		Dial:            func(string, string) (net.Conn, error) { return socket, nil },
	})
	if err == nil {
		return &connection{conn, socket}, nil
	}
	socket.Close()
	if ctx.Err() == nil && errors.Is(err, amqp.ErrCredentials) {
		return nil, &NoAnswerError{ErrLogin}
	}
	return nil, amqpFailure(ctx, err)
}
