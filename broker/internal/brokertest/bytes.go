package brokertest

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// Converse sends bytes to a listener, ends its own side, and gives all that comes back. It fails
// the test unless the broker then closes the connection.
func (b *Broker) Converse(t testing.TB, listener string, sent []byte) []byte {
	t.Helper()
	socket, err := net.Dial("tcp", b.Addr(listener))
	Must(t, err)
	defer socket.Close()
	Must(t, socket.SetDeadline(time.Now().Add(Patience)))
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
