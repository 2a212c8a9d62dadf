package stomp

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
)

// FuzzHead checks that a head is read the same whatever follows it, and is never taken before it is whole.
func FuzzHead(f *testing.F) {
	for _, seed := range []string{"SEND\na:b\na:c\n\nbody\x00", "ACK\r\nid:a\\cb\\r\r\n\r\n", "SEND\na:\\", "SEND\na\n", "SEND\x00"} {
		f.Add([]byte(seed), uint8(2))
	}
	f.Fuzz(func(t *testing.T, data []byte, minor uint8) {
		var whole, exact frame
		v := version(minor % 3)
		size, err := whole.parseHead(data, v)
		if err != nil || size == 0 {
			return
		}
		if short, err := exact.parseHead(data[:size-1], v); short != 0 || err != nil {
			t.Errorf("a byte less gives %d and %v", short, err)
		}
		if again, err := exact.parseHead(data[:size], v); again != size || err != nil || len(exact.headers) != len(whole.headers) {
			t.Errorf("the head alone gives %d and %v, not %d", again, err, size)
		}
	})
}

// FuzzHeader checks that any name and value make just one header, which STOMP 1.2 gives back as it was.
func FuzzHeader(f *testing.F) {
	f.Add("a:b", "c\\\r\n\nd:", "body", uint8(2))
	f.Add("\n", "\x00\r", "\n\n\x00", uint8(0))
	f.Fuzz(func(t *testing.T, name, value, body string, minor uint8) {
		if len(name)+len(value) > maxHeadBytes/4 || name == "content-length" {
			return
		}
		v := version(minor % 3)
		sent := appendFrame(nil, v, "MESSAGE", body, name, value, "content-length", strconv.Itoa(len(body)))
		var got frame
		size, err := got.parseHead(sent, v)
		if err != nil || len(got.headers) != 2 || string(sent[size:]) != body+frameEnd {
			t.Fatalf("%q is read as %q and %v", sent, got.headers, err)
		}
		if v == 2 && !strings.Contains(name+value, "\x00") && got.text(name) != value {
			t.Errorf("%q is read as %q", sent, got.headers)
		}
		if sentFrameSize(sent[:len(sent)-1]) != 0 || sentFrameSize(bytes.Repeat(sent, 2)) != len(sent) {
			t.Errorf("%q is not measured as one frame", sent)
		}
	})
}
