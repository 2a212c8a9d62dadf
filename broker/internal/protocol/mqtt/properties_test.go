package mqtt

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// readAsPaho fails the test unless both paho and the broker's own parser take the properties of a PUBLISH.
func readAsPaho(t *testing.T, encoded []byte) (read packets.Properties) {
	t.Helper()
	list := appendProperties(nil, encoded)
	if err := read.Unpack(bytes.NewBuffer(list), packets.PUBLISH); err != nil {
		t.Fatalf("paho cannot read %q: %v", encoded, err)
	}
	p := packet{rest: list}
	if p.properties(publishProperties); p.finish() != nil && len(encoded) <= maxPropertyBytes {
		t.Fatalf("%q is not valid: %v", encoded, p.finish())
	}
	return read
}

// FuzzProperties checks that any properties which are taken give a valid message, and reach a subscriber unchanged.
func FuzzProperties(f *testing.F) {
	for _, seed := range []string{
		"", "\x01\x01\x02\x00\x00\x00\x09\x03\x00\x01t\x08\x00\x03a/b\x09\x00\x02\x00\xff\x23\x00\x01",
		"\x26\x00\x01b\x00\x011\x26\x00\x01b\x00\x012\x26\x00\x02CC\x00\x00", "\x02\xff\xff\xff\xff", "\x0b\xff\xff\xff\xff\x01", "\x26\x00\x09a",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, publication := packet{rest: appendProperties(nil, data)}, engine.Publication{Message: message.Message{Properties: deliveryModes[1]}}
		given := p.properties(publishProperties)
		if _, err := convertProperties(nil, &publication, given); err != nil || p.finish() != nil {
			return
		}
		var converted message.Properties
		if err := message.ParseProperties(publication.Message.Properties, &converted); err != nil || converted.Headers.Validate() != nil {
			t.Fatalf("it gives the invalid properties %q", publication.Message.Properties)
		}
		sent, got := readAsPaho(t, data), readAsPaho(t, appendMessageProperties(nil, &publication.Message, 0, 0))
		if sent.MessageExpiry, sent.TopicAlias = nil, nil; !reflect.DeepEqual(sent, got) {
			t.Errorf("%v arrives as %v", &sent, &got)
		}
	})
}

// FuzzConverted checks that a subscriber can read whatever properties another protocol has published.
func FuzzConverted(f *testing.F) {
	seed := message.Properties{Present: message.ContentType | message.ReplyTo, ContentType: []byte("\xff"), ReplyTo: []byte(topicAddress + "a%2B")}
	f.Add(seed.Encode())
	seed.SetHeaders(message.Table{}.Append(message.ReplyTopicHeader, message.Text("a.b")).Append(message.CorrelationHeader, message.Text("\x00")).
		Append("n", message.Int(1)).Append("\xff", message.Bool(true)).Append("none", message.Void()))
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		var p message.Properties
		if message.ParseProperties(data, &p) != nil || p.Headers.Validate() != nil {
			return
		}
		if got := readAsPaho(t, appendMessageProperties(nil, &message.Message{Properties: data}, 0, 0)); strings.ContainsAny(got.ResponseTopic, "+#") {
			t.Errorf("the response topic is %q", got.ResponseTopic)
		}
	})
}

// FuzzFilter checks a connection's own matching against the specification's, read level by level.
func FuzzFilter(f *testing.F) {
	for _, seed := range [][2]string{{"a/+", "a/b"}, {"a/#", "a"}, {"+/+", "/"}, {"$share/g/#", "*"}, {"$share//a", "a"}, {"a", "a/"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, topic string) {
		c := connection{v5: &version5{}}
		parsed := c.parseFilter(text)
		if parsed.invalid != nil || strings.ContainsAny(text, ".*") || strings.ContainsAny(topic, ".+#") {
			return
		} else if len(parsed.sharedQueue) > message.MaxShortString {
			t.Fatalf("its queue has a name of %d bytes", len(parsed.sharedQueue))
		}
		wanted, levels := strings.Split(text, "/"), strings.Split(topic, "/")
		if parsed.sharedQueue != "" {
			wanted = wanted[2:]
		}
		if last := len(wanted) - 1; wanted[last] == "#" {
			wanted, levels = wanted[:last], levels[:min(last, len(levels))]
		}
		c.subscriptions.set(parsed.bindingKey, &subscription{})
		_, got := c.subscriptions.ownMatches([]byte(strings.ReplaceAll(topic, "/", ".")))
		if want := slices.EqualFunc(wanted, levels, func(w, l string) bool { return w == "+" || w == l }); got[0] != want {
			t.Errorf("it matches: %v, want %v", got[0], want)
		}
		if c.subscriptions.set(parsed.bindingKey, nil); len(c.subscriptions.root.children) > 0 {
			t.Error("its removal leaves a part of the tree")
		}
	})
}
