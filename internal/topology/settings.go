package topology

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// settings gathers the arguments that a Queue's fields stand for.
type settings struct {
	// raw is spec.arguments.
	raw brokerclient.Table
	// made has the arguments that the fields give, and fields the field that gives each.
	made   brokerclient.Table
	fields map[string]string
	err    error
}

// addSettings gives a queue the arguments that the fields stand for, beside those that it has.
func addSettings(queue *brokerclient.Queue, given v1beta1.QueueSettings) error {
	s := settings{raw: queue.Arguments, made: brokerclient.Table{}, fields: map[string]string{}}
	s.setDuration("messageTTL", arguments.MessageTTL, v1beta1.Duration(given.MessageTTL))
	s.setDuration("expires", arguments.Expires, given.Expires)
	s.setDuration("consumerTimeout", arguments.ConsumerTimeout, given.ConsumerTimeout)
	if given.MaxLength != nil {
		s.set("maxLength", arguments.MaxLength, *given.MaxLength)
	}
	if given.MaxBytes != nil {
		s.set("maxBytes", arguments.MaxLengthBytes, given.MaxBytes.Value())
	}
	if given.MaxAge != "" {
		s.set("maxAge", arguments.MaxAge, interval(given.MaxAge))
	}
	if given.Overflow != "" {
		s.set("overflow", arguments.Overflow, given.Overflow)
	}
	if given.MaxPriority != nil {
		s.set("maxPriority", arguments.MaxPriority, int64(*given.MaxPriority))
	}
	// An argument that says false would make every application that declares the queue without it fail.
	if single := given.SingleActiveConsumer; single != nil && *single {
		s.set("singleActiveConsumer", arguments.SingleActiveConsumer, true)
	} else if single != nil {
		s.claim("singleActiveConsumer", arguments.SingleActiveConsumer)
	}
	if given.DeadLetter != nil {
		s.setDeadLetter(*given.DeadLetter)
	}
	if given.Retry != nil {
		s.setRetry(*given.Retry)
	}
	if given.Deduplication != nil {
		s.claim("deduplication", arguments.MessageDeduplication, arguments.CacheSize, arguments.CacheTTL)
		s.setDuration("deduplication.window", arguments.DeduplicationWindow, given.Deduplication.Window)
	}
	if len(s.made) > 0 {
		maps.Copy(s.made, s.raw)
		queue.Arguments, queue.Fields = s.made, s.fields
	}
	return s.err
}

// claim refuses the arguments that say what a field says.
func (s *settings) claim(field string, keys ...string) {
	for _, key := range keys {
		if _, both := s.raw[key]; both && s.err == nil {
			s.err = fmt.Errorf("%s and the argument %s are two ways to say one thing: use only the field, or only arguments", field, key)
		}
	}
}

func (s *settings) set(field, key string, value any) {
	s.claim(field, key)
	s.made[key], s.fields[key] = value, field
}

func (s *settings) setDuration(field, key string, text v1beta1.Duration) {
	if text == "" {
		return
	}
	span, err := time.ParseDuration(string(text))
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("%s must be a duration such as 90s, not %q", field, text)
	}
	s.set(field, key, span.Milliseconds())
}

// interval keeps a text that is in RabbitMQ's notation as it is, since an application that declares the stream must say the same.
func interval(text string) string {
	text = strings.Replace(text, "d", "D", 1)
	if _, err := arguments.ParseInterval(text); err != nil {
		if span, err := time.ParseDuration(text); err == nil {
			return arguments.FormatInterval(span)
		}
	}
	return text
}

func (s *settings) setDeadLetter(to v1beta1.DeadLetter) {
	s.claim("deadLetter", arguments.DeadLetterExchange, arguments.DeadLetterRoutingKey)
	if to.Queue != "" {
		s.set("deadLetter.queue", arguments.DeadLetterExchange, "")
		s.set("deadLetter.queue", arguments.DeadLetterRoutingKey, string(to.Queue))
		return
	}
	s.set("deadLetter.exchange", arguments.DeadLetterExchange, string(to.Exchange))
	if to.RoutingKey != nil {
		s.set("deadLetter.routingKey", arguments.DeadLetterRoutingKey, *to.RoutingKey)
	}
}

