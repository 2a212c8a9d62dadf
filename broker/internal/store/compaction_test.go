package store

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// step commits a change, and lets the compactor keep up.
func step(t *testing.T, s *Store, change func(Tx)) {
	t.Helper()
	commit(t, s, change)
	synctest.Wait()
}

func fill(t *testing.T, s *Store, l *SubQueue, messages, size int) {
	t.Helper()
	for range messages / 20 {
		step(t, s, func(tx Tx) { publish(tx, l, 20, size) })
	}
}

func drain(t *testing.T, s *Store, l *SubQueue) {
	t.Helper()
	for l.State().Totals.Messages > 0 && !t.Failed() {
		step(t, s, func(tx Tx) { consume(t, tx, l, 20<<10) })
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
		l := newLane(t, s)
		fill(t, s, l, messages, size)
		wantAtMost(t, "segments", len(namesWith(fs.Files(), segmentSuffix)), 4)
		wantAtMost(t, "index entries", cap(l.inLog.entries), messages/4)
		wantAtMost(t, "open files", fs.OpenFiles(), 5)
		wantSeqs(t, l, 1, messages+1)
		drain(t, s, l)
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
		l := newLane(t, s)
		fill(t, s, l, 20, 1000)
		for range 200 {
			step(t, s, func(tx Tx) {
				publish(tx, l, 20, 1000)
				tx.Remove(l, l.State().First, l.State().First+20, Totals{Messages: 20, Bytes: 20_000})
			})
		}
		wantAtMost(t, "bytes written", s.Stats().BytesWritten, 4020*1050)
	})
}

func TestAStalledQueueAmongBusyOnesHoldsAtMostTwiceItsSize(t *testing.T) {
	for name, lag := range map[string]int64{"that keep up": 0, "that lag": 400} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
				lanes := newLanes(t, s, 2)
				stalled, busy := lanes[0], lanes[1]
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
		l := newLane(t, s)
		for range 100 {
			step(t, s, func(tx Tx) {
				publish(tx, l, 9, 20)
				publish(tx, l, 1, 20_000)
			})
		}
		idle()
		step(t, s, func(tx Tx) {
			for seq := uint64(10); seq <= 1000; seq += 10 {
				tx.Remove(l, seq, seq+1, tallyOf(20_000, false))
			}
		})
		idle()
		wantAtMost(t, "bytes on disk", s.Stats().DiskBytes, 2*900*(20+messageOverhead))
		wantAtMost(t, "messages lost", 900-len(contents(t, l)), 0)
	})
}

func TestQueuesThatGrowTogetherKeepFewExtents(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		lanes := newLanes(t, s, 20)
		for range 1000 {
			step(t, s, func(tx Tx) {
				for _, l := range lanes {
					publish(tx, l, 1, 30)
				}
			})
		}
		wantAtMost(t, "extents", len(lanes[0].extents), int(s.Stats().Checkpoints)/3)
		for _, l := range lanes {
			wantSeqs(t, l, 1, 1001)
		}
	})
}

func TestALargeCatalogMakesCheckpointsRarer(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		l := newLanes(t, s, 20_000)[0]
		for range 400 {
			step(t, s, func(tx Tx) {
				publish(tx, l, 20, 1000)
				consume(t, tx, l, 1<<20)
			})
		}
		wantAtMost(t, "bytes written", s.Stats().BytesWritten, 8000*1000*18/10)
	})
}

func TestARestartFreesTheDiskOfSpilledMessages(t *testing.T) {
	for name, persistentEvery := range map[string]int{"alone": 1 << 30, "among persistent ones": 100} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
				l := newLane(t, s)
				for seq := 1; seq <= 1000; seq++ {
					m := &message.Message{Body: bodyOf(uint64(seq), 1000)}
					step(t, s, func(tx Tx) { tx.Publish(m, []Placement{{SubQueue: l, Transient: seq%persistentEvery != 0}}) })
				}
				must(t, s.Close())
				s = openOn(t, fs)
				idle()
				wantAtMost(t, "bytes on disk", s.Stats().DiskBytes, emptyFolderBytes)
				l = firstLane(s)
				if got := contents(t, l); len(got) != 1000/persistentEvery {
					t.Errorf("%v are left", got)
				}
				drain(t, s, l)
				wantAtMost(t, "holes", len(l.live.holes), 0)
			})
		})
	}
}

