package catalog

import "encoding/json"

// Shovel moves messages from a queue or an exchange to another, here or on another broker.
type Shovel struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// User made it, and lends it its rights. It is empty once that user is deleted.
	User string `json:"user"`
	// Definition is the object with RabbitMQ's keys, as it was given. Its URIs may hold passwords.
	Definition json.RawMessage `json:"definition"`
}

// Key implements Record.
func (s Shovel) Key() string { return KindShovel.Key(s.Vhost, s.Name) }
