package protocol

import (
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
	"github.com/warrenmq/warren/internal/testenv"
)

// serve runs a test on a connection whose batches go to submit, and which has no engine.
func serve(t *testing.T, submit func(*Batch[struct{}]) error, test func(*Connection[struct{}])) {
	sockets := &transport.Server{
		Logger: slog.New(slog.DiscardHandler), HandshakeTimeout: testenv.Timeout, MaxSockets: 1, Alarm: func() *engine.Alarm { return nil },
		LogPanic: func(what string, cause any, _ ...any) { t.Log(what, cause) },
	}
	sockets.SetBodyBudget(1 << 30)
	served, client := net.Pipe()
	finished := false
	sockets.Handle(served, func(socket *transport.Conn) {
		defer client.Close()
		c := new(Connection[struct{}])
		c.Init(Server{}, socket, new(sync.Pool), submit)
		test(c)
		finished = true
	})
	if !finished {
		t.Error("the test panicked")
	}
}

func TestABatchEndsWhenItIsFullOrItsSessionOrKindChanges(t *testing.T) {
	var sizes []int
	serve(t, func(b *Batch[struct{}]) error {
		sizes = append(sizes, len(b.Publishes))
		return nil
	}, func(c *Connection[struct{}]) {
		publish := func(count int, session *engine.Session, kind uint32) {
			for range count {
				testenv.Must(t, c.PrepareBatch(session, kind))
				c.Batch.Publishes = append(c.Batch.Publishes, engine.Publication{})
			}
		}
		first, second := new(engine.Session), new(engine.Session)
		publish(maxBatch+1, first, 0)
		publish(2, first, 1)
		publish(3, second, 1)
		testenv.Must(t, c.FinishBatch())
	})
	if want := []int{maxBatch, 1, 2, 3}; !slices.Equal(sizes, want) {
		t.Errorf("the batches have %v publishes, want %v", sizes, want)
	}
}

func TestABatchIsNotSubmittedAgainAfterAPanic(t *testing.T) {
	serve(t, func(*Batch[struct{}]) error { panic("a bug") }, func(c *Connection[struct{}]) {
		testenv.Must(t, c.PrepareBatch(nil, 0))
		c.Batch.Publishes = append(c.Batch.Publishes, engine.Publication{})
		if first, second := c.Run(c.Submit), c.FinishBatch(); !errors.Is(first, transport.ErrPanic) || second != nil {
			t.Errorf("the errors are %v and %v", first, second)
		}
	})
}

func TestAPanicInTheCommitCallbackEndsOnlyTheConnection(t *testing.T) {
	serve(t, nil, func(c *Connection[struct{}]) {
		confirms := c.NewPendingConfirms()
		confirms.committed(nil) // it panics, as there is no engine to ask
		if reason := c.Socket.Reason(nil); !errors.Is(reason, transport.ErrPanic) || !confirms.mu.TryLock() {
			t.Errorf("the connection ends with %v, or the confirms are still locked", reason)
		}
	})
}

func TestOnlyALargeBodyNeedsRoomAndItsEndGivesThatBack(t *testing.T) {
	serve(t, nil, func(c *Connection[struct{}]) {
		var small, large Body
		if c.DeclareBody(&small, message.MaxBorrowedBody); c.MustReserve() {
			t.Error("a small body needs room")
		}
		if c.DeclareBody(&large, 1<<20); !c.MustReserve() || c.Reserve() != nil || c.MustReserve() {
			t.Error("a large body is not reserved once")
		}
		c.AppendBody(&large, []byte("a"))
		if got := c.AppendBody(&large, []byte("b")); string(got) != "ab" || cap(got) > 2*bodyGrowth {
			t.Errorf("the body is %q, in %d bytes", got, cap(got))
		}
		c.TakeBody(&small)
		if c.TakeBody(&large); !c.MustReserve() || c.roomNeeded != 0 || c.unfinishedBytes != 0 {
			t.Errorf("%d bytes of room and %d unfinished bytes are left", c.roomNeeded, c.unfinishedBytes)
		}
	})
}
