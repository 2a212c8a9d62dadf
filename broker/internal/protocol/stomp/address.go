package stomp

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/internal/arguments"
)

// The destinations that only STOMP has, both for replies.
const (
	tempQueuePrefix  = "/temp-queue/"
	replyQueuePrefix = "/reply-queue/"
)

// parseDestination gives where a SEND goes or a SUBSCRIBE reads. With no exchange, the key is a queue's name.
func parseDestination(f *frame) (a protocol.Address, err error) {
	text, present := f.get("destination")
	if !present {
		return a, recoverableError("Missing destination", "%q must include a 'destination' header", f.command)
	}
	switch name, isReply := bytes.CutPrefix(text, []byte(replyQueuePrefix)); {
	case isReply && string(f.command) == "SEND":
		a.Key, err = protocol.ParseName(name)
	case isReply, bytes.HasPrefix(text, []byte(tempQueuePrefix)):
		return a, recoverableError("Invalid destination", "'%s' is not a valid destination for '%s'", text, f.command)
	default:
		a, err = protocol.ParseAddress(text)
	}
	switch longest := max(len(a.Key), len(a.Exchange)); {
	case errors.Is(err, protocol.ErrUnknownAddress):
		return a, recoverableError("Unknown destination", "'%s' is not a valid destination. It must start with %s, %s, %s or %s",
			text, protocol.QueuePrefix, protocol.TopicPrefix, protocol.ExchangePrefix, protocol.ExistingQueuePrefix)
	case err != nil || longest == 0 || longest > message.MaxShortString:
		return a, recoverableError("Invalid destination", "'%s' is not a valid destination: a name has 1 to %d bytes, and a slash in it is written %%2F",
			text, message.MaxShortString)
	}
	return a, nil
}

// appendDestination appends the destination to which a STOMP client would have sent the message.
func appendDestination(out []byte, m *message.Message) []byte {
	switch m.Exchange {
	case "":
		out = append(out, protocol.QueuePrefix...)
	case protocol.TopicExchange:
		out = append(out, protocol.TopicPrefix...)
	default:
		if out = append(append(out, protocol.ExchangePrefix...), strings.ReplaceAll(m.Exchange, "/", "%2F")...); len(m.RoutingKey) > 0 {
			out = append(out, '/')
		}
	}
	return protocol.AppendName(out, m.RoutingKey)
}

// queueArguments are the headers that become arguments of a queue that a frame declares.
var queueArguments = []string{
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-expires", "x-max-length", "x-max-length-bytes",
	"x-max-priority", "x-message-ttl", "x-overflow", "x-queue-type", "x-delivery-limit", "x-single-active-consumer",
	"x-consumer-timeout", "x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max", "x-delayed-retry-backoff",
	"x-deduplication-window", "x-message-deduplication",
	"x-max-age", "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes", "x-initial-cluster-size",
}

// argumentsOf turns the named headers into typed arguments. An invalid value stays text, for the engine to refuse.
func argumentsOf(f *frame, names ...string) (table message.Table) {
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
		table = table.Append(name, value)
	}
	return table
}

// consumerArgumentsOf gives those that a SUBSCRIBE's headers stand for.
func consumerArgumentsOf(f *frame) message.Table {
	table := argumentsOf(f, arguments.Priority, arguments.ConsumerTimeout, arguments.StreamMatchUnfiltered)
	if text, present := f.get(arguments.StreamOffset); present {
		table = table.Append(arguments.StreamOffset, streamOffset(string(text)))
	}
	if text, present := f.get(arguments.StreamFilter); present {
		var values []message.Value
		for value := range bytes.SplitSeq(text, []byte{','}) {
			values = append(values, message.Text(value))
		}
		table = table.Append(arguments.StreamFilter, message.Array(values...))
	}
	if text, present := f.get(arguments.StreamConsumerName); present {
		table = table.Append(arguments.StreamConsumerName, message.Text(text))
	}
	return table
}

// streamOffset reads offset=NUMBER and timestamp=SECONDS. Any other text is for the engine to take or refuse.
func streamOffset(text string) message.Value {
	form, number, _ := strings.Cut(text, "=")
	switch n, err := strconv.ParseInt(number, 10, 64); {
	case err == nil && form == "offset":
		return message.Int(n)
	case err == nil && form == "timestamp":
		return message.Time(time.Unix(n, 0))
	}
	return message.Text(text)
}

// queueOf gives the queue that a frame declares. A shared one is durable unless the frame says otherwise.
func queueOf(f *frame, name string, shared bool) catalog.Queue {
	table := argumentsOf(f, queueArguments...)
	if string(f.command) == "SUBSCRIBE" {
		table = table.Without(arguments.ConsumerTimeout) // there it is the consumer's own
	}
	return catalog.Queue{
		Name:       name,
		Durable:    f.flag("durable", shared || f.flag("persistent", false)),
		AutoDelete: f.flag("auto-delete", !shared),
		Exclusive:  f.flag("exclusive", false),
		Arguments:  table,
	}
}
