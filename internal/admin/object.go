// Package admin is everything said to a broker, Warren or RabbitMQ: declarations over AMQP, and
// reads, users and policies over the management API. A Client makes single calls. A Session keeps
// one connected, and adds the broker's health and a view of its objects.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
)

// Kind is a kind of object on a broker.
type Kind string

// The kinds of object.
const (
	KindVhost      Kind = "vhost"
	KindUser       Kind = "user"
	KindPermission Kind = "permission"
	KindPolicy     Kind = "policy"
	KindExchange   Kind = "exchange"
	KindQueue      Kind = "queue"
	KindBinding    Kind = "binding"
)

// Object is a Vhost, User, Permission, Policy, Exchange, Queue or Binding.
// Each has the JSON form of the management API and of exported definitions.
type Object interface {
	// Key tells the object from every other on its broker.
	Key() Key

	create(ctx context.Context, c *Client) error
	remove(ctx context.Context, c *Client) error
}

// Key identifies an object on a broker.
type Key struct {
	Kind Kind
	// Vhost is empty for a vhost and for a user.
	Vhost string
	// Name is, for a permission, its user, and for a binding, its source.
	Name string

	// The rest is for bindings. Arguments is in a form in which equal tables are equal text.
	DestinationKind                    Kind
	Destination, RoutingKey, Arguments string
}

// VhostKey identifies a vhost.
func VhostKey(name string) Key { return Key{Kind: KindVhost, Name: name} }

// UserKey identifies a user.
func UserKey(name string) Key { return Key{Kind: KindUser, Name: name} }

// Needs lists the objects without which this one cannot exist, and whose removal removes it.
func (k Key) Needs() []Key {
	switch k.Kind {
	case KindVhost, KindUser:
		return nil
	case KindPermission:
		return []Key{VhostKey(k.Vhost), UserKey(k.Name)}
	case KindBinding:
		return []Key{
			VhostKey(k.Vhost),
			{Kind: KindExchange, Vhost: k.Vhost, Name: k.Name},
			{Kind: k.DestinationKind, Vhost: k.Vhost, Name: k.Destination},
		}
	default:
		return []Key{VhostKey(k.Vhost)}
	}
}

// Group is the key without a binding's arguments, which is as closely as an event names an object.
func (k Key) Group() Key {
	k.Arguments = ""
	return k
}

// String names the object for people. Different keys give different text.
func (k Key) String() string {
	switch k.Kind {
	case KindVhost, KindUser:
		return fmt.Sprintf("%s %q", k.Kind, k.Name)
	case KindPermission:
		return fmt.Sprintf("permission of user %q in vhost %q", k.Name, k.Vhost)
	case KindBinding:
		text := fmt.Sprintf("binding from exchange %q to %s %q with key %q", k.Name, k.DestinationKind, k.Destination, k.RoutingKey)
		if k.Arguments != "" {
			text += " and arguments " + k.Arguments
		}
		return fmt.Sprintf("%s in vhost %q", text, k.Vhost)
	default:
		return fmt.Sprintf("%s %q in vhost %q", k.Kind, k.Name, k.Vhost)
	}
}

// Marshal gives an object's lasting properties as JSON: no counts, and nothing of a password.
func Marshal(object Object) ([]byte, error) {
	switch o := object.(type) {
	case Queue:
		o.Messages, o.Consumers, o.Parked = 0, 0, nil
		object = o
	case User:
		o.PasswordHash, o.HashingAlgorithm = "", ""
		object = o
	case Binding:
		o.PropertiesKey = ""
		object = o
	}
	return json.Marshal(object)
}

// Unmarshal reads an object of the given kind from JSON.
func Unmarshal(kind Kind, text []byte) (Object, error) {
	switch kind {
	case KindVhost:
		return unmarshal[Vhost](text)
	case KindUser:
		return unmarshal[User](text)
	case KindPermission:
		return unmarshal[Permission](text)
	case KindPolicy:
		return unmarshal[Policy](text)
	case KindExchange:
		return unmarshal[Exchange](text)
	case KindQueue:
		return unmarshal[Queue](text)
	case KindBinding:
		return unmarshal[Binding](text)
	default:
		return nil, fmt.Errorf("%q is not a kind of object", kind)
	}
}

func unmarshal[T Object](text []byte) (Object, error) {
	var object T
	if err := json.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	return object, nil
}
