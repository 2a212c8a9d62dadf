package store

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/broker/internal/store/wal"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestARealFolderKeepsEverythingAcrossRestarts(t *testing.T) {
	dir, w := filepath.Join(t.TempDir(), "not", "there yet"), newWorkload(1)
	for range 4 {
		w.store = openWith(t, dir, Options{SegmentBytes: 16 << 10})
		testenv.Must(t, w.model.check(w.store))
		for range 100 {
			index, err := w.transact()
			testenv.Must(t, errors.Join(err, w.store.Wait(index)))
		}
		testenv.Must(t, w.store.Close())
		w.model.restart(false)
	}
}

func TestAFolderIsLockedWhileItIsOpen(t *testing.T) {
	dir := t.TempDir()
	s := openWith(t, dir, Options{})
	_, err := Open(dir, Options{})
	wantErrorWith(t, err, dir)
	if repairErr := Repair(dir, Options{}, t.Output()); !errors.Is(err, disk.ErrLocked) || !errors.Is(repairErr, disk.ErrLocked) {
		t.Fatalf("Open gave %v and Repair gave %v", err, repairErr)
	}
	testenv.Must(t, s.Close())
	openWith(t, dir, Options{})
}

func TestOtherFilesInTheFolderAreLeftAlone(t *testing.T) {
	others := map[string][]byte{"lost+found": {}, "broker.log": {1}, "2026.log": {2}, "notes.draft": {3}}
	fs := simfs.Holding(others)
	testenv.Must(t, openOn(t, fs).Close())
	testenv.Must(t, openOn(t, fs).Close())
	for name := range others {
		if fs.Files()[name] == nil {
			t.Errorf("%s is gone", name)
		}
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	files := sampleFolder(t).files
	header := files[datadir.Manifest]
	binary.LittleEndian.PutUint32(header[8:], LatestFormat+1)
	binary.LittleEndian.PutUint32(header[24:], format.Checksum(header[:24]))
	_, err := Open("data", testOptions(simfs.Holding(files)))
	wantErrorWith(t, err, "data/manifest has format 3, and this release reads up to format 2")
	if err := Repair("data", testOptions(simfs.Holding(files)), t.Output()); !errors.Is(err, format.ErrNewer) {
		t.Fatalf("Repair gave %v", err)
	}
}

var writeSample = flag.String("write-sample", "", "a folder to write the sample data folder to, for a new format")

// The folders in testdata are never written again: they stand for those that users have.
func TestAFolderOfEachFormatOpensAndMovesToTheLatest(t *testing.T) {
	if *writeSample != "" {
		for name, data := range sampleFolder(t).files {
			testenv.Must(t, os.WriteFile(filepath.Join(*writeSample, name), data, 0o644))
		}
	}
	for version := 1; version <= LatestFormat; version++ {
		dir := t.TempDir()
		testenv.Must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format-", version))))
		s := openWith(t, dir, Options{})
		testenv.Must(t, sampleModel().check(s))
		testenv.Must(t, errors.Join(s.compactor.keepUp(), s.Close()))
		manifest, err := os.ReadFile(filepath.Join(dir, datadir.Manifest))
		testenv.Must(t, err)
		if header, err := s.dir.ParseHeader(datadir.Manifest, manifest); err != nil || header.Version != LatestFormat {
			t.Errorf("a folder of format %d is left in format %d (%v)", version, header.Version, err)
		}
		testenv.Must(t, sampleModel().check(openWith(t, dir, Options{})))
	}
}

// holdSyncs keeps the log's syncs from finishing until release is called.
func holdSyncs(fs *simfs.FS) (release func()) {
	held := make(chan struct{})
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync && filepath.Ext(op.Name) == datadir.SegmentSuffix {
			<-held
		}
		return nil
	})
	return func() { close(held) }
}

func TestReadsSeeWhatIsNotSyncedAndCommitsWaitForTheSync(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		commit(t, s, func(tx Tx) { publish(tx, sub, 2, 20) })
		release, committed, syncs := holdSyncs(fs), s.Committed(), s.Stats().Syncs
		var notified []Index
		for range 5 {
			tx := s.Begin()
			publish(tx, sub, 2, 20)
			wantSeqs(t, sub, 1, sub.State().Next)
			index := tx.End()
			s.Notify(index, func(error) { notified = append(notified, index) })
			synctest.Wait()
		}
		if s.Committed() != committed || len(notified) > 0 {
			t.Errorf("%v committed before the sync", notified)
		}
		release()
		synctest.Wait()
		if got := s.Stats().Syncs - syncs; len(notified) != 5 || !slices.IsSorted(notified) || got != 2 {
			t.Errorf("%v committed in %d syncs, want all five in two", notified, got)
		}
	})
}

