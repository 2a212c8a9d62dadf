package brokerclient

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// The extensions that look at routes and messages.
const (
	explainRoute   = "explain-route"
	browseMessages = "browse-messages"
	moveMessages   = "move-messages"
	delayMessages  = "delay"
	unroutableKeys = "unroutable-keys"
	transferIDs    = "transfers"
)

// ExplainsRoutes reports whether the broker answers Explain.
func (i Info) ExplainsRoutes() bool { return i.has(explainRoute) }

// DelaysMessages reports whether any queue holds back a message that names a delay or a delivery time.
func (i Info) DelaysMessages() bool { return i.has(delayMessages) }

// Selection picks among the ready messages of a queue. All that is set must hold.
type Selection struct {
	// Delayed picks among the delayed messages instead.
	Delayed bool     `json:"delayed,omitempty"`
	IDs     []string `json:"ids,omitempty"`
	// Contains is looked for in the body, the routing key and the properties.
	Contains string `json:"contains,omitempty"`
	// RoutingKey is a topic pattern.
	RoutingKey *string        `json:"routing_key,omitempty"`
	Headers    map[string]any `json:"headers,omitempty"`
	// From and Until are the places in a stream at which it begins, and before which it ends.
	From  *string `json:"from,omitempty"`
	Until *string `json:"until,omitempty"`
	// Limit is the most messages to give or send in one call.
	Limit int64 `json:"limit,omitempty"`
	// Cursor is the Next of the call before.
	Cursor string `json:"cursor,omitempty"`
	// Transfer is from BeginTransfer. The broker then keeps the cursor, and each call gives the totals so far.
	Transfer string `json:"transfer,omitempty"`
}

// Progress says how far a call got through a queue.
type Progress struct {
	Scanned int64 `json:"scanned"`
	Ready   int64 `json:"ready"`
	Delayed int64 `json:"delayed,omitempty"`
	// Next is empty at the end.
	Next string `json:"next,omitempty"`
}

// Message waits in a queue.
type Message struct {
	ID string `json:"id"`
	Content
	Redelivered bool `json:"redelivered"`
	// Origin is the queue that it was last dead-lettered from, if any.
	Origin string `json:"origin,omitempty"`
	// DueAt is when a delayed message becomes ready, in Unix milliseconds.
	DueAt int64 `json:"due_at,omitempty"`
	// ArrivedAt is when a stream got it, in Unix milliseconds.
	ArrivedAt int64 `json:"arrived_at,omitempty"`
}

// Content is what a message was published with. Its payload may be only the start of its body.
type Content struct {
	Exchange   string         `json:"exchange"`
	RoutingKey string         `json:"routing_key"`
	Properties map[string]any `json:"properties"`
	Payload    string         `json:"payload"`
	// Encoding is "string" or "base64".
	Encoding     string `json:"payload_encoding"`
	PayloadBytes int64  `json:"payload_bytes"`
	Truncated    bool   `json:"truncated"`
}

// Body decodes the payload.
func (c *Content) Body() ([]byte, error) {
	if c.Encoding == "base64" {
		return base64.StdEncoding.DecodeString(c.Payload)
	}
	return []byte(c.Payload), nil
}

// Page is some of a queue's messages. It may have none before the end.
type Page struct {
	Messages []Message `json:"messages"`
	Progress
}

// Destination is a queue, an exchange, or for each dead letter the queue that it came from.
type Destination struct {
	Queue      *string `json:"queue,omitempty"`
	Exchange   *string `json:"exchange,omitempty"`
	RoutingKey *string `json:"routing_key,omitempty"`
	Origin     bool    `json:"origin,omitempty"`
}

// Transferred counts the messages that were sent on, and those that stay. Reason is why the first of those does.
type Transferred struct {
	// Paused says that a copy has not looked at the rest, because so many were refused.
	Paused     bool   `json:"paused,omitempty"`
	Sent       int64  `json:"sent"`
	Unroutable int64  `json:"unroutable"`
	Refused    int64  `json:"refused"`
	Reason     string `json:"reason,omitempty"`
	Progress
}

func exchangeSegment(name string) string { return cmp.Or(name, "amq.default") }

// Explain fills in the broker's account of where a message would go.
func (c *Client) Explain(ctx context.Context, vhost, exchange, key string, properties map[string]any, explanation any) error {
	body := map[string]any{"routing_key": key, "properties": properties}
	return c.callVerbatim(ctx, http.MethodPost, path("warren", "exchanges", vhost, exchangeSegment(exchange), "explain"), body, explanation)
}

// Publish sends one message over HTTP, and reports whether it reached a queue.
func (c *Client) Publish(ctx context.Context, vhost, exchange, key string, properties map[string]any, payload []byte) (bool, error) {
	var reply struct{ Routed bool }
	body := map[string]any{"routing_key": key, "properties": properties, "payload": append([]byte{}, payload...), "payload_encoding": "base64"}
	err := c.callVerbatim(ctx, http.MethodPost, path("exchanges", vhost, exchangeSegment(exchange), "publish"), body, &reply)
	return reply.Routed, err
}

// Browse gives the next page of a queue, with so many bytes of each body, and changes nothing.
func (c *Client) Browse(ctx context.Context, queue Key, selection Selection, truncate int64) (page Page, err error) {
	if selection.Delayed && !c.Info.has(delayMessages) {
		return page, c.lacksDelays("show")
	} else if !c.Info.has(browseMessages) {
		return page, &RefusedError{c.Info.Product + " cannot show a message without delivering it, which marks it redelivered and can reorder its queue"}
	}
	body := struct {
		Selection
		Truncate int64 `json:"truncate"`
	}{selection, truncate}
	err = c.callVerbatim(ctx, http.MethodPost, path("warren", "queues", queue.Vhost, queue.Name, "browse"), body, &page)
	return page, err
}

