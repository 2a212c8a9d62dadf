package amqp10

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

const exchangePrefix = "/exchanges/"

// parseAddressV2 reads /queues/NAME, /exchanges/NAME and /exchanges/NAME/KEY, with each part percent-encoded.
func parseAddressV2(text string) (a protocol.Address, ok bool) {
	rest, isQueue := strings.CutPrefix(text, convert.QueuePrefix)
	rest, isExchange := strings.CutPrefix(rest, exchangePrefix)
	parts := strings.Split(rest, "/")
	for i, part := range parts {
		var err error
		if parts[i], err = url.PathUnescape(part); err != nil {
			return a, false
		}
	}
	switch name := parts[0]; {
	case name == "", isQueue == isExchange:
		return a, false
	case isQueue:
		return protocol.Address{Key: []byte(name), IsQueue: true}, len(parts) == 1
	default:
		return protocol.Address{Exchange: name, Key: []byte(strings.Join(parts[1:], ""))}, len(parts) <= 2 && name != "amq.default"
	}
}

// parseAddressV1 reads the forms of RabbitMQ 3. Where one has no key, each message's subject is its key.
func parseAddressV1(text string) (protocol.Address, bool) {
	if text == "/queue" {
		return protocol.Address{NoKey: true}, true
	}
	a, err := protocol.ParseAddress([]byte(text))
	return a, err == nil || strings.HasPrefix(text, protocol.TopicPrefix) // a topic may be empty, or have slashes
}

// parseAddress reads a link's address, in RabbitMQ's format v2 or else v1. Only v1 allows an exchange as a source.
func parseAddress(text string, isSource bool) (protocol.Address, error) {
	a, ok := parseAddressV2(text)
	if ok = ok && (a.IsQueue || !isSource); !ok {
		a, ok = parseAddressV1(text)
	}
	switch {
	case ok && utf8.ValidString(text) && (!isSource || a.IsQueue || a.Exchange != ""):
		return a, nil
	case isSource:
		return a, linkError(invalidField, "bad source address %q: it must be /queues/NAME, percent-encoded", text)
	default:
		return a, linkError(invalidField, "bad target address %q: it must be /queues/NAME or /exchanges/NAME/KEY, each part percent-encoded", text)
	}
}