func TestOnlyABatchThatNobodyWaitsForLingers(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		began := time.Now()
		sub := newSubQueue(t, s)
		if took := time.Since(began); took != 0 {
			t.Errorf("a wait took %v", took)
		}
		time.Sleep(linger / 2)
		tx := s.Begin()
		publish(tx, sub, 1, 20)
		index := tx.End()
		for _, want := range []Index{index - 1, index - 1, index} {
			if synctest.Wait(); s.Committed() != want {
				t.Errorf("after %v the commit index is %d, want %d", time.Since(began), s.Committed(), want)
			}
			time.Sleep(linger * 3 / 4)
		}
	})
}

func TestThrottleHoldsPublishersWhileTheDiskIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		s := openWith(t, "data", Options{FS: fs})
		sub := newSubQueue(t, s)
		release := holdSyncs(fs)
		var publisher sync.WaitGroup
		publisher.Go(func() {
			for range 100 {
				tx := s.Begin()
				publish(tx, sub, 1, 100<<10)
				tx.End()
				s.Throttle()
			}
		})
		synctest.Wait()
		if got := sub.State().Totals.Bytes; got > maxUnwrittenBytes+2*wal.LargeBatchBytes {
			t.Errorf("%d bytes were taken with nothing synced", got)
		}
		release()
		publisher.Wait()
	})
}

func TestAClosedStoreRefusesWhatComesLate(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		testenv.Must(t, errors.Join(s.Close(), s.Close(), s.Wait(s.Committed())))
		tx := s.Begin()
		publish(tx, sub, 1, maxUnwrittenBytes/8)
		_, readErr := sub.Read(0, 1, nil)
		if err := s.Wait(tx.End()); !errors.Is(err, ErrClosed) || !errors.Is(readErr, ErrClosed) {
			t.Errorf("Wait gave %v and Read gave %v", err, readErr)
		}
	})
}

func TestChangesToADeletedQueueDoNothing(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		subQueues := newSubQueues(t, s, 2)
		kept, gone := subQueues[0], subQueues[1]
		commit(t, s, func(tx Tx) {
			publish(tx, gone, 3, 20)
			tx.DeleteQueue(gone.queue)
			tx.Publish(&message.Message{Body: bodyOf(1, 20)}, []Placement{{SubQueue: gone}, {SubQueue: kept}})
			tx.Remove(gone, 1, 2, format.TotalsOf(20, false))
			tx.SetDeliveryState(gone, 2, 1)
			tx.MarkDelivered(gone, 3)
			tx.DefineQueue(gone.queue, []byte("back"))
			tx.DeleteQueue(gone.queue)
		})
		wantSeqs(t, gone, 1, 1)
		testenv.Must(t, s.Close())
		s = openOn(t, fs)
		if len(s.Queues()) != 1 {
			t.Fatal("the deleted queue is back")
		}
		wantSeqs(t, firstSubQueue(s), 1, 2)
	})
}

func TestManyGoroutinesShareAStoreWhileItCompacts(t *testing.T) {
	fs := simfs.New(1)
	s := openOn(t, fs)
	subQueues := newSubQueues(t, s, 8)
	var owners sync.WaitGroup
	for i, sub := range subQueues {
		owners.Go(func() {
			for range 300 {
				tx := s.Begin()
				publish(tx, sub, 4, 300)
				consume(t, tx, sub, 200*i)
				if index := tx.End(); i%2 == 0 && s.Wait(index) != nil {
					t.Error("a commit failed")
				}
				if _, err := sub.Read(sub.State().Next/2, 1000, nil); err != nil {
					t.Error(err)
				}
				s.Throttle()
			}
		})
	}
	owners.Wait()
	testenv.Eventually(t, "there is a checkpoint", func() bool { return s.Stats().Checkpoints > 0 })
	testenv.Must(t, s.Close())
	for i, q := range openOn(t, fs).Queues() {
		wantSeqs(t, q.SubQueue(0), subQueues[i].State().First, 1201)
	}
}

func TestPublishAndRemoveDoNotAllocate(t *testing.T) {
	s := openWith(t, t.TempDir(), Options{})
	m, placements := &message.Message{Body: make([]byte, 100)}, []Placement{{SubQueue: newSubQueue(t, s)}}
	allocations := testing.AllocsPerRun(10000, func() {
		tx := s.Begin()
		tx.Publish(m, placements)
		tx.Remove(placements[0].SubQueue, placements[0].Seq, placements[0].Seq+1, format.TotalsOf(100, false))
		tx.End()
	})
	if allocations != 0 {
		t.Errorf("there are %v allocations for each message", allocations)
	}
}