// BeginTransfer gives the id with which a move, a copy or a release can be sent again, and does nothing twice.
func (c *Client) BeginTransfer(ctx context.Context, verb string, delayed bool) (string, error) {
	switch {
	case delayed && !c.Info.has(delayMessages):
		return "", c.lacksDelays(verb)
	case !c.Info.has(moveMessages):
		return "", &RefusedError{fmt.Sprintf("%s cannot %s messages in place: use its shovel plugin", c.Info.Product, verb)}
	case !c.Info.has(transferIDs):
		return "", &RefusedError{fmt.Sprintf("%s %s is older than this command: upgrade it, or use the command of that release", c.Info.Product, c.Info.Version)}
	}
	var reply struct{ Transfer string }
	err := c.callVerbatim(ctx, http.MethodPost, path("warren", "transfers"), nil, &reply)
	return reply.Transfer, err
}

// Transfer moves the next of a queue's selected messages or, with keep, copies them.
func (c *Client) Transfer(ctx context.Context, queue Key, selection Selection, to Destination, keep bool) (result Transferred, err error) {
	verb := "move"
	if keep {
		verb = "copy"
	}
	body := struct {
		Selection
		To Destination `json:"to"`
	}{selection, to}
	err = c.callVerbatim(ctx, http.MethodPost, path("warren", "queues", queue.Vhost, queue.Name, verb), body, &result)
	return result, err
}

// Release makes the next of a queue's selected delayed messages ready. It takes no limit.
func (c *Client) Release(ctx context.Context, queue Key, selection Selection) (result Transferred, err error) {
	err = c.callVerbatim(ctx, http.MethodPost, path("warren", "queues", queue.Vhost, queue.Name, "release"), selection, &result)
	return result, err
}

// CountDelayed gives how many messages PurgeDelayed would discard now, or the refusal that it would meet.
func (c *Client) CountDelayed(ctx context.Context, queue Key) (int64, error) {
	if !c.Info.has(delayMessages) {
		return 0, c.lacksDelays("purge")
	}
	page, err := c.Browse(ctx, queue, Selection{Delayed: true, Limit: 1}, 0)
	return page.Delayed, err
}

// PurgeDelayed discards a queue's delayed messages, and gives their number.
func (c *Client) PurgeDelayed(ctx context.Context, queue Key) (int64, error) {
	var reply struct{ Purged int64 }
	err := c.callVerbatim(ctx, http.MethodDelete, path("warren", "queues", queue.Vhost, queue.Name, "delayed"), nil, &reply)
	return reply.Purged, err
}

func (c *Client) lacksDelays(verb string) error {
	return &RefusedError{fmt.Sprintf("%s %s cannot %s a queue's delayed messages", c.Info.Product, c.Info.Version, verb)}
}

// Definitions gives the broker's export, of all its vhosts.
func (c *Client) Definitions(ctx context.Context) (export json.RawMessage, err error) {
	err = c.callVerbatim(ctx, http.MethodGet, path("definitions"), nil, &export)
	return export, err
}

// VhostNames gives the vhosts that the client's user may see.
func (c *Client) VhostNames(ctx context.Context) (names []string, err error) {
	var vhosts []struct{ Name string }
	err = c.get(ctx, path("vhosts")+"?columns=name", &vhosts)
	for _, vhost := range vhosts {
		names = append(names, vhost.Name)
	}
	return names, err
}

// Routing gives all that decides where messages go in a vhost. Any user of that vhost's management may ask.
func (c *Client) Routing(ctx context.Context, vhost string) ([]Object, error) {
	var all []Object
	for _, list := range []func() ([]Object, error){
		func() ([]Object, error) { return readAll[Policy](ctx, c, path("policies", vhost)) },
		func() ([]Object, error) {
			return readAll[Exchange](ctx, c, path("exchanges", vhost)+"?disable_stats=true")
		},
		func() ([]Object, error) { return readAll[Queue](ctx, c, path("queues", vhost)+queueColumns) },
		func() ([]Object, error) { return c.readBindings(ctx, path("bindings", vhost)) },
		func() ([]Object, error) { return c.Imports(ctx, vhost) },
	} {
		objects, err := list()
		if errors.Is(err, ErrNotFound) || errors.Is(err, ErrLogin) {
			return nil, &RefusedError{fmt.Sprintf("there is no vhost %q that user %q may see", vhost, c.location.managementUser.Username())}
		} else if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// callVerbatim is a call on behalf of a person: every refusal keeps the broker's own words, and numbers keep their digits.
func (c *Client) callVerbatim(ctx context.Context, method, route string, body, reply any) error {
	return c.roundTrip(ctx, listTimeout, method, route, body, func(response *http.Response) error { return readVerbatim(response, reply) })
}

func readVerbatim(response *http.Response, reply any) error {
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxReply))
	decoder.UseNumber()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusOK, http.StatusCreated:
		if err := decoder.Decode(reply); err != nil {
			return noAnswer("HTTP", err)
		}
		return nil
	}
	var refusal struct{ Reason string }
	if decoder.Decode(&refusal) != nil || refusal.Reason == "" {
		return noAnswer("HTTP", errors.New("status "+response.Status))
	}
	if response.StatusCode == http.StatusServiceUnavailable {
		return &UnavailableError{refusal.Reason, &RefusedError{refusal.Reason}}
	}
	return &RefusedError{refusal.Reason}
}
