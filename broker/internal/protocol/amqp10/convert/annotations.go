package convert

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	headerDeaths            = "x-death"
	annotationDeaths        = "x-opt-deaths"
	annotationDeliveryCount = "x-delivery-count"
)

var deathSummaries = []string{
	"x-first-death-queue", "x-first-death-reason", "x-first-death-exchange",
	"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange",
}

func isAboutDeath(name []byte) bool {
	return string(name) == headerDeaths || string(name) == annotationDeaths || slices.Contains(deathSummaries, string(name))
}

// appendDeaths gives the headers of a dead letter as RabbitMQ shows them to AMQP 1.0.
func appendDeaths(pairs codec.Encoder, headers message.Table) codec.Encoder {
	for _, name := range deathSummaries {
		pairs = appendValue(pairs.Symbol(name), headers.Get(name))
	}
	var deaths codec.Encoder
	for item := range headers.Get(headerDeaths).Items() {
		death, _ := item.Table()
		deaths = deaths.Map(deathPairs(death))
	}
	return pairs.Symbol(annotationDeaths).Array(codec.Map, deaths)
}

func deathPairs(death message.Table) (pairs codec.Encoder) {
	reason, _ := death.Get("reason").Text()
	count, _ := death.Get("count").Int()
	pairs = appendValue(pairs.Symbol("queue"), death.Get("queue"))
	pairs = pairs.Symbol("reason").SymbolBytes(reason).Symbol("count").Ulong(uint64(count))
	pairs = appendValue(pairs.Symbol("first-time"), death.Get("time"))
	pairs = appendValue(pairs.Symbol("last-time"), death.Get("time"))
	pairs = appendValue(pairs.Symbol("exchange"), death.Get("exchange"))
	var keys codec.Encoder
	for item := range death.Get("routing-keys").Items() {
		key, _ := item.Text()
		keys = keys.StringBytes(bytes.ToValidUTF8(key, []byte(string(utf8.RuneError))))
	}
	pairs = pairs.Symbol("routing-keys").Array(codec.String, keys)
	if expiration, expired := death.Get("original-expiration").Text(); expired {
		pairs = appendTTL(pairs.Symbol("ttl"), expiration)
	}
	return pairs
}

// appendSentAnnotations appends an AMQP 1.0 publisher's annotations, except those that the broker sets itself.
func appendSentAnnotations(pairs codec.Encoder, sent codec.Value, died bool, d *engine.Delivery, headers message.Table) codec.Encoder {
	if d.DeliveryCount > 0 {
		pairs = appendValue(pairs.Symbol(annotationDeliveryCount), message.Int(int64(d.DeliveryCount)))
	}
	if d.FromStream {
		pairs = appendValue(pairs.Symbol(arguments.StreamOffset), headers.Get(arguments.StreamOffset))
	}
	for key, value := range sent.Pairs() {
		switch name := key.Text(); {
		case string(name) == annotationExchange, string(name) == annotationKey:
		case died && isAboutDeath(name), d.DeliveryCount > 0 && string(name) == annotationDeliveryCount:
		case d.FromStream && string(name) == arguments.StreamOffset:
		default:
			pairs = pairs.Value(key).Value(value)
		}
	}
	return pairs
}

// appendHeaderAnnotations appends the annotations that stand for another protocol's headers.
func appendHeaderAnnotations(pairs codec.Encoder, p *message.Properties, died bool) codec.Encoder {
	if p.Has(message.Type) {
		pairs = appendText(pairs.Symbol(annotationType), p.Type)
	}
	for name, value := range p.Headers.All() {
		switch {
		case string(name) == headerCC:
			pairs = appendValue(pairs.Symbol(annotationCC), value)
		case isHeaderAnnotation(name) && utf8.Valid(name) && (!died || !isAboutDeath(name)):
			pairs = appendValue(pairs.SymbolBytes(name), value)
		}
	}
	return pairs
}

// Annotate gives a function that adds the annotations of a modified outcome to a message, or nil if there
// are none. Only names that start with x- are added, and none if the message would outgrow MaxEnvelopeBytes.
func Annotate(annotations codec.Value) engine.Modification {
	var pairs codec.Encoder
	var headers message.Table
	replaced := map[string]bool{}
	for key, value := range annotations.Pairs() {
		if name := key.Text(); isHeaderAnnotation(name) && !isAboutDeath(name) && !replaced[string(name)] {
			pairs, headers = pairs.Value(key).Value(value), appendField(headers, name, value)
			replaced[string(name)] = true
		}
	}
	if len(pairs) == 0 {
		return nil
	}
	return func(m *message.Message) *message.Message {
		modified, p := *m, m.Decoded()
		merged := slices.Clone(headers)
		for name, value := range p.Headers.All() {
			if !replaced[string(name)] {
				merged = merged.Append(string(name), value)
			}
		}
		p.SetHeaders(merged)
		modified.Properties = p.Encode()
		var sent original
		if sent.read(m) {
			sent.annotations = mergeAnnotations(sent.annotations, pairs, replaced)
			modified.Annotations = sent.appendAnnotation(m.Annotations.Without(originalAnnotation))
		}
		if max(len(merged), len(sent.annotations)) > MaxEnvelopeBytes {
			return m
		}
		return &modified
	}
}

func mergeAnnotations(old codec.Value, added codec.Encoder, replaced map[string]bool) []byte {
	pairs := slices.Clone(added)
	for key, value := range old.Pairs() {
		if !replaced[string(key.Text())] {
			pairs = pairs.Value(key).Value(value)
		}
	}
	return codec.Encoder{}.Map(pairs)
}
