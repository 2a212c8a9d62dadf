package store

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

const keptMessages, keptSize = 400, 1000

func keptNames(s *Store) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(s.backlogs)) {
		if format.IsKept(number) {
			names = append(names, datadir.BacklogName(number))
		}
	}
	return names
}

// keptFolder gives a stopped folder with a backlog, and the first of its kept segments.
func keptFolder(t *testing.T) (folder sample, name string) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		fill(t, s, newSubQueue(t, s), keptMessages, keptSize)
		name = keptNames(s)[0]
		testenv.Must(t, s.Close())
		folder.files = fs.Files()
	})
	return folder, name
}

func TestAGrowingBacklogIsWrittenOnce(t *testing.T) {
	for _, queues := range []int{1, 3} {
		simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
			const messages = 4000
			subQueues := newSubQueues(t, s, queues)
			fanOut(t, s, subQueues, messages, keptSize)
			wantAtMost(t, "bytes written", s.Stats().BytesWritten, messages*keptSize*13/10)
			for _, sub := range subQueues {
				wantSeqs(t, sub, 1, messages+1)
			}
		})
	}
}

func TestABacklogOfSmallMessagesTakesNoDiskForAnIndex(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simfs.FS, s *Store) {
		const messages, size = 20000, 130
		fill(t, s, newSubQueue(t, s), messages, size)
		idle()
		wantAtMost(t, "bytes on the disk", s.Stats().DiskBytes, messages*(size+28))
	})
}

func TestASegmentIsNotKeptIfItsQueuesWouldReadItInBits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := testOptions(simfs.New(1))
		options.SegmentBytes = 1 << 20
		s := openWith(t, "data", options)
		subQueues := newSubQueues(t, s, 10)
		for range 600 {
			step(t, s, func(tx Tx) {
				for _, sub := range subQueues {
					publish(tx, sub, 1, keptSize)
				}
			})
		}
		if kept := keptNames(s); len(kept) > 0 || s.Stats().Checkpoints == 0 {
			t.Errorf("after %d checkpoints these are kept: %v", s.Stats().Checkpoints, kept)
		}
	})
}

func TestAFlippedBitInAKeptSegmentCostsOneMessageAtMostAndNoCopyHasIt(t *testing.T) {
	folder, name := keptFolder(t)
	data := folder.files[name]
	for offset := format.FileHeaderSize; offset < len(data); offset += 1 + (len(data)-offset)/12 {
		synctest.Test(t, func(t *testing.T) {
			volume, err := OpenVolume("data", testOptions(folder.with(name, flipped(data, offset, offset%8))))
			testenv.Must(t, err)
			log, err := volume.Open(Hooks{})
			testenv.Must(t, err)
			defer log.Close()
			log.SetOnlyCopy(true)
			log.Commit(log.Synced())
			_, err = snapshotOf(log)
			wantErrorWith(t, err, name)
			idle()
			if lost := lostSeqs(t, firstSubQueue(log.store), keptMessages); len(lost) > 1 {
				t.Errorf("byte %d lost %v", offset, lost)
			}
			_, err = snapshotOf(log)
			testenv.Must(t, err)
		})
	}
}

