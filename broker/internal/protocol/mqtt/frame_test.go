package mqtt

import (
	"bytes"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

func FuzzHead(f *testing.F) {
	for _, seed := range []string{"\x30", "\x30\x00", "\x30\x80\x01", "\x30\xff\xff\xff\x7f", "\x30\xff\xff\xff\xff\x01"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// As the specification reads a length.
		wantLength, wantSize := 0, 0
		for i := 1; i < min(len(data), 5) && wantSize == 0; i++ {
			if wantLength += int(data[i]&127) << (7 * (i - 1)); data[i] < 128 {
				wantSize = i + 1
			}
		}
		length, size, err := parseFixedHeader(data)
		if size != wantSize || size > 0 && length != wantLength || (err != nil) != (wantSize == 0 && len(data) >= 5) {
			t.Errorf("got %d after %d bytes and %v, want %d after %d", length, size, err, wantLength, wantSize)
		}
	})
}

// FuzzTopic checks that a topic comes back from its routing key, and that any key gives a topic that a client can take.
func FuzzTopic(f *testing.F) {
	for _, seed := range []string{"a/b", "v1.2/x", "", "/", "a/+", "a/#/b", "\xff\x00", strings.Repeat("\x00", 255)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if topic := appendTopic(nil, &message.Message{RoutingKey: data}); len(topic) == 0 || !isText(topic) {
			t.Errorf("as a routing key it gives the topic %q", topic)
		}
		var m message.Message
		if !isText(data) || convertMessage(&m, bytes.Clone(data), nil, false) != nil {
			return
		}
		if topic := appendTopic(nil, &m); !bytes.Equal(topic, data) {
			t.Errorf("it comes back as %q", topic)
		}
		if pattern, err := bindingKeyOf(string(data)); err != nil || pattern != string(m.RoutingKey) {
			t.Errorf("as a filter it gives %q and %v, not its key %q", pattern, err, m.RoutingKey)
		}
	})
}