func TestAFullDiskBlocksPublishersAndStillDrains(t *testing.T) {
	for _, capacity := range []int64{100 << 10, 400 << 10, 700 << 10, 1500 << 10, 3 << 20} {
		for _, restart := range []bool{false, true} {
			simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
				fs.SetCapacity(capacity)
				lanes := newLanes(t, s, 2)
				for !s.Full() {
					step(t, s, func(tx Tx) {
						publish(tx, lanes[0], 1, 100)
						publish(tx, lanes[1], 4, 1000)
					})
				}
				wantAtMost(t, "unused bytes", capacity-lanes[1].State().Totals.Bytes, capacity/8+5*testSegmentBytes)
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
				wantSeqs(t, firstLane(s), 1, lanes[0].State().Next)
			})
		}
	}
}

func TestABatchThatDoesNotFitCommitsOnlyWhenThereIsRoom(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		l := newLane(t, s)
		fs.SetCapacity(fs.Used())
		tx := s.Begin()
		publish(tx, l, 50, maxUnwrittenBytes/40)
		index := tx.End()
		s.Throttle()
		if idle(); s.Committed() >= index || !s.Full() {
			t.Fatalf("the commit index is %d of %d, and Full is %v", s.Committed(), index, s.Full())
		}
		wantSeqs(t, l, 1, 51)
		fs.SetCapacity(0)
		must(t, s.Wait(index))
		if idle(); s.Full() {
			t.Error("the store is still full")
		}
		fs.CutPower()
		wantSeqs(t, firstLane(openOn(t, fs)), 1, 51)
	})
}

func TestALackOfFileDescriptorsOnlyDelaysTheStore(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		l := newLane(t, s)
		fill(t, s, l, 400, 1000)
		fs.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Open || op.Kind == simfs.Create {
				return syscall.EMFILE
			}
			return nil
		})
		fill(t, s, l, 400, 1000)
		idle()
		if _, err := l.Read(0, 1, nil); !errors.Is(err, syscall.EMFILE) {
			t.Errorf("Read gave %v", err)
		}
		fs.Intercept(nil)
		idle()
		wantSeqs(t, l, 1, 801)
		wantAtMost(t, "segments", len(namesWith(fs.Files(), segmentSuffix)), 1)
	})
}

func TestASnapshotIsOfOneMomentThoughChangesGoOn(t *testing.T) {
	for seed := range uint64(100) {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			w := newWorkload(seed)
			w.store = s
			change := func() {
				for range 30 {
					_, err := w.transact()
					must(t, err)
				}
			}
			change()
			s.compactor.mu.Lock()
			snap, then := s.beginSnapshot(0), w.model.clone()
			must(t, s.Wait(snap.index))
			synctest.Wait()
			logThen := fs.Files()
			change()
			s.finishSnapshot(snap)
			must(t, s.compactor.save(snap, 1, nil, false))
			s.compactor.mu.Unlock()

			logThen[manifestName] = fs.Files()[manifestName]
			then.restart(true)
			must(t, then.check(openOn(t, simfs.Holding(logThen))))
		})
	}
}

func TestACheckpointThatOutlastsARestartLeavesTheLiveSeqsToTheirOwner(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		c := &s.compactor
		c.mu.Lock()
		l := newLane(t, s)
		commit(t, s, func(tx Tx) {
			tx.Publish(&message.Message{Body: bodyOf(1, 20)}, []Placement{{SubQueue: l, Transient: true}})
		})
		must(t, s.tail.rotateFrom(1))
		snap := s.takeSnapshot(s.segments[1].start)
		must(t, c.save(snap, s.segments[1].first, nil, false))
		s.recordRestart(true)
		before := l.State()
		must(t, c.retire(snap, 1))
		c.untidy = true
		c.mu.Unlock()
		if after := l.State(); after != before {
			t.Errorf("the compactor changed the lane from %+v to %+v", before, after)
		}
		idle()
		if s.backlogBytes != 0 {
			t.Errorf("%d bytes of backlog are kept for a message that has ended", s.backlogBytes)
		}
		wantSeqs(t, l, 1, 1)
	})
}
