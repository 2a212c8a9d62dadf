package catalog

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/warrenmq/warren/broker/internal/message"
)

// Binding leads from an exchange to a queue or to another exchange. All its fields make up its identity.
type Binding struct {
	Source      string        `json:"source"`
	Destination string        `json:"destination"`
	ToExchange  bool          `json:"to_exchange,omitempty"`
	RoutingKey  string        `json:"routing_key,omitempty"`
	Arguments   message.Table `json:"arguments,omitempty"`
}

// DestinationKind is "queue" or "exchange".
func (b Binding) DestinationKind() string {
	if b.ToExchange {
		return "exchange"
	}
	return "queue"
}

// HasDefaultExchange reports whether either end is the default exchange, which takes no bindings.
func (b Binding) HasDefaultExchange() bool {
	return b.Source == "" || b.ToExchange && b.Destination == ""
}

// ArgumentsDigest stands for the arguments in a binding's path. It is empty if there are none.
func (b Binding) ArgumentsDigest() string {
	if len(b.Arguments) == 0 {
		return ""
	}
	sum := sha256.Sum256(b.Arguments.AppendCanonical(nil))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func (b Binding) canonicalArguments() string {
	return string(b.Arguments.AppendCanonical(message.Table{}))
}

// BindingRecord is a binding between two durable ends, as it is stored.
type BindingRecord struct {
	Vhost string `json:"vhost"`
	Binding
	// By is the user who made it, if it is a binding from the event exchange.
	By string `json:"by,omitempty"`
}

// Key implements Record.
func (r BindingRecord) Key() string {
	return KindBinding.Key(r.Vhost, r.Source, r.DestinationKind(), r.Destination, r.RoutingKey, r.canonicalArguments())
}

// Import is a binding from an exchange of SourceVhost to a queue of Vhost, which may be the same one.
// No permission is checked for it, so only administrators may make or remove one.
type Import struct {
	Vhost       string `json:"vhost"`
	SourceVhost string `json:"source_vhost"`
	Binding
}

// Key implements Record.
func (i Import) Key() string {
	return KindImport.Key(i.Vhost, i.Destination, i.SourceVhost, i.Source, i.RoutingKey, i.canonicalArguments())
}
