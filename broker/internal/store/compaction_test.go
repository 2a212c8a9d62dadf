package store

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// step commits a change, and lets the compactor keep up.
func step(t *testing.T, s *Store, change func(Tx)) {
	t.Helper()
	commit(t, s, change)
	synctest.Wait()
}

func fill(t *testing.T, s *Store, sub *SubQueue, messages, size int) {
	t.Helper()
	for range messages / 20 {
		step(t, s, func(tx Tx) { publish(tx, sub, 20, size) })
	}
}

func drain(t *testing.T, s *Store, sub *SubQueue) {
	t.Helper()
	for sub.State().Totals.Messages > 0 && !t.Failed() {
		step(t, s, func(tx Tx) { consume(t, tx, sub, 20<<10) })
		time.Sleep(compactorTick / 10)
	}
}

func wantAtMost[T int | int64 | uint64](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}

const emptyFolderBytes = testSegmentBytes / 4

func TestABacklogLeavesTheLogAndItsDiskIsGivenBack(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		const messages, size = 4000, 1000
		sub := newSubQueue(t, s)
		fill(t, s, sub, messages, size)
		wantAtMost(t, "segments", len(s.wal.Segments()), 4)
		wantAtMost(t, "index entries", cap(sub.inLog.Refs()), messages/4)
		wantAtMost(t, "open files", fs.OpenFiles(), 5)
		wantSeqs(t, sub, 1, messages+1)
		drain(t, s, sub)
		wantAtMost(t, "bytes written", s.Stats().BytesWritten, messages*size*23/10)
		idle()
		wantAtMost(t, "bytes left", fs.Used(), emptyFolderBytes)
		checkpoints := s.Stats().Checkpoints
		idle()
		wantAtMost(t, "checkpoints with nothing to do", s.Stats().Checkpoints-checkpoints, 0)
	})
}

func TestAQueueThatKeepsUpIsWrittenOnce(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		fill(t, s, sub, 20, 1000)
		for range 200 {
			step(t, s, func(tx Tx) {
				publish(tx, sub, 20, 1000)
				tx.Remove(sub, sub.State().First, sub.State().First+20, Totals{Messages: 20, Bytes: 20_000})
			})
		}
		wantAtMost(t, "bytes written", s.Stats().BytesWritten, 4020*1050)
	})
}

func TestAStalledQueueAmongBusyOnesHoldsAtMostTwiceItsSize(t *testing.T) {
	for name, lag := range map[string]int64{"that keep up": 0, "that lag": 400} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
				subQueues := newSubQueues(t, s, 2)
				stalled, busy := subQueues[0], subQueues[1]
				for range 1000 {
					step(t, s, func(tx Tx) {
						publish(tx, stalled, 2, 1000)
						publish(tx, busy, 20, 1000)
						for busy.State().Totals.Messages > lag && consume(t, tx, busy, 10<<10) > 0 {
							continue
						}
					})
					live := stalled.State().Totals.Bytes + busy.State().Totals.Bytes
					wantAtMost(t, "bytes on disk", s.Stats().DiskBytes, live*21/10+6*testSegmentBytes)
				}
				drain(t, s, busy)
				idle()
				wantAtMost(t, "bytes on disk when idle", s.Stats().DiskBytes, stalled.State().Totals.Bytes*21/10)
				wantSeqs(t, stalled, 1, 2001)
			})
		})
	}
}

func TestSmallMessagesDoNotHoldTheDiskOfLargeOnesBetweenThem(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		for range 100 {
			step(t, s, func(tx Tx) {
				publish(tx, sub, 9, 20)
				publish(tx, sub, 1, 20_000)
			})
		}
		idle()
		step(t, s, func(tx Tx) {
			for seq := uint64(10); seq <= 1000; seq += 10 {
				tx.Remove(sub, seq, seq+1, format.TotalsOf(20_000, false))
			}
		})
		idle()
		wantAtMost(t, "bytes on disk", s.Stats().DiskBytes, 2*900*(20+messageOverhead))
		wantAtMost(t, "messages lost", 900-len(contents(t, sub)), 0)
	})
}

func TestQueuesThatGrowTogetherKeepFewExtents(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		subQueues := newSubQueues(t, s, 20)
		for range 1000 {
			step(t, s, func(tx Tx) {
				for _, sub := range subQueues {
					publish(tx, sub, 1, 30)
				}
			})
		}
		wantAtMost(t, "extents", len(subQueues[0].state.Extents), int(s.Stats().Checkpoints)/3)
		for _, sub := range subQueues {
			wantSeqs(t, sub, 1, 1001)
		}
	})
}

func TestALargeCatalogMakesCheckpointsRarer(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueues(t, s, 20_000)[0]
		for range 400 {
			step(t, s, func(tx Tx) {
				publish(tx, sub, 20, 1000)
				consume(t, tx, sub, 1<<20)
			})
		}
		wantAtMost(t, "bytes written", s.Stats().BytesWritten, 8000*1000*18/10)
	})
}

