package transport

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/testenv"
)

func socketPair(t *testing.T) (served, client net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	testenv.Must(t, client.SetDeadline(time.Now().Add(testenv.Timeout)))
	served, err = listener.Accept()
	testenv.Must(t, err)
	return served, client
}

func newServer(t *testing.T) *Server {
	server := &Server{
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), HandshakeTimeout: time.Hour, MaxSockets: 10,
		LogPanic: func(what string, cause any, _ ...any) { t.Log(what, cause) },
		Alarm:    func() *engine.Alarm { return nil },
	}
	server.SetBodyBudget(1 << 30)
	return server
}

// eachSocket runs a test on plain TCP, which has a path of its own, and on any other kind of socket.
func eachSocket(t *testing.T, test func(t *testing.T, c *Conn, client net.Conn)) {
	for _, kind := range []string{"tcp", "wrapped"} {
		t.Run(kind, func(t *testing.T) {
			served, client := socketPair(t)
			if kind == "wrapped" {
				served = struct{ net.Conn }{served}
			}
			c := newServer(t).newConn(served)
			defer c.closeGracefully(t.Context())
			defer client.Close()
			test(t, c, client)
		})
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

func TestTheReadBufferGivesTheStreamInPiecesOfAnySize(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		stream, random := randomBytes(4<<20), rand.New(rand.NewPCG(1, 2))
		go func() {
			_, _ = client.Write(stream) // a failure shows as a short stream
			_ = client.Close()
		}()
		for rest := stream; len(rest) > 0; {
			n := min(len(rest), ReadBufferBytes>>random.IntN(18))
			got, err := c.In.Need(n)
			testenv.Must(t, err)
			if !bytes.Equal(got[:n], rest[:n]) {
				t.Fatalf("the %d bytes at %d differ", n, len(stream)-len(rest))
			}
			c.In.Skip(n)
			rest = rest[n:]
		}
		if err := c.In.Fill(); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ends with %v", err)
		}
	})
}

func TestTheWriteBufferKeepsEachWritersRecordsWholeAndInOrder(t *testing.T) {
	const writers, records, size = 4, 250, 4000
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		large := &message.Message{Body: randomBytes(message.MaxBorrowedBody + 1)}
		payload := large.Body[:size]
		var running sync.WaitGroup
		defer running.Wait()
		for writer := range byte(writers) {
			running.Go(func() {
				for i := range byte(records) {
					c.Out.Append(func(buffer []byte) []byte {
						if buffer = append(buffer, writer); i%50 == 49 {
							return append(c.Out.AppendBody(buffer, large, payload), i)
						}
						return append(append(buffer, payload...), i)
					})
					c.Flush()
				}
			})
		}
		var next [writers]byte
		record := make([]byte, size+2)
		for range writers * records {
			_, err := io.ReadFull(client, record)
			testenv.Must(t, err)
			if !bytes.Equal(record[1:size+1], payload) || record[size+1] != next[record[0]] {
				t.Fatalf("a record is torn or out of order after %v", next)
			}
			next[record[0]]++
		}
	})
}

// fill writes until the client's silence leaves no room, and gives the number of bytes.
func fill(c *Conn) (written int) {
	for chunk, room := make([]byte, 8<<10), true; room; written += len(chunk) {
		room = c.Out.Append(func(buffer []byte) []byte { return append(buffer, chunk...) })
		c.Flush()
	}
	return written
}

func TestAFullWriteBufferSaysWhenItHasRoomAgain(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		var told atomic.Int32
		c.Out.OnRoom(func() { told.Add(1) })
		_, err := io.CopyN(io.Discard, client, int64(fill(c)))
		testenv.Must(t, err)
		if told.Load() == 0 || !c.Out.Append(func(buffer []byte) []byte { return buffer }) {
			t.Errorf("after all was read, room was announced %d times", told.Load())
		}
	})
}

func TestDisconnectEndsAReadAndKeepsTheFirstReason(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, _ net.Conn) {
		first := errors.New("first")
		go c.Disconnect(first)
		err := c.In.Fill()
		c.Disconnect(errors.New("second"))
		c.Established()
		if !errors.Is(c.Reason(err), first) || c.In.Fill() == nil || !errors.Is(c.WaitUntilCleared(&engine.Alarm{}), first) {
			t.Errorf("the read ended with %v, for the reason %v", err, c.Reason(err))
		}
	})
}

func TestAServerRefusesSocketsOverItsLimitAndClosesOnesThatDoNotRead(t *testing.T) {
	server := newServer(t)
	server.MaxSockets = 1
	served, _ := socketPair(t)
	filled, reason, stop := make(chan struct{}), make(chan error, 1), errors.New("stop")
	go server.Handle(served, func(c *Conn) {
		c.Out.Send(make([]byte, 16<<20))
		c.Flush()
		close(filled)
		reason <- c.Reason(c.In.Fill())
	})
	<-filled
	extra, client := socketPair(t)
	server.Handle(extra, func(*Conn) { t.Error("a socket over the limit was served") })
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("its client read %v", err)
	}
	server.Close(stop)
	if err := <-reason; !errors.Is(err, stop) {
		t.Errorf("the handler was told %v", err)
	}
}

type bodyEncoder struct{}

func (bodyEncoder) EncodeDelivery(buffer []byte, d *Postponed) []byte {
	return append(buffer, d.Message.Body...)
}

func TestAPostponedDeliveryKeepsItsPlaceAndIsCopiedByTheNextFlush(t *testing.T) {
	eachSocket(t, func(t *testing.T, c *Conn, client net.Conn) {
		var want []byte
		for i, flush := range []func(){c.Flush, c.FlushSoon, c.Flush} {
			borrowed := []byte{'a' + byte(i), 'A' + byte(i)}
			want = append(want, borrowed[0], '-', borrowed[1])
			c.Out.Postpone(bodyEncoder{}, &engine.Consumer{}, &engine.Delivery{Message: &message.Message{Body: borrowed[:1]}})
			c.Out.Send([]byte("-"))
			c.Out.Postpone(bodyEncoder{}, &engine.Consumer{}, &engine.Delivery{Message: &message.Message{Body: borrowed[1:]}})
			flush()
			clear(borrowed)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(client, got); !bytes.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}
