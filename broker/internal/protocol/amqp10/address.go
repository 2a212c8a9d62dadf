package amqp10

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

const exchangePrefix = "/exchanges/"

// address is where messages go to, or come from. A queue is a key of the default exchange.
type address struct {
	exchange string
	key      []byte
	// isQueue says that the key names a queue, and declares that the queue is made if it is missing.
	isQueue, declares bool
	// keyFromSubject leaves the key to each message.
	keyFromSubject bool
}

// parseAddressV2 reads /queues/NAME, /exchanges/NAME and /exchanges/NAME/KEY, with each part percent-encoded.
func parseAddressV2(text string) (a address, ok bool) {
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
		return address{key: []byte(name), isQueue: true}, len(parts) == 1
	default:
		return address{exchange: name, key: []byte(strings.Join(parts[1:], ""))}, len(parts) <= 2 && name != "amq.default"
	}
}

// parseAddressV1 reads the forms of RabbitMQ 3, in which only %2F is an escape.
func parseAddressV1(text string) (a address, ok bool) {
	unescape := func(part string) string { return strings.ReplaceAll(part, "%2F", "/") }
	queue := func(name string, declares bool) (address, bool) {
		return address{key: []byte(unescape(name)), isQueue: true, declares: declares}, name != "" && !strings.Contains(name, "/")
	}
	if !strings.HasPrefix(text, "/") {
		return address{key: []byte(unescape(text)), isQueue: true, declares: true}, text != ""
	}
	switch form, rest, more := strings.Cut(text[1:], "/"); {
	case form == "queue" && !more:
		return address{keyFromSubject: true}, true
	case form == "queue":
		return queue(rest, true)
	case form == "amq" && strings.HasPrefix(rest, "queue/"):
		return queue(strings.TrimPrefix(rest, "queue/"), false)
	case form == "topic" && more:
		return address{exchange: "amq.topic", key: []byte(unescape(rest))}, true
	case form == "exchange" && more:
		name, key, keyed := strings.Cut(rest, "/")
		return address{exchange: unescape(name), key: []byte(unescape(key)), keyFromSubject: !keyed}, !strings.Contains(key, "/")
	default:
		return a, false
	}
}

// parseAddress reads a link's address. A source that is an exchange has only the older forms.
func parseAddress(text string, isSource bool) (address, error) {
	if text == "/management" {
		return address{}, linkError(notImplemented, "RabbitMQ's /management node is not supported: declare by manifest, HTTP or AMQP 0-9-1")
	}
	a, ok := parseAddressV2(text)
	if ok = ok && (a.isQueue || !isSource); !ok {
		a, ok = parseAddressV1(text)
	}
	switch {
	case ok && utf8.ValidString(text) && (!isSource || a.isQueue || a.exchange != ""):
		return a, nil
	case isSource:
		return a, linkError(invalidField, "bad source address %q: it must be /queues/NAME, percent-encoded", text)
	default:
		return a, linkError(invalidField, "bad target address %q: it must be /queues/NAME or /exchanges/NAME/KEY, each part percent-encoded", text)
	}
}
