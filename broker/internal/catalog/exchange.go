package catalog

import "github.com/warrenmq/warren/broker/internal/message"

// Exchange is what an exchange is declared with.
type Exchange struct {
	Name       string        `json:"name"`
	Type       string        `json:"type"`
	Durable    bool          `json:"durable,omitempty"`
	AutoDelete bool          `json:"auto_delete,omitempty"`
	Internal   bool          `json:"internal,omitempty"`
	Arguments  message.Table `json:"arguments,omitempty"`
}

// ExchangeRecord is a durable exchange as it is stored.
type ExchangeRecord struct {
	Vhost string `json:"vhost"`
	Exchange
	// Edited names the arguments that were changed in place, which a redeclare need not match.
	Edited []string `json:"edited,omitempty"`
}

// Key implements Record.
func (r ExchangeRecord) Key() string { return KindExchange.Key(r.Vhost, r.Name) }
