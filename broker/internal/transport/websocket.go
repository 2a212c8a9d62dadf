package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
)

// WebSocketPath is where RabbitMQ's clients expect to upgrade.
const WebSocketPath = "/ws"

// WebSocketProtocol is how a protocol travels in a WebSocket.
type WebSocketProtocol struct {
	// Names are its subprotocols, the preferred first.
	Names []string
	// Text sends text messages wherever the bytes allow it, instead of binary ones.
	Text bool
}

// ServeWebSocket is Serve for clients that come by HTTP and upgrade to a WebSocket.
func (s *Server) ServeWebSocket(listener net.Listener, protocol WebSocketProtocol, handle Handler) {
	// Any page may connect, since the login travels inside the protocol.
	upgrader := websocket.Upgrader{Subprotocols: protocol.Names, CheckOrigin: func(*http.Request) bool { return true }}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+WebSocketPath, func(w http.ResponseWriter, r *http.Request) {
		// On an error, Upgrade has answered the client.
		if upgraded, err := upgrader.Upgrade(w, r, nil); err == nil {
			origin, err := url.Parse(r.Header.Get("Origin"))
			foreign := err != nil || origin.String() != "" && origin.Host != r.Host
			go s.Handle(&webSocket{Conn: upgraded.NetConn(), messages: upgraded, text: protocol.Text, foreign: foreign}, handle)
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: s.HandshakeTime, WriteTimeout: s.HandshakeTime, MaxHeaderBytes: 32 << 10}
	defer server.Close()
	_ = server.Serve(listener) // always an error: the listener is closed
}

// webSocket reads the messages of a WebSocket as one stream of bytes, and writes a message for each Write.
type webSocket struct {
	net.Conn
	messages *websocket.Conn
	reading  io.Reader
	text     bool
	// foreign says that another site's page connected. A browser shows its certificate unasked, so that proves nothing.
	foreign bool
	// writeBy is the write deadline, which the library would otherwise lift before each message.
	writeBy atomic.Pointer[time.Time]
}

func (w *webSocket) Read(into []byte) (n int, err error) {
	for n == 0 && err == nil {
		if w.reading == nil {
			if _, w.reading, err = w.messages.NextReader(); err != nil {
				break
			}
		}
		if n, err = w.reading.Read(into); errors.Is(err, io.EOF) {
			w.reading, err = nil, nil
		}
	}
	if _, closed := errors.AsType[*websocket.CloseError](err); closed {
		err = io.EOF
	}
	return n, err
}

func (w *webSocket) Write(data []byte) (int, error) {
	kind := websocket.BinaryMessage
	if w.text && utf8.Valid(data) {
		kind = websocket.TextMessage
	}
	if by := w.writeBy.Load(); by != nil {
		_ = w.messages.SetWriteDeadline(*by) // never fails
	}
	if err := w.messages.WriteMessage(kind, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (w *webSocket) SetWriteDeadline(by time.Time) error {
	w.writeBy.Store(&by)
	return w.Conn.SetWriteDeadline(by)
}

func (w *webSocket) SetDeadline(by time.Time) error {
	return errors.Join(w.SetReadDeadline(by), w.SetWriteDeadline(by))
}

func (w *webSocket) Close() error {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	_ = w.messages.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(farewellTime)) // the client may be gone
	return w.Conn.Close()
}

func (w *webSocket) ConnectionState() (state tls.ConnectionState) {
	if socket, ok := w.Conn.(secured); ok {
		state = socket.ConnectionState()
	}
	if w.foreign {
		state.VerifiedChains = nil
	}
	return state
}
