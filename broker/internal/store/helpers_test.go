package store

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

const testSegmentBytes = 64 << 10

func testOptions(fs FS) Options {
	return Options{FS: fs, SegmentBytes: testSegmentBytes, Logger: slog.New(slog.DiscardHandler)}
}

// openWith opens a store that is closed, at the latest, when the test ends.
func openWith(t testing.TB, dir string, o Options) *Store {
	t.Helper()
	s, err := Open(dir, o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openOn(t testing.TB, fs FS) *Store {
	t.Helper()
	return openWith(t, "data", testOptions(fs))
}

// simulated runs a test with a store on a simulated disk and a simulated clock.
func simulated(t *testing.T, test func(t *testing.T, fs *simfs.FS, s *Store)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		test(t, fs, openOn(t, fs))
	})
}

// idle lets the compactor finish whatever it finds to do. It needs the simulated clock.
func idle() {
	time.Sleep(20 * compactorTick)
	synctest.Wait()
}

func commit(t testing.TB, s *Store, change func(Tx)) {
	t.Helper()
	tx := s.Begin()
	change(tx)
	testenv.Must(t, s.Wait(tx.End()))
}

func newSubQueues(t testing.TB, s *Store, n int) (subQueues []*SubQueue) {
	t.Helper()
	commit(t, s, func(tx Tx) {
		for i := range n {
			subQueues = append(subQueues, tx.CreateQueue(fmt.Append(nil, "queue ", i)).SubQueue(0))
		}
	})
	return subQueues
}

func newSubQueue(t testing.TB, s *Store) *SubQueue {
	t.Helper()
	return newSubQueues(t, s, 1)[0]
}

func firstSubQueue(s *Store) *SubQueue { return s.Queues()[0].SubQueue(0) }

func bodyOf(seq uint64, size int) []byte { return fmt.Appendf(nil, "message%0*d", size-7, seq) }

// publish adds n messages whose bodies tell their seqs.
func publish(tx Tx, sub *SubQueue, n, size int) {
	for range n {
		tx.Publish(&message.Message{Body: bodyOf(sub.State().Next, size)}, []Placement{{SubQueue: sub}})
	}
}

// contents gives the seqs of a sub-queue that publish filled, after checking their bodies.
func contents(t testing.TB, sub *SubQueue) []uint64 {
	t.Helper()
	all, err := readSubQueue(sub)
	testenv.Must(t, err)
	for _, m := range all {
		if !slices.Equal(m.Message.Body, bodyOf(m.Seq, len(m.Message.Body))) {
			t.Fatalf("message %d has the body %q", m.Seq, m.Message.Body)
		}
	}
	return seqsOf(all)
}

func wantSeqs(t testing.TB, sub *SubQueue, from, to uint64) {
	t.Helper()
	got := contents(t, sub)
	if uint64(len(got)) != to-from || from < to && (got[0] != from || got[len(got)-1] != to-1) {
		t.Fatalf("the sub-queue has %v, want %d up to %d", got, from, to)
	}
}

// consume removes up to about maxBytes from the head of a sub-queue, and gives how many messages that was.
func consume(t testing.TB, tx Tx, sub *SubQueue, maxBytes int) int {
	t.Helper()
	got, err := sub.Read(0, maxBytes, nil)
	if err != nil {
		t.Error(err)
	}
	for i, m := range got {
		tx.Remove(sub, m.Seq, m.Seq+1, totalsOfAll(got[i:i+1]))
	}
	return len(got)
}

func namesWith(files map[string][]byte, suffix string) (names []string) {
	for name := range files {
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func wantErrorWith(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, want one with %q", err, text)
	}
}
