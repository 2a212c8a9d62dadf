package transport

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/testenv"
)

// lapsedLease yields whether it is renewed.
type lapsedLease chan bool

func (lapsedLease) Holds(time.Time) bool { return false }
func (l lapsedLease) Await() bool        { return <-l }

func TestABufferedDeliveryIsWrittenOnlyUnderTheLease(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		lease := make(lapsedLease, 1)
		c.joinCluster(lease)
		deliver := func(body string, renewed bool) {
			m := &message.Message{Body: []byte(body)}
			c.Out.Append(func(out []byte) []byte { return c.Out.AppendBody(out, m, m.Body) })
			lease <- renewed
			c.Out.drain()
		}
		c.Out.Send([]byte("a reply, "))
		c.Out.drain()
		deliver("in time", true)
		deliver(", too late", false)
		testenv.Must(t, c.socket.Close())
		if got, _ := io.ReadAll(client); string(got) != "a reply, in time" {
			t.Errorf("the client got %q", got)
		}
		if reason := c.Reason(nil); !errors.Is(reason, engine.ErrShutdown) {
			t.Errorf("the connection ends with %v", reason)
		}
	})
}

// relayedSocket comes by way of a node that is silent, or not.
type relayedSocket struct {
	net.Conn
	net.Addr
	silent bool
}

func (s relayedSocket) LocalAddr() net.Addr { return s }
func (relayedSocket) OnNodeDown(func())     {}
func (s relayedSocket) IsUnreachable() bool { return s.silent }

func TestMissedHeartbeatsAreTheClientsFaultOnlyWhileItsNodeAnswers(t *testing.T) {
	for silent, want := range map[bool]error{false: ErrMissedHeartbeats, true: engine.ErrShutdown} {
		served, client := socketPair(t)
		c := newServer(t).newConn(relayedSocket{served, served.LocalAddr(), silent})
		c.StartHeartbeats(nil, 0, 20*time.Millisecond)
		if reason := c.Reason(c.In.Fill()); !errors.Is(reason, want) {
			t.Errorf("the connection ends with %v, want %v", reason, want)
		}
		testenv.Must(t, client.Close())
		c.closeGracefully(t.Context())
	}
}
