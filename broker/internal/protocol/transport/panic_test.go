package transport

import (
	"errors"
	"io"
	"net"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAPanicWhileEncodingLeavesTheWriteBufferOpenAndWithoutHalfAFrame(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		large := &message.Message{Body: randomBytes(message.MaxBorrowedBody + 1)}
		c.Out.Append(func(out []byte) []byte { return c.Out.AppendShared(out, []byte("before, ")) })
		err := c.CatchPanic(func() error {
			c.Out.Append(func(out []byte) []byte {
				c.Out.AppendBody(append(out, "half"...), large, large.Body)
				panic("a bug")
			})
			return nil
		})
		c.Out.Send([]byte("after"))
		c.Out.drain()
		testenv.Must(t, c.socket.Close())
		if got, _ := io.ReadAll(client); string(got) != "before, after" || !errors.Is(err, ErrPanic) {
			t.Errorf("the client got %.40q, and the error is %v", got, err)
		}
	})
}

// panickyClock panics when a silent client is disconnected.
type panickyClock struct{ net.Conn }

func (panickyClock) SetWriteDeadline(time.Time) error { panic("a bug") }

func TestAPanicOnAnotherGoroutineEndsOnlyTheConnection(t *testing.T) {
	for name, provoke := range map[string]func(*Conn){
		"the call for room": func(c *Conn) {
			c.Out.OnRoom(func() { panic("a bug") })
			c.Out.Send(make([]byte, highWaterBytes))
			c.Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachSocket(t, func(t *testing.T, c *Conn, _ net.Conn) {
				provoke(c)
				if err := c.Reason(c.In.Fill()); !errors.Is(err, ErrPanic) {
					t.Errorf("the connection ends with %v", err)
				}
			})
		})
	}
	t.Run("the heartbeat timer", func(t *testing.T) {
		served, _ := socketPair(t)
		socket, server, logged := panickyClock{served}, newServer(t), make(chan string, 1)
		defer socket.Close()
		server.LogPanic = func(string, any, ...any) { logged <- string(debug.Stack()) }
		c := server.newConn(socket)
		c.StartHeartbeats(nil, 0, 4*time.Millisecond)
		if err, line := c.In.Fill(), <-logged; err == nil || !strings.Contains(line, "panickyClock") {
			t.Errorf("the read ends with %v, and the log has %s", err, line)
		}
	})
}
