package store

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// fanOut publishes messages to all of the lanes, which must be level.
func fanOut(t *testing.T, s *Store, lanes []*SubQueue, messages, size int) {
	t.Helper()
	for range messages {
		places := make([]Placement, len(lanes))
		for i, l := range lanes {
			places[i].SubQueue = l
		}
		step(t, s, func(tx Tx) { tx.Publish(&message.Message{Body: bodyOf(lanes[0].State().Next, size)}, places) })
	}
}

func removeFirst(t *testing.T, s *Store, lanes []*SubQueue, messages, size int64) {
	t.Helper()
	step(t, s, func(tx Tx) {
		for _, l := range lanes {
			tx.Remove(l, l.State().First, l.State().First+uint64(messages), Totals{Messages: messages, Bytes: messages * size})
		}
	})
	idle()
}

func TestAMessageOfManyLanesIsStoredOnceUntilTheLastLetsGo(t *testing.T) {
	const queues, messages, placeBytes = 50, 40, 48
	for _, size := range []int64{300, 5000, 2 * largeMessageBytes} {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			lanes := newLanes(t, s, queues)
			fanOut(t, s, lanes, messages, int(size))
			idle()
			wantAtMost(t, "bytes of backlog", s.backlogBytes, messages*(size+queues*placeBytes))

			written := s.Stats().BytesWritten
			removeFirst(t, s, lanes[:queues/4], messages, size)
			wantAtMost(t, "bytes copied while others need them all", s.Stats().BytesWritten-written, uint64(4*s.manifestBytes+32<<10))

			must(t, s.Close())
			s = openOn(t, fs)
			for i, q := range s.Queues() {
				lanes[i] = q.SubQueue(0)
			}
			lanes = lanes[queues/4:]
			removeFirst(t, s, lanes, messages-4, size)
			wantAtMost(t, "bytes of backlog for the last four", s.backlogBytes, 2*4*(size+queues*placeBytes))
			for _, l := range lanes {
				wantSeqs(t, l, messages-3, messages+1)
			}
		})
	}
}

func TestAMergeThatWouldFillTheDiskIsLeftOut(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		fs.SetCapacity(1250 << 10)
		lanes := newLanes(t, s, 10)
		for fs.Used() < 1000<<10 {
			fanOut(t, s, lanes, 1, 8000)
			if s.Full() {
				t.Fatalf("the disk counts as full with %d bytes on it", fs.Used())
			}
		}
	})
}

func TestListingALaneReadsNoLargeMessageAndReadingOneReadsNoOther(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		l := newLane(t, s)
		for range 2 {
			step(t, s, func(tx Tx) {
				publish(tx, l, 1, 20)
				publish(tx, l, 2, largeMessageBytes)
			})
			listed, err := l.List(l.State().Next-3, 1<<20, nil)
			must(t, err)
			if len(listed) < 2 || listed[0].Unread || !listed[1].Unread || listed[1].Message.Body != nil || listed[1].BodySize != largeMessageBytes {
				t.Fatalf("listed %+v", listed)
			}
			if idle(); len(l.extents) == 0 {
				t.Fatal("nothing has left the log")
			}
			if read, err := l.Read(1, 1000, nil); len(read) != 1 {
				t.Fatalf("a read of 1,000 bytes gave %v (%v)", seqsOf(read), err)
			}
		}
	})
}

func TestHistoriesAgreeWithAPlainMap(t *testing.T) {
	for seed := range uint64(200) {
		random, plain := rand.New(rand.NewPCG(seed, 0)), map[uint64]uint64{}
		var h histories
		for range 300 {
			seq := random.Uint64N(400)
			if random.IntN(10) > 0 {
				plain[seq] = 1 + random.Uint64N(3)
				h.set(seq, plain[seq])
				continue
			}
			gone := span{seq, seq + random.Uint64N(2<<random.IntN(9))}
			for h.remove(gone); seq < gone.to; seq++ {
				delete(plain, seq)
			}
		}
		format := uint32(1 + seed%LatestFormat)
		var decoded histories
		decoded.decode(&decoder{data: h.encode(nil, format)}, format)
		for seq := range uint64(400) {
			if got := decoded.get(seq, 0); got != plain[seq] {
				t.Fatalf("seed %d: message %d has the history %d, want %d", seed, seq, got, plain[seq])
			}
		}
	}
}

func TestAHistoryGivenWithItsMessageTakesNoMemory(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		l := newLane(t, s)
		for seq := uint64(1); seq <= 1000; seq++ {
			step(t, s, func(tx Tx) {
				tx.Publish(&message.Message{Body: bodyOf(seq, 20)}, []Placement{{SubQueue: l, DeliveryState: seq}})
			})
		}
		idle()
		all, err := readLane(l)
		must(t, err)
		if len(l.histories) > 0 || len(all) != 1000 || all[0].DeliveryState != 1 || all[999].DeliveryState != 1000 {
			t.Errorf("%d pages are in memory for %d messages", len(l.histories), len(all))
		}
	})
}

func TestLargeMessagesThatWaitForTheWriterAreInBatchesOfTheirOwn(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		l := newLane(t, s)
		release := holdSyncs(fs)
		indexes := map[Index]bool{}
		for range 4 {
			tx := s.Begin()
			tx.Publish(&message.Message{Body: make([]byte, maxSpareBytes)}, []Placement{{SubQueue: l}})
			indexes[tx.End()] = true
			synctest.Wait()
		}
		if release(); len(indexes) != 4 {
			t.Errorf("they are in the batches %v", indexes)
		}
	})
}
