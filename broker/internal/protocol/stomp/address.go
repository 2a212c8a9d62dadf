package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	topicExchange = "amq.topic"

	queuePrefix         = "/queue/"
	topicPrefix         = "/topic/"
	exchangePrefix      = "/exchange/"
	existingQueuePrefix = "/amq/queue/"
	tempQueuePrefix     = "/temp-queue/"
	replyQueuePrefix    = "/reply-queue/"
)

// destination is where a SEND goes or a SUBSCRIBE reads. With no exchange, the key is a queue's name.
type destination struct {
	exchange string
	key      []byte
	// declares says that the queue is made if it is missing.
	declares bool
}

func parseDestination(f *frame) (d destination, err error) {
	text, present := f.get("destination")
	if !present {
		return d, recoverableError("Missing destination", "%q must include a 'destination' header", f.command)
	}
	var rest []byte
	starts := func(prefix string) (found bool) {
		rest, found = bytes.CutPrefix(text, []byte(prefix))
		return found
	}
	switch {
	case starts(topicPrefix):
		d.exchange = topicExchange
	case starts(exchangePrefix):
		name, key, _ := bytes.Cut(rest, []byte{'/'})
		d.exchange, rest = string(unescapeSlashes(name)), key
	case starts(queuePrefix), !starts("/"):
		d.declares = true
	case starts(existingQueuePrefix), starts(replyQueuePrefix) && string(f.command) == "SEND":
	case starts(tempQueuePrefix), starts(replyQueuePrefix):
		return d, recoverableError("Invalid destination", "'%s' is not a valid destination for '%s'", text, f.command)
	default:
		return d, recoverableError("Unknown destination", "'%s' is not a valid destination. It must start with %s, %s, %s or %s",
			text, queuePrefix, topicPrefix, exchangePrefix, existingQueuePrefix)
	}
	d.key = unescapeSlashes(rest)
	unnamed := len(rest) == 0 && (d.exchange == "" || bytes.HasPrefix(text, []byte(topicPrefix)))
	if unnamed || text[0] == '/' && bytes.IndexByte(rest, '/') >= 0 || max(len(d.key), len(d.exchange)) > message.MaxShortString {
		return d, recoverableError("Invalid destination", "'%s' is not a valid destination: a name has 1 to %d bytes, and a slash in it is written %%2F",
			text, message.MaxShortString)
	}
	return d, nil
}

func unescapeSlashes(name []byte) []byte {
	if bytes.IndexByte(name, '%') < 0 {
		return name
	}
	return bytes.ReplaceAll(name, []byte("%2F"), []byte("/"))
}

// appendDestination appends the destination to which a STOMP client would have sent the message.
func appendDestination(out []byte, m *message.Message) []byte {
	switch m.Exchange {
	case "":
		out = append(out, queuePrefix...)
	case topicExchange:
		out = append(out, topicPrefix...)
	default:
		if out = append(append(out, exchangePrefix...), strings.ReplaceAll(m.Exchange, "/", "%2F")...); len(m.RoutingKey) > 0 {
			out = append(out, '/')
		}
	}
	if bytes.IndexByte(m.RoutingKey, '/') < 0 {
		return append(out, m.RoutingKey...)
	}
	return append(out, bytes.ReplaceAll(m.RoutingKey, []byte("/"), []byte("%2F"))...)
}

// queueArguments are the headers that become arguments of a queue that a frame declares.
var queueArguments = []string{
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-expires", "x-max-length", "x-max-length-bytes",
	"x-max-priority", "x-message-ttl", "x-overflow", "x-queue-type", "x-delivery-limit", "x-single-active-consumer",
}

// argumentsOf types the named headers of a frame. One that is not of its type stays text, for the engine to refuse.
func argumentsOf(f *frame, names ...string) (arguments message.Table) {
	for _, name := range names {
		text, present := f.get(name)
		if !present {
			continue
		}
		value := message.Text(text)
		if !strings.HasPrefix(name, "x-dead-letter-") {
			if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
				value = message.Int(n)
			} else if b, err := strconv.ParseBool(string(text)); err == nil {
				value = message.Bool(b)
			}
		}
		arguments = arguments.Append(name, value)
	}
	return arguments
}

// queueOf is the queue that a frame declares. One behind /queue/ lasts unless the frame says otherwise.
func queueOf(f *frame, name string, lasting bool) engine.Queue {
	return engine.Queue{
		Name:       name,
		Durable:    f.flag("durable", lasting || f.flag("persistent", false)),
		AutoDelete: f.flag("auto-delete", !lasting),
		Exclusive:  f.flag("exclusive", false),
		Arguments:  argumentsOf(f, queueArguments...),
	}
}
