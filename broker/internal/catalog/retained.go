package catalog

import "github.com/warrenmq/warren/broker/internal/message"

// Retained is the last message for one key that its publisher asked to be kept for later subscribers.
type Retained struct {
	Vhost       string        `json:"vhost"`
	Exchange    string        `json:"exchange"`
	RoutingKey  []byte        `json:"routing_key"`
	Properties  []byte        `json:"properties"`
	Annotations message.Table `json:"notes,omitempty"`
	Body        []byte        `json:"body"`
	// Expires is in Unix milliseconds. Zero is never.
	Expires int64 `json:"expires,omitempty"`
}

// Key implements Record.
func (r Retained) Key() string { return KindRetained.Key(r.Vhost, r.Exchange, string(r.RoutingKey)) }
