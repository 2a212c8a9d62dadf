package store

import (
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/broker/internal/store/wal"
	"github.com/warrenmq/warren/internal/testenv"
)

// fanOut publishes messages to all of the sub-queues, which must be level.
func fanOut(t *testing.T, s *Store, subQueues []*SubQueue, messages, size int) {
	t.Helper()
	for range messages {
		placements := make([]Placement, len(subQueues))
		for i, sub := range subQueues {
			placements[i].SubQueue = sub
		}
		step(t, s, func(tx Tx) { tx.Publish(&message.Message{Body: bodyOf(subQueues[0].State().Next, size)}, placements) })
	}
}

func removeFirst(t *testing.T, s *Store, subQueues []*SubQueue, messages, size int64) {
	t.Helper()
	step(t, s, func(tx Tx) {
		for _, sub := range subQueues {
			tx.Remove(sub, sub.State().First, sub.State().First+uint64(messages), Totals{Messages: messages, Bytes: messages * size})
		}
	})
	idle()
}

func TestAMessageOfManySubQueuesIsStoredOnceUntilTheLastRemovesIt(t *testing.T) {
	const queues, messages, placementBytes = 50, 40, 48
	for _, size := range []int64{300, 5000, 2 * backlog.LargeMessageBytes} {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			subQueues := newSubQueues(t, s, queues)
			fanOut(t, s, subQueues, messages, int(size))
			idle()
			wantAtMost(t, "bytes of backlog", s.backlogBytes, messages*(size+queues*placementBytes))

			written := s.Stats().BytesWritten
			removeFirst(t, s, subQueues[:queues/4], messages, size)
			wantAtMost(t, "bytes copied while others need them all", s.Stats().BytesWritten-written, uint64(4*s.manifestBytes+32<<10))

			testenv.Must(t, s.Close())
			s = openOn(t, fs)
			for i, q := range s.Queues() {
				subQueues[i] = q.SubQueue(0)
			}
			subQueues = subQueues[queues/4:]
			removeFirst(t, s, subQueues, messages-4, size)
			wantAtMost(t, "bytes of backlog for the last four", s.backlogBytes, 2*4*(size+queues*placementBytes))
			for _, sub := range subQueues {
				wantSeqs(t, sub, messages-3, messages+1)
			}
		})
	}
}

func TestAMergeThatWouldFillTheDiskIsLeftOut(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		fs.SetCapacity(1250 << 10)
		subQueues := newSubQueues(t, s, 10)
		for fs.Used() < 1000<<10 {
			fanOut(t, s, subQueues, 1, 8000)
			if s.Full() {
				t.Fatalf("the disk counts as full with %d bytes on it", fs.Used())
			}
		}
	})
}

func TestListingASubQueueReadsNoLargeMessageAndReadingOneReadsNoOther(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		for range 2 {
			step(t, s, func(tx Tx) {
				publish(tx, sub, 1, 20)
				publish(tx, sub, 2, backlog.LargeMessageBytes)
			})
			listed, err := sub.List(sub.State().Next-3, 1<<20, nil)
			testenv.Must(t, err)
			if len(listed) < 2 || listed[0].Unread || !listed[1].Unread || listed[1].Message.Body != nil || listed[1].BodySize != backlog.LargeMessageBytes {
				t.Fatalf("listed %+v", listed)
			}
			if idle(); len(sub.state.Extents) == 0 {
				t.Fatal("nothing has left the log")
			}
			if read, err := sub.Read(1, 1000, nil); len(read) != 1 {
				t.Fatalf("a read of 1,000 bytes gave %v (%v)", seqsOf(read), err)
			}
		}
	})
}

func TestADeliveryStateGivenWithItsMessageTakesNoMemory(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		for seq := uint64(1); seq <= 1000; seq++ {
			step(t, s, func(tx Tx) {
				tx.Publish(&message.Message{Body: bodyOf(seq, 20)}, []Placement{{SubQueue: sub, DeliveryState: seq}})
			})
		}
		idle()
		all, err := readSubQueue(sub)
		testenv.Must(t, err)
		if len(sub.state.DeliveryStates) > 0 || len(all) != 1000 || all[0].DeliveryState != 1 || all[999].DeliveryState != 1000 {
			t.Errorf("%d pages are in memory for %d messages", len(sub.state.DeliveryStates), len(all))
		}
	})
}

func TestLargeMessagesThatWaitForTheCommitterAreInBatchesOfTheirOwn(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		release := holdSyncs(fs)
		indexes := map[Index]bool{}
		for range 4 {
			tx := s.Begin()
			tx.Publish(&message.Message{Body: make([]byte, wal.FullBatchBytes)}, []Placement{{SubQueue: sub}})
			indexes[tx.End()] = true
			synctest.Wait()
		}
		if release(); len(indexes) != 4 {
			t.Errorf("they are in the batches %v", indexes)
		}
	})
}
