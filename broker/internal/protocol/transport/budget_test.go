package transport

import (
	"errors"
	"testing"
	"time"
)

const mebibyte = 1 << 20

// budgeted is a server with 10 MiB for bodies in each direction.
type budgeted struct {
	*Server
	t *testing.T
}

func newBudgeted(t *testing.T) budgeted {
	server := newServer(t)
	server.LimitBodies(10 * mebibyte)
	return budgeted{server, t}
}

func (s budgeted) connect() *Conn {
	served, _ := socketPair(s.t)
	s.t.Cleanup(func() { _ = served.Close() })
	return s.newConn(served)
}

func (s budgeted) expectWaiting(want int) {
	s.t.Helper()
	if incoming, outgoing := s.WaitingForRoom(); incoming+outgoing != want {
		s.t.Fatalf("%d wait, want %d", incoming+outgoing, want)
	}
}

// queueUp returns once the connection is in line.
func (s budgeted) queueUp(c *Conn, size int) <-chan error {
	s.t.Helper()
	before, result := s.receiving.waiterCount(), make(chan error, 1)
	go func() { result <- c.Reserve(size) }()
	for s.receiving.waiterCount() == before {
		select {
		case <-result:
			s.t.Fatal("it did not have to wait")
		case <-time.After(time.Millisecond):
		}
	}
	return result
}

func await[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func TestRoomForBodiesGoesToTheFirstInLineWhoIsStillThere(t *testing.T) {
	s := newBudgeted(t)
	holder, gone, large, small := s.connect(), s.connect(), s.connect(), s.connect()
	must(t, holder.Reserve(6*mebibyte))
	left, largeIn, smallIn := s.queueUp(gone, 6*mebibyte), s.queueUp(large, 50*mebibyte), s.queueUp(small, mebibyte)
	gone.Disconnect(ErrMissedHeartbeats)
	if err := await(t, left); !errors.Is(err, ErrMissedHeartbeats) {
		t.Fatalf("the wait ended with %v", err)
	}
	s.expectWaiting(2)
	must(t, holder.Reserve(0))
	must(t, await(t, largeIn))
	s.expectWaiting(1)
	must(t, large.Reserve(0))
	must(t, await(t, smallIn))
}

func TestOfHoldersThatAllNeedMoreOneGoesOn(t *testing.T) {
	s := newBudgeted(t)
	first, second, newcomer := s.connect(), s.connect(), s.connect()
	must(t, first.Reserve(4*mebibyte))
	must(t, second.Reserve(4*mebibyte))
	s.queueUp(newcomer, 4*mebibyte)
	firstIn := s.queueUp(first, 8*mebibyte)
	must(t, second.Reserve(8*mebibyte))
	must(t, second.Reserve(16*mebibyte))
	s.expectWaiting(2)
	must(t, second.Reserve(0))
	must(t, await(t, firstIn))
	s.expectWaiting(1)
	must(t, first.Reserve(0))
	s.expectWaiting(0)
}

func TestABudgetStretchesOnlyForAClientThatHasStalled(t *testing.T) {
	s := newBudgeted(t)
	holder, other := s.connect(), s.connect()
	must(t, holder.Reserve(9*mebibyte))
	otherIn := s.queueUp(other, 9*mebibyte)
	for range maxGraceReviews {
		s.reviewBudgets() // it waits for the disk
	}
	holder.In.filling.Store(true)
	for range maxGraceReviews {
		holder.In.received.Add(stuckBytes)
		s.reviewBudgets()
	}
	s.expectWaiting(1)
	s.reviewBudgets()
	must(t, await(t, otherIn))

	must(t, holder.Reserve(0))
	s.reviewBudgets()
	holderIn := s.queueUp(holder, 9*mebibyte)
	must(t, other.Reserve(0))
	must(t, await(t, holderIn))
}

func TestASharedBodyCountsOnceAndAnUnusedTurnPassesOn(t *testing.T) {
	s := newBudgeted(t)
	first, second, body := s.connect(), s.connect(), make([]byte, 4*mebibyte)
	first.Pin(body)
	second.Pin(body)
	if !s.sending.Reserve("fits", 6*mebibyte, nil, nil) {
		t.Fatal("the body counts twice")
	}
	turns := make(chan string, 2)
	for _, requester := range []string{"a", "b", "a"} {
		if s.sending.Reserve(requester, 8*mebibyte, nil, func() { turns <- requester }) {
			t.Fatal("there is room beyond the limit")
		}
	}
	if !s.sending.Reserve("third", len(body), body, nil) {
		t.Fatal("a body that is counted must wait")
	}
	s.sending.Release(len(body))
	s.sending.Release(6 * mebibyte)
	first.Unpin(body)
	s.expectWaiting(2)
	s.sending.unpinAll(second)
	if got := await(t, turns) + await(t, turns); got != "ab" {
		t.Errorf("the turns are %q", got)
	}
}
