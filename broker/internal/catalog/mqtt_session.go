package catalog

import "github.com/warrenmq/warren/broker/internal/message"

// MQTTSession is what an MQTT 5 session has beside its queues and their bindings. Its times are in milliseconds.
type MQTTSession struct {
	Vhost    string `json:"vhost"`
	ClientID string `json:"client_id"`
	// User is the last who connected to it. The will is published with that user's rights.
	User string `json:"user"`
	// Expiry is how long it outlives its connection.
	Expiry int64 `json:"expiry"`
	// LeftAt is when its connection ended. It is zero if that was open when the broker stopped or crashed, or still is.
	LeftAt int64 `json:"left_at,omitempty"`
	// Queues are its own durable ones, which end with it.
	Queues []string             `json:"queues,omitempty"`
	Shared []SharedSubscription `json:"shared,omitempty"`
	Will   *Will                `json:"will,omitempty"`
}

// Key implements Record.
func (s MQTTSession) Key() string { return KindMQTTSession.Key(s.Vhost, s.ClientID) }

// SharedSubscription is a session's part in a queue that lasts as long as any session has one.
type SharedSubscription struct {
	Queue string `json:"queue"`
	// Filter and Options are as the client has subscribed.
	Filter  string        `json:"filter"`
	Options message.Table `json:"options,omitempty"`
}

// Will is a message that is published once a session has had no connection for the Delay, or has ended.
type Will struct {
	Delay       int64         `json:"delay"`
	Retain      bool          `json:"retain,omitempty"`
	Exchange    string        `json:"exchange"`
	RoutingKey  []byte        `json:"routing_key"`
	Properties  []byte        `json:"properties"`
	Annotations message.Table `json:"notes,omitempty"`
	Body        []byte        `json:"body"`
}
