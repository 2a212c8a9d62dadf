package brokertest

import (
	"errors"
	"io"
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
