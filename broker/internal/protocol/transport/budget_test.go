package transport

import (
	"errors"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

const mebibyte = 1 << 20

// budgeted is a server with 10 MiB for bodies in each direction.
type budgeted struct {
	*Server
	t *testing.T
}

func newBudgeted(t *testing.T) budgeted {
	server := newServer(t)
	server.SetBodyBudget(10 * mebibyte)
	return budgeted{server, t}
}

func (s budgeted) connect() *Conn {
	served, _ := socketPair(s.t)
	s.t.Cleanup(func() { _ = served.Close() })
	return s.newConn(served)
}

func (s budgeted) expectWaiting(want int) {
	s.t.Helper()
	if incoming, outgoing := s.BudgetWaiters(); incoming+outgoing != want {
		s.t.Fatalf("%d wait, want %d", incoming+outgoing, want)
	}
}

// reserveAndWait returns once the connection has become a waiter.
func (s budgeted) reserveAndWait(c *Conn, size int) <-chan error {
	s.t.Helper()
	before, result := s.receiving.waiterCount(), make(chan error, 1)
	go func() { result <- c.Reserve(size) }()
	testenv.Eventually(s.t, "the connection waits for room", func() bool { return s.receiving.waiterCount() > before })
	return result
}

func TestABudgetServesItsWaitersInOrderAndSkipsOneThatLeft(t *testing.T) {
	s := newBudgeted(t)
	holder, gone, large, small := s.connect(), s.connect(), s.connect(), s.connect()
	testenv.Must(t, holder.Reserve(6*mebibyte))
	left, largeIn, smallIn := s.reserveAndWait(gone, 6*mebibyte), s.reserveAndWait(large, 50*mebibyte), s.reserveAndWait(small, mebibyte)
	gone.Disconnect(ErrMissedHeartbeats)
	if err := testenv.Receive(t, left); !errors.Is(err, ErrMissedHeartbeats) {
		t.Fatalf("the wait ended with %v", err)
	}
	s.expectWaiting(2)
	testenv.Must(t, holder.Reserve(0))
	testenv.Must(t, testenv.Receive(t, largeIn))
	s.expectWaiting(1)
	testenv.Must(t, large.Reserve(0))
	testenv.Must(t, testenv.Receive(t, smallIn))
}

func TestHoldersThatAllNeedMoreDoNotDeadlock(t *testing.T) {
	s := newBudgeted(t)
	first, second, newcomer := s.connect(), s.connect(), s.connect()
	testenv.Must(t, first.Reserve(4*mebibyte))
	testenv.Must(t, second.Reserve(4*mebibyte))
	s.reserveAndWait(newcomer, 4*mebibyte)
	firstIn := s.reserveAndWait(first, 8*mebibyte)
	testenv.Must(t, second.Reserve(8*mebibyte))
	testenv.Must(t, second.Reserve(16*mebibyte))
	s.expectWaiting(2)
	testenv.Must(t, second.Reserve(0))
	testenv.Must(t, testenv.Receive(t, firstIn))
	s.expectWaiting(1)
	testenv.Must(t, first.Reserve(0))
	s.expectWaiting(0)
}

func TestABudgetOvercommitsOnlyForAClientThatHasStalled(t *testing.T) {
	s := newBudgeted(t)
	holder, other := s.connect(), s.connect()
	testenv.Must(t, holder.Reserve(9*mebibyte))
	otherIn := s.reserveAndWait(other, 9*mebibyte)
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
	testenv.Must(t, testenv.Receive(t, otherIn))

	testenv.Must(t, holder.Reserve(0))
	s.reviewBudgets()
	holderIn := s.reserveAndWait(holder, 9*mebibyte)
	testenv.Must(t, other.Reserve(0))
	testenv.Must(t, testenv.Receive(t, holderIn))
}

func TestASharedBodyCountsOnceAndUnusedRoomGoesToTheNextWaiter(t *testing.T) {
	s := newBudgeted(t)
	first, second, body := s.connect(), s.connect(), make([]byte, 4*mebibyte)
	first.Pin(body)
	second.Pin(body)
	if !s.sending.Reserve("fits", 6*mebibyte, nil, nil) {
		t.Fatal("the body counts twice")
	}
	retries := make(chan string, 2)
	for _, requester := range []string{"a", "b", "a"} {
		if s.sending.Reserve(requester, 8*mebibyte, nil, func() { retries <- requester }) {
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
	if got := testenv.Receive(t, retries) + testenv.Receive(t, retries); got != "ab" {
		t.Errorf("the retries are %q", got)
	}
}