func TestKeptSegmentsAreInASnapshotAndAView(t *testing.T) {
	folder, _ := keptFolder(t)
	synctest.Test(t, func(t *testing.T) {
		_, leader := openMember(t, simfs.Holding(folder.files))
		defer leader.Close()
		leader.Commit(leader.Synced())
		stream, err := snapshotOf(leader)
		testenv.Must(t, err)
		volume, follower := openMember(t, simfs.New(2))
		testenv.Must(t, volume.Stage(bytes.NewReader(stream)))
		testenv.Must(t, follower.Close())
		testenv.Must(t, volume.Install([]byte("member")))
		follower, err = volume.Open(Hooks{})
		testenv.Must(t, err)
		defer follower.Close()
		wantSeqs(t, firstSubQueue(follower.store), 1, keptMessages+1)
	})
	synctest.Test(t, func(t *testing.T) {
		s := openOn(t, simfs.Holding(folder.files))
		view, err := s.View(func(begin func()) error { begin(); return nil })
		testenv.Must(t, err)
		defer view.Close()
		drain(t, s, firstSubQueue(s))
		idle()
		seen := 0
		for m, err := range view.Queues[1].SubQueues[0].Messages() {
			if seen++; err != nil || !bytes.Equal(m.Message.Body, bodyOf(uint64(seen), keptSize)) {
				t.Fatalf("message %d of the view: %v", seen, err)
			}
		}
		if seen != keptMessages || len(keptNames(s)) > 0 {
			t.Errorf("the view had %d messages, and these are still kept: %v", seen, keptNames(s))
		}
	})
}

func TestARepairKeepsWhatIsIntactOfAKeptSegment(t *testing.T) {
	folder, name := keptFolder(t)
	data := folder.files[name]
	for what, c := range map[string]struct {
		fs   *simfs.FS
		lost int
	}{
		"a damaged message": {folder.with(name, flipped(data, bytes.Index(data, bodyOf(5, keptSize)), 0)), 1},
		"no manifest":       {folder.with(datadir.Manifest, nil), 0},
	} {
		testenv.Must(t, Repair("data", testOptions(c.fs), io.Discard))
		if held, err := readEverything(c.fs); err != nil || len(held[subQueueKey{1, 0}]) != keptMessages-c.lost {
			t.Errorf("with %s, %d messages are left: %v", what, len(held[subQueueKey{1, 0}]), err)
		}
	}
	var report strings.Builder
	if testenv.Must(t, Repair("data", testOptions(simfs.Holding(folder.files)), &report)); !strings.HasPrefix(report.String(), "No damage found") {
		t.Errorf("a sound folder gave: %s", &report)
	}
}

func TestARepairWithoutAManifestDoesNotTakeAKeptSegmentsExtentsForRecords(t *testing.T) {
	folder, name := keptFolder(t)
	data := folder.files[name]
	folder.files[name] = flipped(data, bytes.LastIndex(data, []byte("\xb7W\x01C"))+8, 0)
	fs := folder.with(datadir.Manifest, nil)
	var report strings.Builder
	testenv.Must(t, Repair("data", testOptions(fs), &report))
	if held, err := readEverything(fs); err != nil || len(held[subQueueKey{1, 0}]) != keptMessages {
		t.Errorf("%d messages are left: %v\n%s", len(held[subQueueKey{1, 0}]), err, &report)
	}
}

func TestARepairWithoutAManifestSaysThatAGapInTheLogMayBringDefinitionsBack(t *testing.T) {
	folder, name := keptFolder(t)
	names := slices.Sorted(maps.Keys(folder.files))
	delete(folder.files, names[slices.Index(names, name)+1])
	var report strings.Builder
	testenv.Must(t, Repair("data", testOptions(folder.with(datadir.Manifest, nil)), &report))
	if !strings.Contains(report.String(), "users and permissions") {
		t.Errorf("it said: %s", &report)
	}
}

// The folder in testdata is never written again: it stands for those that users have.
func TestAStoredFolderWithAKeptSegmentOpens(t *testing.T) {
	const messages = 32
	options := testOptions(nil)
	if options.SegmentBytes = 4 << 10; *writeSample != "" {
		s := openWith(t, filepath.Join(*writeSample, "kept"), options)
		sub := newSubQueue(t, s)
		for range messages {
			commit(t, s, func(tx Tx) { publish(tx, sub, 1, keptSize) })
		}
		testenv.Must(t, errors.Join(s.compactor.keepUp(), s.Close()))
	}
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata/format-2-kept")))
	s := openWith(t, dir, options)
	if wantSeqs(t, firstSubQueue(s), 1, messages+1); len(keptNames(s)) == 0 {
		t.Error("it has no kept segment")
	}
}
