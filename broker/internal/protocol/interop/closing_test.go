package interop

import (
	"crypto/tls"
	"io"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
)

// A socket that is closed with bytes unread is reset, which fails the client's write or its read.
func TestAConnectionEndsCleanlyWhateverTheClientStillSends(t *testing.T) {
	const (
		login091 = "AMQP\x00\x00\x09\x01" +
			"\x01\x00\x00\x00\x00\x00\x1f\x00\x0a\x00\x0b\x00\x00\x00\x00\x05PLAIN\x00\x00\x00\x0c\x00guest\x00guest\x00\xce" +
			"\x01\x00\x00\x00\x00\x00\x0c\x00\x0a\x00\x1f\x00\x00\x00\x00\x00\x00\x00\x00\xce" +
			"\x01\x00\x00\x00\x00\x00\x08\x00\x0a\x00\x28\x01/\x00\x00\xce"
		close091, closeOK = "\x01\x00\x00\x00\x00\x00\x0b\x00\x0a\x00\x32\x00\xc8\x00\x00\x00\x00\x00\xce", "\x00\x0a\x00\x33\xce"
		login10           = "AMQP\x03\x01\x00\x00\x00\x00\x00\x19\x02\x01\x00\x00\x00\x53\x41\xc0\x0c\x01\xa3\x09ANONYMOUS" +
			"AMQP\x00\x01\x00\x00\x00\x00\x00\x11\x02\x00\x00\x00\x00\x53\x10\xc0\x04\x01\xa1\x01c"
		close10 = "\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x18\x45"
	)
	n, connect := start(t), encode("CONNECT", "")
	for _, c := range []struct{ protocol, sent, last string }{
		{"amqp", login091 + close091, closeOK},
		{"amqp", "not AMQP", "AMQP\x00\x00\x09\x01"},
		{"amqp", login10 + close10, "\x00\x53\x18\xc0\x02\x01\x40"},
		{"mqtt", connectPacket(2, 0, "") + "\xe0\x00", connAccepted},
		{"mqtt", connectPacket(2, 0, "") + packet(0x32, text("a")+"\x00\x01") + "\xf0\x00", "\x40\x02\x00\x01"},
		{"stomp", connect + encode("DISCONNECT", ""), "version:1.0\n\n\x00\n"},
		{"stomp", connect + encode("DISCONNECT", "", "receipt:r"), "receipt-id:r\n\n\x00\n"},
		{"stomp", connect + "SEND\nno colon\n\n\x00", "has no colon\x00\n"},
	} {
		for _, suffix := range []string{"", "s", "-ws", "-wss"} {
			listener := c.protocol + suffix
			if n.Addr(listener) == "" {
				continue
			}
			w, more := n.dial(listener), strings.Repeat("\n", 1<<20)
			w.write(c.sent)
			for range 8 { // more than the sockets' buffers take
				w.write(more)
			}
			got, err := io.ReadAll(w.in)
			if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
				err = nil
			}
			if err != nil || !strings.HasSuffix(string(got), c.last) {
				t.Errorf("%s: after %q the connection ends with %q and %v", listener, c.sent, got[max(0, len(got)-40):], err)
			}
			below := w.socket
			if secured, ok := below.(*tls.Conn); ok {
				below = secured.NetConn()
			}
			if _, err := io.Copy(io.Discard, below); err != nil {
				t.Errorf("%s: after %q the socket ends with %v", listener, c.sent, err)
			}
			w.drop()
		}
	}
}
