package protocol

import (
	"bytes"
	"errors"
)

// TopicExchange is where MQTT's topics and the /topic/ addresses are published.
const TopicExchange = "amq.topic"

// The forms of address that STOMP calls destinations, and RabbitMQ's AMQP 1.0 calls address format v1.
const (
	QueuePrefix         = "/queue/"
	TopicPrefix         = "/topic/"
	ExchangePrefix      = "/exchange/"
	ExistingQueuePrefix = "/amq/queue/"
)

// The errors of ParseAddress. Each protocol words them for its clients.
var (
	ErrUnknownAddress = errors.New("the address has no known prefix")
	ErrInvalidName    = errors.New("a name in the address is empty, or has a slash that is not escaped")
)

// Address is where messages go to or come from. A queue is a routing key of the default exchange.
type Address struct {
	Exchange string
	Key      []byte
	// IsQueue says that Key names a queue, and Declares that the queue is declared if it is missing.
	IsQueue, Declares bool
	// NoKey says that the address leaves the routing key out.
	NoKey bool
}

// ParseAddress reads an address with one of the prefixes above, or a queue's bare name. The Key may point
// into text. With ErrInvalidName, the address is still filled in.
func ParseAddress(text []byte) (a Address, err error) {
	var key []byte
	hasPrefix := func(prefix string) (found bool) {
		key, found = bytes.CutPrefix(text, []byte(prefix))
		return found
	}
	switch {
	case hasPrefix(TopicPrefix):
		a.Exchange = TopicExchange
	case hasPrefix(ExchangePrefix):
		name, rest, hasKey := bytes.Cut(key, []byte{'/'})
		if key, err = ParseName(rest); len(rest) == 0 {
			err = nil // an exchange may be sent an empty key
		}
		return Address{Exchange: string(unescapeSlashes(name)), Key: key, NoKey: !hasKey}, err
	case hasPrefix(QueuePrefix), len(text) == 0:
		a.IsQueue, a.Declares = true, true
	case hasPrefix(ExistingQueuePrefix):
		a.IsQueue = true
	case hasPrefix("/"):
		return a, ErrUnknownAddress
	default:
		return Address{Key: unescapeSlashes(text), IsQueue: true, Declares: true}, nil
	}
	a.Key, err = ParseName(key)
	return a, err
}

// ParseName reads the name or key at the end of an address, in which a slash is written %2F.
func ParseName(text []byte) (name []byte, err error) {
	if len(text) == 0 || bytes.IndexByte(text, '/') >= 0 {
		err = ErrInvalidName
	}
	return unescapeSlashes(text), err
}

func unescapeSlashes(name []byte) []byte {
	if bytes.IndexByte(name, '%') < 0 {
		return name
	}
	return bytes.ReplaceAll(name, []byte("%2F"), []byte("/"))
}

// AppendName is the inverse of ParseName.
func AppendName(out, name []byte) []byte {
	if bytes.IndexByte(name, '/') >= 0 {
		name = bytes.ReplaceAll(name, []byte("/"), []byte("%2F"))
	}
	return append(out, name...)
}
