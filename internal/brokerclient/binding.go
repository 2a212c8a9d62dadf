package brokerclient

import (
	"context"
	"net/http"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"
)

// KindBinding is the Kind of a Binding.
const KindBinding Kind = "binding"

func init() {
	readers[KindBinding] = reader{read: readBindingGroup, list: listBindings, unmarshal: unmarshal[Binding]}
}

// Binding is a binding on a broker.
type Binding struct {
	Vhost string `json:"vhost"`
	// SourceVhost is set for an import, whose source is an exchange of that vhost.
	SourceVhost     string `json:"source_vhost,omitempty"`
	Source          string `json:"source"`
	Destination     string `json:"destination"`
	DestinationType Kind   `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments,omitempty"`

	// PropertiesKey is the broker's name for the key and arguments.
	PropertiesKey string `json:"properties_key,omitempty"`
}

// Key implements Object.
func (b Binding) Key() Key {
	key := Key{
		Kind: KindBinding, Vhost: b.Vhost, Name: b.Source, SourceVhost: b.SourceVhost,
		DestinationKind: b.DestinationType, Destination: b.Destination, RoutingKey: b.RoutingKey,
	}
	if len(b.Arguments) > 0 {
		key.Arguments = Canonical(map[string]any(b.Arguments))
	}
	return key
}

// Rebind puts one binding in the place of another in the same vhost. Warren does so at one instant.
// On RabbitMQ both exist for a moment, so that nothing is lost.
func (c *Client) Rebind(ctx context.Context, old, wanted Binding) error {
	if c.Info.has(replaceBinding) {
		return c.send(ctx, http.MethodPost, path("warren", "bindings", wanted.Vhost, "replace"), map[string]Binding{"old": old, "new": wanted})
	}
	if err := wanted.create(ctx, c); err != nil {
		return err
	}
	return c.Delete(ctx, old)
}

func (b Binding) create(ctx context.Context, c *Client) error {
	if b.Key().IsImport() {
		return c.send(ctx, http.MethodPost, importsPath(b.Vhost), b)
	}
	return c.onChannel(ctx, b.Vhost, func(channel *amqp.Channel) error {
		if b.DestinationType == KindExchange {
			return channel.ExchangeBind(b.Destination, b.RoutingKey, b.Source, false, b.Arguments.amqp())
		}
		return channel.QueueBind(b.Destination, b.RoutingKey, b.Source, false, b.Arguments.amqp())
	})
}

func (b Binding) remove(ctx context.Context, c *Client) error {
	if b.Key().IsImport() {
		return c.send(ctx, http.MethodPost, importsPath(b.Vhost)+"/remove", b)
	}
	err := c.onChannel(ctx, b.Vhost, func(channel *amqp.Channel) error {
		if b.DestinationType == KindExchange {
			return channel.ExchangeUnbind(b.Destination, b.RoutingKey, b.Source, false, b.Arguments.amqp())
		}
		return channel.QueueUnbind(b.Destination, b.RoutingKey, b.Source, b.Arguments.amqp())
	})
	if err != nil || len(b.Arguments) == 0 {
		return err
	}
	return b.removeLookalikes(ctx, c)
}

// removeLookalikes removes what an unbind misses. To RabbitMQ, a binding that an application made
// with a 32-bit integer is not the one with a 64-bit integer, though it lists them alike.
func (b Binding) removeLookalikes(ctx context.Context, c *Client) error {
	key := b.Key()
	left, err := c.Read(ctx, key)
	if err != nil {
		return err
	}
	for _, object := range left {
		if object.Key() == key {
			err := c.send(ctx, http.MethodDelete, bindingsPath(key)+path(object.(Binding).PropertiesKey), nil)
			if ignoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// bindingsPath is the route to the bindings between two ends.
func bindingsPath(key Key) string {
	destination := "q"
	if key.DestinationKind == KindExchange {
		destination = "e"
	}
	return path("bindings", key.Vhost, "e", key.Name, destination, key.Destination)
}

func importsPath(vhost string) string { return path("warren", "imports", vhost) }

// Imports gives the imports with either end in a vhost. One into a vhost that the account may not see has no destination.
func (c *Client) Imports(ctx context.Context, vhost string) ([]Object, error) {
	return c.readImports(ctx, importsPath(vhost))
}

func (c *Client) readImports(ctx context.Context, route string) ([]Object, error) {
	if !c.Info.Imports() {
		return nil, nil
	}
	return readAll[Binding](ctx, c, route)
}

func (c *Client) readBindings(ctx context.Context, route string) ([]Object, error) {
	var bindings []Object
	if err := getEach(ctx, c, route, func(b Binding) {
		if b.Source != "" {
			bindings = append(bindings, b)
		}
	}); err != nil {
		return nil, err
	}
	return bindings, nil
}

func readBindingGroup(ctx context.Context, c *Client, key Key) ([]Object, error) {
	if key.IsImport() {
		return c.readImports(ctx, importsPath(key.Vhost)+"?destination="+url.QueryEscape(key.Destination))
	}
	return c.readBindings(ctx, bindingsPath(key))
}

func listBindings(ctx context.Context, c *Client) ([]Object, error) {
	bindings, err := c.readBindings(ctx, path("bindings"))
	if err != nil {
		return nil, err
	}
	imported, err := c.readImports(ctx, path("warren", "imports"))
	return append(bindings, imported...), err
}
