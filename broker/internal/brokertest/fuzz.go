package brokertest

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/testenv"
)

// Converse sends bytes to a listener, ends its own side, and gives all that comes back. It fails
// the test unless the broker then closes the connection.
func (b *Broker) Converse(t testing.TB, listener string, sent []byte) []byte {
	t.Helper()
	socket, err := net.Dial("tcp", b.Addr(listener))
	testenv.Must(t, err)
	defer socket.Close()
	testenv.Must(t, socket.SetDeadline(time.Now().Add(testenv.Timeout)))
	go func() {
		// The broker may hang up first.
		_, _ = socket.Write(sent)
		_ = socket.(*net.TCPConn).CloseWrite()
	}()
	received, err := io.ReadAll(socket)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open, after %.200q", received)
	}
	return received
}

// PanicLogger logs nothing, and ends the process at a panic that the broker has contained. A fuzzer would miss that otherwise.
func PanicLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
		Level: slog.LevelError,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == "stack" {
				go panic("the broker has contained a panic:\n" + a.Value.String()) // where nothing recovers
				select {}
			}
			return a
		},
	}))
}
