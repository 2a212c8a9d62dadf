package convert_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

type encoder = codec.Encoder

var (
	body  = encoder{}.Describe(codec.Data).Binary([]byte("a body"))
	usual = slices.Concat(
		encoder{}.Composite(codec.Header, encoder{}.Bool(true).Ubyte(4).Uint(1000)),
		encoder{}.Describe(codec.MessageAnnotations).Map(encoder{}.Symbol("x-trace").String("abc")),
		encoder{}.Composite(codec.Properties, encoder{}.Ulong(7).Nulls(4).Fixed(codec.UUID, make([]byte, 16)).Symbol("text/plain")),
		withProperty(encoder{}.Uint(5)))
)

func withProperty(value []byte) []byte {
	return append(encoder{}.Describe(codec.ApplicationProperties).Map(encoder{}.String("k").Value(value)), body...)
}

func encode(m *message.Message) (payload []byte) {
	pieces, _ := new(convert.Outbound).Convert(&engine.Delivery{Message: m})
	for _, piece := range pieces {
		payload = append(payload, piece.Data...)
	}
	return payload
}

func bare(payload []byte) []byte {
	for {
		section, rest := codec.Split(payload)
		if kind, _ := section.Described(); kind >= codec.Properties {
			return payload
		}
		payload = rest
	}
}

func TestTheBodyIsKeptOnceAndAUsualMessageAllocatesNothing(t *testing.T) {
	var in convert.Inbound
	var out convert.Outbound
	var a convert.Addressed
	d := engine.Delivery{Message: &a.Message}
	allocations := testing.AllocsPerRun(10, func() {
		in.Reset()
		a, _ = in.Convert(usual)
		out.Convert(&d)
	})
	if m := a.Message; allocations > 0 || string(m.Body) != "a body" || bytes.Contains(slices.Concat(m.Annotations, m.Properties), m.Body) {
		t.Errorf("%v allocations gave %+v", allocations, m)
	}
}

func TestTypesThatAMQP091LacksBecomeTheNearestThatItHas(t *testing.T) {
	for encoded, want := range map[string]any{
		"\x73\x00\x00\x00\xe9":     "é",
		"\x74\x01\x02\x03\x04":     []byte{1, 2, 3, 4},
		"\x00\xa3\x01d\x55\xff":    int64(-1),
		"\xe0\x04\x02\x54\x01\xff": []any{int64(1), int64(-1)},
		"\x980123456789abcdef":     "urn:uuid:30313233-3435-3637-3839-616263646566",
	} {
		a, err := new(convert.Inbound).Convert(withProperty([]byte(encoded)))
		if got := a.Message.Decoded().Headers.Get("k").Any(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("% x gave %#v and %v, want %#v", encoded, got, err, want)
		}
	}
}

func TestArraysOfNullsCannotInflateAMessage(t *testing.T) {
	arrays := bytes.Repeat([]byte("\xe0\x02\xff\x44"), 10_000)
	if _, err := new(convert.Inbound).Convert(withProperty(encoder{}.List(arrays))); !errors.Is(err, convert.ErrEnvelopeTooLarge) {
		t.Errorf("got %v", err)
	}
}

// FuzzInbound holds that the engine can read whatever is accepted, and that its bare message comes out as it went in.
func FuzzInbound(f *testing.F) {
	f.Add([]byte(usual))
	f.Add([]byte(slices.Concat(body, body, encoder{}.Describe(codec.Footer).Map(nil))))
	f.Add([]byte(encoder{}.Describe(codec.AMQPValue).Null()))
	f.Add(withProperty(encoder{}.Array(codec.Map, encoder{}.Map(encoder{}.Symbol("t").Timestamp(-1)))))
	f.Fuzz(func(t *testing.T, payload []byte) {
		a, err := new(convert.Inbound).Convert(payload)
		if err != nil {
			return
		}
		var p message.Properties
		if err := errors.Join(message.ParseProperties(a.Message.Properties, &p), p.Headers.Validate(), a.Message.Annotations.Validate()); err != nil {
			t.Fatal(err)
		}
		if got := bare(encode(a.Message.Clone())); !bytes.Equal(got, bare(payload)) {
			t.Fatalf("% x came out as % x", bare(payload), got)
		}
	})
}

// FuzzOutbound holds that whatever another protocol publishes becomes well-formed sections.
func FuzzOutbound(f *testing.F) {
	a, _ := new(convert.Inbound).Convert(usual)
	f.Add(a.Message.Properties, []byte("body"))
	var p message.Properties
	p.SetHeaders(message.Table{}.Append("x-t", message.Nested(message.Table{}.Append("a", message.Array(message.Float(1), message.Text("\xff"))))))
	p.Present, p.Type = p.Present|message.Type, []byte("amqp-1.0")
	f.Add(p.Encode(), []byte(body))
	f.Fuzz(func(t *testing.T, properties, body []byte) {
		var p message.Properties
		if message.ParseProperties(properties, &p) != nil || p.Headers.Validate() != nil || len(properties) > 90 { // too short to nest too deep
			return
		}
		payload := encode(&message.Message{Properties: properties, Body: body})
		if _, err := new(convert.Inbound).Convert(payload); err != nil {
			t.Fatalf("% x: %v", payload, err)
		}
	})
}