func (s *settings) setRetry(retry v1beta1.Retry) {
	s.claim("retry", arguments.DeliveryLimit, arguments.RetryType, arguments.RetryMin, arguments.RetryMax, arguments.RetryBackoff)
	if retry.Attempts != nil {
		s.set("retry.attempts", arguments.DeliveryLimit, int64(*retry.Attempts)-1)
		// With any retry type, a classic queue counts deliveries too, and the last attempt is parked and not dropped.
		s.set("retry.attempts", arguments.RetryType, arguments.RetryDisabled)
	}
	if retry.Delay != "" {
		s.set("retry.delay", arguments.RetryType, arguments.RetryAll)
		s.set("retry.delay", arguments.RetryBackoff, arguments.Exponential)
	}
	s.setDuration("retry.delay", arguments.RetryMin, retry.Delay)
	s.setDuration("retry.maxDelay", arguments.RetryMax, retry.MaxDelay)
}

// Duration writes a time span as a person would: 10m, and not 10m0s.
func Duration(milliseconds int64) v1beta1.Duration {
	text := (time.Duration(milliseconds) * time.Millisecond).String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return v1beta1.Duration(text)
}

// asWritten names an argument of a queue, after the field that stands for it if there is one.
func asWritten(queue brokerclient.Queue, key string) string {
	if field := queue.Fields[key]; field != "" {
		return field + " (" + key + ")"
	}
	return key
}

// QueueOn gives a queue of this type as one broker is to be asked for it, or names a field that the broker
// would not honour. What comes from spec.arguments is left to the broker.
func QueueOn(broker brokerclient.Info, queue brokerclient.Queue, queueType string) (brokerclient.Queue, error) {
	cannot := func(key, what, advice string) (brokerclient.Queue, error) {
		return queue, fmt.Errorf("%s %s cannot %s, which %s asks for: %s", cmp.Or(broker.Product, "RabbitMQ"), broker.Version, what, queue.Fields[key], advice)
	}
	const removeOrMove = "remove the field, or move to a current Warren broker"
	has := func(key string) bool { return queue.Fields[key] != "" }
	counts := arguments.LookupQueueType(queueType).CountsDeliveries
	switch {
	case has(arguments.RetryMin) && !broker.Retries():
		return cannot(arguments.RetryMin, "wait longer before each retry", removeOrMove)
	case has(arguments.DeduplicationWindow) && !broker.Deduplicates():
		return cannot(arguments.DeduplicationWindow, "deduplicate by message-id", removeOrMove)
	case has(arguments.ConsumerTimeout) && !broker.TimesOutDeliveries():
		return cannot(arguments.ConsumerTimeout, "take back one late delivery and keep its channel open", removeOrMove)
	case has(arguments.Overflow) && !broker.IsWarren() && queueType == arguments.Quorum && queue.Arguments[arguments.Overflow] == arguments.RejectPublishDLX:
		return cannot(arguments.Overflow, "dead-letter what a full quorum queue refuses", "use "+arguments.RejectPublish+", or a classic queue")
	case !has(arguments.DeliveryLimit) || broker.Retries():
		return queue, nil
	case !counts:
		return cannot(arguments.DeliveryLimit, "count the deliveries of a classic queue", "use type quorum, or move to a current Warren broker")
	case queue.Arguments[arguments.DeadLetterExchange] == nil:
		return cannot(arguments.DeliveryLimit, "park a message after its last attempt", "add a deadLetter, or move to a current Warren broker")
	}
	queue.Arguments = maps.Clone(queue.Arguments)
	delete(queue.Arguments, arguments.RetryType)
	return queue, nil
}
