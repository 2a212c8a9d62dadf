package brokerclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// callTimeout bounds a call about one object, and listTimeout one that lists a whole kind.
	callTimeout = 15 * time.Second
	listTimeout = 2 * time.Minute
	// idleHTTPConnections is how many connections to the management API are kept for reuse.
	idleHTTPConnections = 32
)

// What Warren can do and RabbitMQ cannot, as the overview advertises it.
const (
	editArguments   = "edit-arguments"
	deleteIfDrained = "delete-if-drained"
	replaceBinding  = "replace-binding"
	markManaged     = "mark-managed"
	imports         = "imports"
	maxBytes        = "max-bytes"
	retry           = "retry"
	consumerTimeout = "consumer-timeout"
	deduplication   = "deduplication"
)

// DialFunc opens a network connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Info is what a broker says of itself.
type Info struct {
	Product    string   `json:"product_name"`
	Version    string   `json:"product_version"`
	Extensions []string `json:"warren_extensions"`
}

// IsWarren reports whether the broker is Warren's own.
func (i Info) IsWarren() bool { return i.Product == "Warren" }

// EditsArguments reports whether the broker changes a queue's or an exchange's arguments in place.
func (i Info) EditsArguments() bool { return i.has(editArguments) }

// Imports reports whether the broker routes from one vhost to another.
func (i Info) Imports() bool { return i.has(imports) }

// LimitsBytes reports whether the broker knows the limit MaxBytes.
func (i Info) LimitsBytes() bool { return i.has(maxBytes) }

// Retries reports whether a queue of any type counts attempts, waits longer after each, and parks a message after the last.
func (i Info) Retries() bool { return i.has(retry) }

// TimesOutDeliveries reports whether a consumer timeout takes back only the late delivery. RabbitMQ's closes the channel.
func (i Info) TimesOutDeliveries() bool { return i.has(consumerTimeout) }

// Deduplicates reports whether a queue can have a deduplication window.
func (i Info) Deduplicates() bool { return i.has(deduplication) }

func (i Info) has(extension string) bool { return slices.Contains(i.Extensions, extension) }

// Client makes calls to one broker. It is safe for concurrent use, and every call has a deadline.
type Client struct {
	// Info is as the broker gave it when the client connected.
	Info Info

	location Location
	dial     DialFunc
	http     *http.Client
	open     context.Context // ends when the client is closed, and every call with it
	close    context.CancelFunc

	mu           sync.Mutex // guards connections, their users and timers, emptySince and shovelMeters
	connections  map[string]*pooledConnection
	emptySince   map[Key]time.Time
	shovelMeters map[Key]shovelMeter
}

// Connect logs in to a broker's management API. A nil dial is the system's.
func Connect(ctx context.Context, location Location, dial DialFunc) (*Client, error) {
	c := newClient(location, dial)
	if err := c.describe(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func newClient(location Location, dial DialFunc) *Client {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	c := &Client{location: location, dial: dial, connections: map[string]*pooledConnection{}, emptySince: map[Key]time.Time{}}
	c.open, c.close = context.WithCancel(context.Background())
	c.http = &http.Client{
		Transport: &http.Transport{
			DialContext:         c.dialWhileOpen,
			TLSClientConfig:     location.tls.Clone(),
			MaxIdleConnsPerHost: idleHTTPConnections,
			IdleConnTimeout:     30 * time.Second,
			DisableCompression:  true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c
}

func (c *Client) describe(ctx context.Context) error {
	return noAPI(c.get(ctx, path("overview")+"?disable_stats=true", &c.Info))
}

func (c *Client) checkAccount(ctx context.Context) error {
	var account struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := c.get(ctx, path("whoami"), &account); err != nil {
		return noAPI(err)
	}
	if !slices.Contains(account.Tags, "administrator") {
		return fmt.Errorf("%w: user %q needs the tag administrator", ErrLogin, account.Name)
	}
	return nil
}

// noAPI explains the absence of a route that every broker has.
func noAPI(err error) error {
	if errors.Is(err, ErrNotFound) {
		return errors.New("managementUri does not lead to a management API")
	}
	return err
}

// Close ends every call and connection.
func (c *Client) Close() {
	c.mu.Lock()
	connections := c.connections
	c.connections = map[string]*pooledConnection{}
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, l := range connections {
		closing.Go(l.close)
	}
	closing.Wait()
	c.close()
}

// IsOwnAccount reports whether a key is the user that the client logs in as, or one of its permissions.
func (c *Client) IsOwnAccount(key Key) bool {
	return (key.Kind == KindUser || key.IsPermission()) && (key.Name == c.location.AMQP.Username || key.Name == c.location.managementUser.Username())
}

// Create makes an object. Making one that is already there, with the same properties, does nothing.
func (c *Client) Create(ctx context.Context, object Object) error { return object.create(ctx, c) }

// Update changes an existing object in place. For a queue or an exchange it changes only the
// arguments, and only if Info.EditsArguments.
func (c *Client) Update(ctx context.Context, wanted Object) error {
	switch o := wanted.(type) {
	case Queue:
		return c.putArguments(ctx, "queues", o.Key(), o.declaredArguments())
	case Exchange:
		return c.putArguments(ctx, "exchanges", o.Key(), o.Arguments)
	default:
		return wanted.create(ctx, c)
	}
}

func (c *Client) putArguments(ctx context.Context, collection string, key Key, arguments Table) error {
	if !c.Info.EditsArguments() {
		return &RefusedError{fmt.Sprintf("%s cannot change the arguments of a %s", c.Info.Product, key.Kind)}
	}
	body := map[string]any{"arguments": arguments.amqp()}
	return c.send(ctx, http.MethodPut, path("warren", collection, key.Vhost, key.Name, "arguments"), body)
}

// Delete removes an object, whatever it holds. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, object Object) error {
	return ignoreNotFound(object.remove(ctx, c))
}

// withTimeout limits ctx by a timeout and by the life of the client.
func (c *Client) withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	stop := context.AfterFunc(c.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// dialWhileOpen gives a connection that Close ends, whatever state it is in.
func (c *Client) dialWhileOpen(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := c.withTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return socket{conn, context.AfterFunc(c.open, func() { conn.Close() })}, nil
}

type socket struct {
	net.Conn
	disown func() bool
}

func (s socket) Close() error {
	s.disown()
	return s.Conn.Close()
}
