package interop

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/warrenmq/warren/internal/testenv"
)

// wire is a connection to any listener, which sends just the bytes it is told to.
type wire struct {
	t      *testing.T
	socket net.Conn
	out    io.Writer
	in     *bufio.Reader
}

func (n *node) dial(listener string) *wire {
	n.t.Helper()
	w := &wire{t: n.t}
	var err error
	switch {
	case strings.Contains(listener, "-ws"):
		messages := &messageStream{Conn: n.upgrade(listener, nil)}
		w.socket, w.out, w.in = messages.NetConn(), messages, bufio.NewReader(messages)
	case strings.HasSuffix(listener, "s"):
		w.socket, err = tls.Dial("tcp", n.Addr(listener), n.trust)
	default:
		w.socket, err = net.Dial("tcp", n.Addr(listener))
	}
	testenv.Must(n.t, err)
	if w.out == nil {
		w.out, w.in = w.socket, bufio.NewReader(w.socket)
	}
	n.t.Cleanup(w.drop)
	testenv.Must(n.t, w.socket.SetDeadline(time.Now().Add(testenv.Timeout)))
	return w
}

func (n *node) upgrade(listener string, headers http.Header) *websocket.Conn {
	n.t.Helper()
	dialer := websocket.Dialer{TLSClientConfig: n.trust, Subprotocols: []string{"mqtt", "v12.stomp"}}
	_, scheme, _ := strings.Cut(listener, "-")
	conn, response, err := dialer.Dial(scheme+"://"+n.Addr(listener)+"/ws", headers)
	testenv.Must(n.t, err)
	testenv.Must(n.t, response.Body.Close())
	n.t.Cleanup(func() { _ = conn.Close() }) // the test may have
	testenv.Must(n.t, conn.SetReadDeadline(time.Now().Add(testenv.Timeout)))
	return conn
}

func (w *wire) write(data string) {
	w.t.Helper()
	_, err := io.WriteString(w.out, data)
	testenv.Must(w.t, err)
}

// drop closes the socket with no DISCONNECT.
func (w *wire) drop() { _ = w.socket.Close() }

// expectEnd checks that the broker closes the connection, and sends only this before.
func (w *wire) expectEnd(last string) {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is still open, after %.200q", rest)
	}
	equal(w.t, "before the end", string(rest), last)
}

// messageStream joins the messages of a WebSocket.
type messageStream struct {
	*websocket.Conn
	unread []byte
}

func (s *messageStream) Read(into []byte) (n int, err error) {
	for len(s.unread) == 0 && err == nil {
		_, s.unread, err = s.ReadMessage()
	}
	n = copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, err
}

func (s *messageStream) Write(data []byte) (int, error) {
	return len(data), s.WriteMessage(websocket.BinaryMessage, data)
}
