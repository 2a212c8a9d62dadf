package transport

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
)

// WebSocketPath is where RabbitMQ's clients expect to upgrade.
const WebSocketPath = "/ws"

// WebSocketProtocol is how a protocol travels in a WebSocket.
type WebSocketProtocol struct {
	// Names are its subprotocols.
	Names []string
	// Text sends text messages wherever the bytes allow it, instead of binary ones.
	Text bool
	// FrameSize, if set, has each frame sent in a message of its own. It gives zero until data has a whole one.
	FrameSize func(data []byte) int
}

// ServeWebSocket is Serve for clients that come by HTTP and upgrade to a WebSocket.
func (s *Server) ServeWebSocket(listener net.Listener, protocol WebSocketProtocol, handle Handler) {
	// Any page may connect, since the login travels inside the protocol.
	upgrader := websocket.Upgrader{Subprotocols: protocol.Names, CheckOrigin: func(*http.Request) bool { return true }}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+WebSocketPath, func(w http.ResponseWriter, r *http.Request) {
		// On an error, Upgrade has answered the client.
		if upgraded, err := upgrader.Upgrade(hijacker{w}, r, nil); err == nil {
			origin, err := url.Parse(r.Header.Get("Origin"))
			crossOrigin := err != nil || origin.String() != "" && origin.Host != r.Host
			socket := upgraded.NetConn().(fixedDeadlines).Conn
			go s.Handle(&webSocket{Conn: socket, messages: upgraded, protocol: &protocol, crossOrigin: crossOrigin}, handle)
		}
	})
	server := &http.Server{
		Handler: routes, ReadTimeout: s.HandshakeTimeout, WriteTimeout: s.HandshakeTimeout, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelInfo),
	}
	defer server.Close()
	_ = server.Serve(listener) // always an error: the listener is closed
}

// hijacker gives the WebSocket library a socket whose write deadline it cannot change. The library clears
// the deadline before each message, so a client that reads nothing could otherwise never be disconnected.
type hijacker struct{ http.ResponseWriter }

type fixedDeadlines struct{ net.Conn }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	socket, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	return fixedDeadlines{socket}, buffers, err
}

func (fixedDeadlines) SetWriteDeadline(time.Time) error { return nil }

// webSocket reads and writes the messages of a WebSocket as streams of bytes.
type webSocket struct {
	net.Conn
	messages *websocket.Conn
	protocol *WebSocketProtocol
	reading  io.Reader
	// unfinished is the start of a frame, whose rest a later Write brings.
	unfinished []byte
	// crossOrigin says that another site's page connected. Browsers present certificates unasked, so its own is ignored.
	crossOrigin bool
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
	rest := data
	if w.unfinished != nil {
		rest, w.unfinished = append(w.unfinished, data...), nil
	}
	for len(rest) > 0 {
		size := len(rest)
		if w.protocol.FrameSize != nil {
			size = w.protocol.FrameSize(rest)
		}
		if size == 0 {
			w.unfinished = bytes.Clone(rest)
			break
		}
		kind := websocket.BinaryMessage
		if w.protocol.Text && utf8.Valid(rest[:size]) {
			kind = websocket.TextMessage
		}
		if err := w.messages.WriteMessage(kind, rest[:size]); err != nil {
			return 0, err
		}
		rest = rest[size:]
	}
	return len(data), nil
}

// CloseWrite tells the client that nothing more will come.
func (w *webSocket) CloseWrite() error {
	closing := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	return w.messages.WriteControl(websocket.CloseMessage, closing, time.Now().Add(closeHandshakeTime))
}

// NetConn gives the socket that the WebSocket runs over.
func (w *webSocket) NetConn() net.Conn { return w.Conn }

func (w *webSocket) ConnectionState() (state tls.ConnectionState) {
	if socket, ok := w.Conn.(tlsSocket); ok {
		state = socket.ConnectionState()
	}
	if w.crossOrigin {
		state.VerifiedChains = nil
	}
	return state
}