func TestARestartFreesTheDiskOfSpilledMessages(t *testing.T) {
	for name, persistentEvery := range map[string]int{"alone": 1 << 30, "among persistent ones": 100} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
				sub := newSubQueue(t, s)
				for seq := 1; seq <= 1000; seq++ {
					m := &message.Message{Body: bodyOf(uint64(seq), 1000)}
					step(t, s, func(tx Tx) { tx.Publish(m, []Placement{{SubQueue: sub, Transient: seq%persistentEvery != 0}}) })
				}
				testenv.Must(t, s.Close())
				s = openOn(t, fs)
				idle()
				wantAtMost(t, "bytes on disk", s.Stats().DiskBytes, emptyFolderBytes)
				sub = firstSubQueue(s)
				if got := contents(t, sub); len(got) != 1000/persistentEvery {
					t.Errorf("%v are left", got)
				}
				drain(t, s, sub)
				wantAtMost(t, "holes", len(sub.state.Live.Holes), 0)
			})
		})
	}
}

func TestAFullDiskBlocksPublishersAndStillDrains(t *testing.T) {
	for _, capacity := range []int64{100 << 10, 400 << 10, 700 << 10, 1500 << 10, 3 << 20} {
		for _, restart := range []bool{false, true} {
			simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
				fs.SetCapacity(capacity)
				subQueues := newSubQueues(t, s, 2)
				for !s.Full() {
					step(t, s, func(tx Tx) {
						publish(tx, subQueues[0], 1, 100)
						publish(tx, subQueues[1], 4, 1000)
					})
				}
				wantAtMost(t, "unused bytes", capacity-subQueues[1].State().Totals.Bytes, capacity/8+5*testSegmentBytes)
				if idle(); !s.Full() {
					t.Errorf("a disk of %d bytes stopped being full with nothing consumed", capacity)
				}
				if restart {
					fs.CutPower()
					wantErrorWith(t, s.Close(), simfs.ErrGone.Error())
					s = openOn(t, fs)
				}
				drain(t, s, s.Queues()[1].SubQueue(0))
				if idle(); s.Full() {
					t.Fatalf("a disk of %d bytes is still full with %+v", capacity, s.Stats())
				}
				wantSeqs(t, firstSubQueue(s), 1, subQueues[0].State().Next)
			})
		}
	}
}

func TestABatchThatDoesNotFitCommitsOnlyWhenThereIsRoom(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		fs.SetCapacity(fs.Used())
		tx := s.Begin()
		publish(tx, sub, 50, maxUnwrittenBytes/40)
		index := tx.End()
		s.Throttle()
		if idle(); s.Committed() >= index || !s.Full() {
			t.Fatalf("the commit index is %d of %d, and Full is %v", s.Committed(), index, s.Full())
		}
		wantSeqs(t, sub, 1, 51)
		fs.SetCapacity(0)
		testenv.Must(t, s.Wait(index))
		if idle(); s.Full() {
			t.Error("the store is still full")
		}
		fs.CutPower()
		wantSeqs(t, firstSubQueue(openOn(t, fs)), 1, 51)
	})
}

func TestALackOfFileDescriptorsOnlyDelaysTheStore(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		fill(t, s, sub, 400, 1000)
		fs.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Open || op.Kind == simfs.Create {
				return syscall.EMFILE
			}
			return nil
		})
		fill(t, s, sub, 400, 1000)
		idle()
		if _, err := sub.Read(0, 1, nil); !errors.Is(err, syscall.EMFILE) {
			t.Errorf("Read gave %v", err)
		}
		fs.Intercept(nil)
		idle()
		wantSeqs(t, sub, 1, 801)
		wantAtMost(t, "segments", len(s.wal.Segments()), 1)
	})
}

func TestACheckpointIsOfOneMomentThoughChangesGoOn(t *testing.T) {
	for seed := range uint64(100) {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			w := newWorkload(seed)
			w.store = s
			change := func() {
				for range 30 {
					_, err := w.transact()
					testenv.Must(t, err)
				}
			}
			change()
			s.compactor.mu.Lock()
			cp, then := s.beginCheckpoint(0), w.model.clone()
			testenv.Must(t, s.Wait(cp.Index))
			synctest.Wait()
			logThen := fs.Files()
			change()
			s.finishCheckpoint(cp)
			testenv.Must(t, s.compactor.save(cp, 1, nil, nil, nil))
			s.compactor.mu.Unlock()

			logThen[datadir.Manifest] = fs.Files()[datadir.Manifest]
			then.restart(true)
			testenv.Must(t, then.check(openOn(t, simfs.Holding(logThen))))
		})
	}
}

func TestACheckpointThatOutlastsARestartLeavesTheLiveSeqsToTheirOwner(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		c := &s.compactor
		c.mu.Lock()
		sub := newSubQueue(t, s)
		commit(t, s, func(tx Tx) {
			tx.Publish(&message.Message{Body: bodyOf(1, 20)}, []Placement{{SubQueue: sub, Transient: true}})
		})
		testenv.Must(t, s.wal.RotateFrom(1))
		cp := s.takeCheckpoint(s.wal.Segments()[1].Start)
		testenv.Must(t, c.save(cp, s.wal.Segments()[1].First, nil, nil, nil))
		s.logRestart(true)
		before := sub.State()
		testenv.Must(t, c.deleteReplaced(cp, 1))
		c.wasteLeft = true
		c.mu.Unlock()
		if after := sub.State(); after != before {
			t.Errorf("the compactor changed the sub-queue from %+v to %+v", before, after)
		}
		idle()
		if s.backlogBytes != 0 {
			t.Errorf("%d bytes of backlog are kept for a message that has ended", s.backlogBytes)
		}
		wantSeqs(t, sub, 1, 1)
	})
}
