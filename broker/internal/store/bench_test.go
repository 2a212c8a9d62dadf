package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/internal/testenv"
)

// socketRead is about how much a Tx of the broker covers.
const socketRead = 64 << 10

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// fillSubQueues publishes to the sub-queues in turn as the broker would, and gives the most live heap seen.
func fillSubQueues(b *testing.B, s *Store, subQueues []*SubQueue, messages, size int) (peakHeap float64) {
	m, placements := &message.Message{Exchange: "x", RoutingKey: []byte("key"), Body: make([]byte, size)}, make([]Placement, 1)
	var index Index
	for i, nextSample := 0, 0; i < messages; {
		tx := s.Begin()
		for end := min(messages, i+1+socketRead/size); i < end; i++ {
			placements[0].SubQueue = subQueues[i%len(subQueues)]
			tx.Publish(m, placements)
		}
		index = tx.End()
		s.Throttle()
		if i >= nextSample {
			peakHeap, nextSample = max(peakHeap, liveHeap()), i+messages/17
		}
	}
	testenv.Must(b, s.Wait(index))
	return peakHeap
}

func drainSubQueue(b *testing.B, s *Store, sub *SubQueue) {
	var page []StoredMessage
	for sub.State().Totals.Messages > 0 {
		var err error
		page, err = sub.Read(0, 4*socketRead, page[:0])
		testenv.Must(b, err)
		tx := s.Begin()
		for _, m := range page {
			tx.Remove(sub, m.Seq, m.Seq+1, format.TotalsOf(len(m.Message.Body), false))
		}
		tx.End()
	}
}

// BenchmarkBacklog fills queues, restarts and drains them.
func BenchmarkBacklog(b *testing.B) {
	for _, c := range []struct{ messages, size, queues int }{
		{2_000_000, 1024, 1}, {10_000_000, 100, 1}, {10_000_000, 100, 1000}, {5_000_000, 100, 100_000}, {2000, 1 << 20, 1},
	} {
		b.Run(fmt.Sprintf("%dx%dB/queues=%d", c.messages, c.size, c.queues), func(b *testing.B) {
			for b.Loop() {
				dir := b.TempDir()
				s := openWith(b, dir, Options{})
				subQueues, began := newSubQueues(b, s, c.queues), time.Now()
				b.ReportMetric(fillSubQueues(b, s, subQueues, c.messages, c.size)/(1<<20), "heap-MiB")
				b.ReportMetric(float64(c.messages)/time.Since(began).Seconds(), "fill/s")
				b.ReportMetric(float64(s.Stats().BytesWritten)/float64(c.messages*c.size), "written/body")
				testenv.Must(b, s.Close())

				began = time.Now()
				s = openWith(b, dir, Options{})
				b.ReportMetric(time.Since(began).Seconds()*1000, "open-ms")

				began = time.Now()
				for _, q := range s.Queues() {
					drainSubQueue(b, s, q.SubQueue(0))
				}
				b.ReportMetric(float64(c.messages)/time.Since(began).Seconds(), "drain/s")
				time.Sleep(4 * compactorTick)
				b.ReportMetric(float64(s.Stats().DiskBytes+s.Stats().ReserveBytes)/(1<<20), "left-MiB")
				testenv.Must(b, s.Close())
			}
		})
	}
}

// BenchmarkOneCommitAtATime has, beside the store, the same bytes appended to a file and synced.
func BenchmarkOneCommitAtATime(b *testing.B) {
	m := &message.Message{Body: make([]byte, 1024)}
	b.Run("store", func(b *testing.B) {
		s := openWith(b, b.TempDir(), Options{})
		placements := []Placement{{SubQueue: newSubQueue(b, s)}}
		for b.Loop() {
			commit(b, s, func(tx Tx) { tx.Publish(m, placements) })
		}
	})
	b.Run("append", func(b *testing.B) {
		file, err := os.Create(filepath.Join(b.TempDir(), "plain"))
		testenv.Must(b, err)
		for b.Loop() {
			_, err := file.Write(m.Body)
			testenv.Must(b, err)
			testenv.Must(b, file.Sync())
		}
		testenv.Must(b, file.Close())
	})
}

// BenchmarkKeepingUp has 1,000 messages of 1 KiB awaiting their commit, and removes each afterwards.
func BenchmarkKeepingUp(b *testing.B) {
	s := openWith(b, b.TempDir(), Options{})
	m, placements := &message.Message{Body: make([]byte, 1024)}, []Placement{{SubQueue: newSubQueue(b, s)}}
	const perTx = 50
	var inFlight [1000 / perTx]Index
	b.ReportAllocs()
	for i := 0; i < b.N; i += perTx {
		oldest := &inFlight[i/perTx%len(inFlight)]
		testenv.Must(b, s.Wait(*oldest))
		tx, sub := s.Begin(), placements[0].SubQueue
		for range perTx {
			if tx.Publish(m, placements); *oldest > 0 {
				tx.Remove(sub, sub.State().First, sub.State().First+1, format.TotalsOf(1024, false))
			}
		}
		*oldest = tx.End()
	}
}

func BenchmarkReadOneMessage(b *testing.B) {
	s := openWith(b, b.TempDir(), Options{})
	sub := newSubQueue(b, s)
	const messages = 200_000
	fillSubQueues(b, s, []*SubQueue{sub}, messages, 1024)
	s.compactor.mu.Lock() // or an idle store would empty its log
	defer s.compactor.mu.Unlock()
	for name, from := range map[string]uint64{"backlog": 1, "log": messages - 10_000} {
		b.Run(name, func(b *testing.B) {
			page := make([]StoredMessage, 1)
			for b.Loop() {
				_, err := sub.Read(from+rand.Uint64N(10_000), 1, page[:0])
				testenv.Must(b, err)
			}
		})
	}
}

func BenchmarkOpenANewFolder(b *testing.B) {
	for b.Loop() {
		testenv.Must(b, openWith(b, b.TempDir(), Options{}).Close())
	}
}

// BenchmarkLargeTopology has 100,000 used queues and 300,000 keys in the catalog.
func BenchmarkLargeTopology(b *testing.B) {
	const queues = 100_000
	before, dir := liveHeap(), b.TempDir()
	s := openWith(b, dir, Options{})
	subQueues := newSubQueues(b, s, queues)
	fillSubQueues(b, s, subQueues, queues, 100)
	for _, sub := range subQueues {
		drainSubQueue(b, s, sub)
	}
	testenv.Must(b, s.compactor.reclaim(true))
	perQueue := (liveHeap() - before) / queues
	commit(b, s, func(tx Tx) {
		for i := range 3 * queues {
			tx.Put(fmt.Sprint("binding/vhost/exchange/queue-", i), make([]byte, 40))
		}
	})
	b.Run("checkpoint", func(b *testing.B) {
		s.compactor.mu.Lock()
		defer s.compactor.mu.Unlock()
		var longest time.Duration
		for b.Loop() {
			done := make(chan error, 1)
			go func() { done <- s.compactor.compactOrDelete(backlog.Idle) }()
			for len(done) == 0 {
				began := time.Now()
				s.Begin().End()
				longest = max(longest, time.Since(began))
				time.Sleep(100 * time.Microsecond)
			}
			testenv.Must(b, <-done)
		}
		b.ReportMetric(longest.Seconds()*1000, "longest-Tx-ms")
		b.ReportMetric(perQueue, "B/queue")
	})
	testenv.Must(b, s.Close())
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			s, err := Open(dir, Options{})
			testenv.Must(b, err)
			testenv.Must(b, s.Close())
		}
	})
}
