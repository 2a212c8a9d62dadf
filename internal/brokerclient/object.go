// Package brokerclient is everything said to a broker, Warren or RabbitMQ: declarations over AMQP, and
// reads, users and policies over the management API. A Client makes single calls. A Session keeps
// one connected, and adds the broker's health and a view of its objects.
package brokerclient

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
)

// Kind is a kind of object on a broker. Each has a file of its own here, which registers it.
// It becomes part of a ConfigMap's key, so it has no spaces.
type Kind string

// Object is something on a broker, such as a Queue or a User.
// Each has the JSON form of the management API and of exported definitions.
type Object interface {
	// Key tells the object from every other on its broker.
	Key() Key

	create(ctx context.Context, c *Client) error
	remove(ctx context.Context, c *Client) error
}

// Key identifies an object on a broker.
type Key struct {
	Kind Kind `json:"kind"`
	// Vhost is empty for a vhost and for a user.
	Vhost string `json:"vhost,omitempty"`
	// Name is, for a permission, its user, and for a binding, its source.
	Name string `json:"name"`
	// Exchange is for a topic permission.
	Exchange string `json:"exchange,omitempty"`

	// The rest is for bindings. Only an import has a SourceVhost. Arguments is in a form in which equal tables are equal text.
	SourceVhost     string `json:"sourceVhost,omitempty"`
	DestinationKind Kind   `json:"destinationKind,omitempty"`
	Destination     string `json:"destination,omitempty"`
	RoutingKey      string `json:"routingKey,omitempty"`
	Arguments       string `json:"arguments,omitempty"`
}

// IsImport reports whether the key is that of a binding that may cross from one vhost to another.
func (k Key) IsImport() bool { return k.SourceVhost != "" }

// IsPermission reports whether the key is that of a permission or a topic permission, and so names a user.
func (k Key) IsPermission() bool { return k.Kind == KindPermission || k.Kind == KindTopicPermission }

// Source identifies a binding's exchange.
func (k Key) Source() Key {
	return Key{Kind: KindExchange, Vhost: cmp.Or(k.SourceVhost, k.Vhost), Name: k.Name}
}

// VhostKey identifies a vhost.
func VhostKey(name string) Key { return Key{Kind: KindVhost, Name: name} }

// UserKey identifies a user.
func UserKey(name string) Key { return Key{Kind: KindUser, Name: name} }

// Dependencies lists the objects without which this one cannot exist, and whose removal removes it.
func (k Key) Dependencies() []Key {
	switch k.Kind {
	case KindVhost, KindUser:
		return nil
	case KindPermission, KindTopicPermission:
		return []Key{VhostKey(k.Vhost), UserKey(k.Name)}
	case KindBinding:
		needs := []Key{VhostKey(k.Vhost), k.Source(), {Kind: k.DestinationKind, Vhost: k.Vhost, Name: k.Destination}}
		if k.IsImport() && k.SourceVhost != k.Vhost {
			needs = append(needs, VhostKey(k.SourceVhost))
		}
		return needs
	default:
		return []Key{VhostKey(k.Vhost)}
	}
}

// Group is the key without a binding's arguments or a topic permission's exchange, which is as closely as an event names an object.
func (k Key) Group() Key {
	k.Arguments, k.Exchange = "", ""
	return k
}

// String names the object for people. Different keys give different text.
func (k Key) String() string {
	switch k.Kind {
	case KindVhost, KindUser:
		return fmt.Sprintf("%s %q", k.Kind, k.Name)
	case KindPermission:
		return fmt.Sprintf("permission of user %q in vhost %q", k.Name, k.Vhost)
	case KindTopicPermission:
		return fmt.Sprintf("topic permission of user %q on exchange %q in vhost %q", k.Name, k.Exchange, k.Vhost)
	case KindOperatorPolicy:
		return fmt.Sprintf("operator policy %q in vhost %q", k.Name, k.Vhost)
	case KindBinding:
		source := fmt.Sprintf("exchange %q", k.Name)
		if k.IsImport() {
			source += fmt.Sprintf(" of vhost %q", k.SourceVhost)
		}
		text := fmt.Sprintf("binding from %s to %s %q with key %q", source, k.DestinationKind, k.Destination, k.RoutingKey)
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
	object = withoutCounts(object)
	switch o := object.(type) {
	case User:
		o.PasswordHash, o.HashingAlgorithm = "", ""
		object = o
	case Binding:
		o.PropertiesKey = ""
		object = o
	case Shovel:
		object = o.Redacted()
	}
	return json.Marshal(object)
}

// withoutCounts leaves out what changes without a declaration: the counts, and which policy governs.
func withoutCounts(object Object) Object {
	switch o := object.(type) {
	case Queue:
		o.Messages, o.Consumers, o.Delayed, o.Parked, o.Stream, o.Policy, o.OperatorPolicy = nil, nil, nil, nil, nil, "", ""
		return o
	case Exchange:
		o.Unroutable, o.Policy = nil, ""
		return o
	case Shovel:
		if o.Status.State == ShovelRunning {
			o.Status = ShovelStatus{State: ShovelRunning} // a busy one is held back and let go all the time
		}
		return o
	}
	return object
}

// Unmarshal reads an object of the given kind from JSON.
func Unmarshal(kind Kind, text []byte) (Object, error) {
	r, known := readers[kind]
	if !known {
		return nil, fmt.Errorf("%q is not a kind of object", kind)
	}
	return r.unmarshal(text)
}

func unmarshal[T Object](text []byte) (Object, error) {
	var object T
	if err := json.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	return object, nil
}
