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
)

// socketRead is about how much a Tx of the broker covers.
const socketRead = 64 << 10

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// fillLanes publishes to the lanes in turn as the broker would, and gives the most live heap seen.
func fillLanes(b *testing.B, s *Store, lanes []*SubQueue, messages, size int) (peakHeap float64) {
	m, places := &message.Message{Exchange: "x", RoutingKey: []byte("key"), Body: make([]byte, size)}, make([]Placement, 1)
	var index Index
	for i, nextSample := 0, 0; i < messages; {
		tx := s.Begin()
		for end := min(messages, i+1+socketRead/size); i < end; i++ {
			places[0].SubQueue = lanes[i%len(lanes)]
			tx.Publish(m, places)
		}
		index = tx.End()
		s.Throttle()
		if i >= nextSample {
			peakHeap, nextSample = max(peakHeap, liveHeap()), i+messages/17
		}
	}
	must(b, s.Wait(index))
	return peakHeap
}

func drainLane(b *testing.B, s *Store, l *SubQueue) {
	var page []StoredMessage
	for l.State().Totals.Messages > 0 {
		var err error
		page, err = l.Read(0, 4*socketRead, page[:0])
		must(b, err)
		tx := s.Begin()
		for _, m := range page {
			tx.Remove(l, m.Seq, m.Seq+1, tallyOf(len(m.Message.Body), false))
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
				lanes, began := newLanes(b, s, c.queues), time.Now()
				b.ReportMetric(fillLanes(b, s, lanes, c.messages, c.size)/(1<<20), "heap-MiB")
				b.ReportMetric(float64(c.messages)/time.Since(began).Seconds(), "fill/s")
				b.ReportMetric(float64(s.Stats().BytesWritten)/float64(c.messages*c.size), "written/body")
				must(b, s.Close())

				began = time.Now()
				s = openWith(b, dir, Options{})
				b.ReportMetric(time.Since(began).Seconds()*1000, "open-ms")

				began = time.Now()
				for _, q := range s.Queues() {
					drainLane(b, s, q.SubQueue(0))
				}
				b.ReportMetric(float64(c.messages)/time.Since(began).Seconds(), "drain/s")
				time.Sleep(4 * compactorTick)
				b.ReportMetric(float64(s.Stats().DiskBytes+s.Stats().ReserveBytes)/(1<<20), "left-MiB")
				must(b, s.Close())
			}
		})
	}
}

// BenchmarkOneCommitAtATime has, beside the store, the same bytes appended to a file and synced.
func BenchmarkOneCommitAtATime(b *testing.B) {
	m := &message.Message{Body: make([]byte, 1024)}
	b.Run("store", func(b *testing.B) {
		s := openWith(b, b.TempDir(), Options{})
		places := []Placement{{SubQueue: newLane(b, s)}}
		for b.Loop() {
			commit(b, s, func(tx Tx) { tx.Publish(m, places) })
		}
	})
	b.Run("append", func(b *testing.B) {
		file, err := os.Create(filepath.Join(b.TempDir(), "plain"))
		must(b, err)
		for b.Loop() {
			_, err := file.Write(m.Body)
			must(b, err)
			must(b, file.Sync())
		}
		must(b, file.Close())
	})
}

// BenchmarkKeepingUp has 1,000 messages of 1 KiB awaiting their commit, and removes each afterwards.
func BenchmarkKeepingUp(b *testing.B) {
	s := openWith(b, b.TempDir(), Options{})
	m, places := &message.Message{Body: make([]byte, 1024)}, []Placement{{SubQueue: newLane(b, s)}}
	const perTx = 50
	var inFlight [1000 / perTx]Index
	b.ReportAllocs()
	for i := 0; i < b.N; i += perTx {
		oldest := &inFlight[i/perTx%len(inFlight)]
		must(b, s.Wait(*oldest))
		tx, l := s.Begin(), places[0].SubQueue
		for range perTx {
			if tx.Publish(m, places); *oldest > 0 {
				tx.Remove(l, l.State().First, l.State().First+1, tallyOf(1024, false))
			}
		}
		*oldest = tx.End()
	}
}

func BenchmarkReadOneMessage(b *testing.B) {
	s := openWith(b, b.TempDir(), Options{})
	l := newLane(b, s)
	const messages = 200_000
	fillLanes(b, s, []*SubQueue{l}, messages, 1024)
	s.compactor.mu.Lock() // or an idle store would empty its log
	defer s.compactor.mu.Unlock()
	for name, from := range map[string]uint64{"backlog": 1, "log": messages - 10_000} {
		b.Run(name, func(b *testing.B) {
			page := make([]StoredMessage, 1)
			for b.Loop() {
				_, err := l.Read(from+rand.Uint64N(10_000), 1, page[:0])
				must(b, err)
			}
		})
	}
}

func BenchmarkOpenANewFolder(b *testing.B) {
	for b.Loop() {
		must(b, openWith(b, b.TempDir(), Options{}).Close())
	}
}

// BenchmarkLargeTopology has 100,000 used queues and 300,000 keys in the catalog.
func BenchmarkLargeTopology(b *testing.B) {
	const queues = 100_000
	before, dir := liveHeap(), b.TempDir()
	s := openWith(b, dir, Options{})
	lanes := newLanes(b, s, queues)
	fillLanes(b, s, lanes, queues, 100)
	for _, l := range lanes {
		drainLane(b, s, l)
	}
	must(b, s.compactor.tidy(true))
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
			go func() { done <- s.compactor.checkpoint(modeIdle) }()
			for len(done) == 0 {
				began := time.Now()
				s.Begin().End()
				longest = max(longest, time.Since(began))
				time.Sleep(100 * time.Microsecond)
			}
			must(b, <-done)
		}
		b.ReportMetric(longest.Seconds()*1000, "longest-Tx-ms")
		b.ReportMetric(perQueue, "B/queue")
	})
	must(b, s.Close())
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			s, err := Open(dir, Options{})
			must(b, err)
			must(b, s.Close())
		}
	})
}
