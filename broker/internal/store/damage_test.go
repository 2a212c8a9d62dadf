package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// openAsOneOfSeveral opens a store that, like one with other copies, stops at any damage.
func openAsOneOfSeveral(o Options) (*Store, error) {
	dir, err := datadir.Open(o.FS, "data")
	if err != nil {
		return nil, err
	}
	s := newStore(dir, o)
	return s, s.start()
}

// readEverything opens a folder, and gives what its sub-queues hold.
func readEverything(fs FS) (map[subQueueKey][]StoredMessage, error) {
	s, err := openAsOneOfSeveral(testOptions(fs))
	if err != nil {
		return nil, err
	}
	held := map[subQueueKey][]StoredMessage{}
	for _, q := range s.Queues() {
		for _, sub := range q.SubQueues() {
			messages, readErr := readSubQueue(sub)
			held[subQueueKey{q.ID(), sub.Priority()}], err = messages, errors.Join(err, readErr)
		}
	}
	return held, errors.Join(err, s.Close())
}

// wantDamageIn fails unless opening and reading a folder blames the file.
func wantDamageIn(t *testing.T, fs *simfs.FS, name, what string) {
	t.Helper()
	_, err := readEverything(fs)
	if damage, ok := errors.AsType[*datadir.DamageError](err); !ok || damage.Path != "data/"+name {
		t.Fatalf("%s %s gave the error %v", name, what, err)
	}
}

// repairSample repairs a damaged sample, and gives the report and how many of its messages are lost.
func repairSample(t *testing.T, fs *simfs.FS) (report string, lost int) {
	t.Helper()
	var out strings.Builder
	testenv.Must(t, Repair("data", testOptions(fs), &out))
	held, err := readEverything(fs)
	if err != nil {
		t.Fatalf("after this repair: %v\n%s", err, &out)
	}
	for key, want := range sampleModel().subQueues {
		for _, m := range held[key] {
			if m.DeliveryState = 0; !sameStored(m, sampleMessage(m.Seq)) {
				t.Fatalf("message %d is not as it was published after this repair:\n%s", m.Seq, &out)
			}
		}
		for _, m := range want.messages {
			lost += int(format.Bit(!slices.Contains(seqsOf(held[key]), m.Seq)))
		}
	}
	return out.String(), lost
}

func TestAFlippedBitAnywhereIsNamedAndRepaired(t *testing.T) {
	sample := sampleFolder(t)
	if len(namesWith(sample.files, datadir.SegmentSuffix)) != 2 || len(sample.files) != 5 {
		t.Fatalf("the sample has the files %v", namesWith(sample.files, ""))
	}
	for name, data := range sample.files {
		for offset := range data {
			if offset%101 != 0 && bytes.HasPrefix(data[offset:], bytes.Repeat([]byte("0"), 20)) {
				continue // most of the one long body
			}
			damaged, what := flipped(data, offset, offset%8), fmt.Sprint("with a flipped bit in byte ", offset)
			fs := sample.with(name, damaged)
			wantDamageIn(t, fs, name, what)
			report, lost := repairSample(t, fs)
			if !bytes.Equal(fs.Files()[name+".1"+datadir.DamagedSuffix], damaged) || !strings.Contains(report, "Damaged: "+name) {
				t.Fatalf("%s %s is not kept and named:\n%s", name, what, report)
			}
			nothingAtStake := name == datadir.Manifest || name == datadir.CleanShutdown || offset < format.FileHeaderSize
			if lost > 0 && (nothingAtStake || !strings.Contains(report, "Lost: ") && !strings.Contains(report, "are lost")) {
				t.Fatalf("%s %s lost %d messages:\n%s", name, what, lost, report)
			}
		}
	}
}

func TestAMissingOrShortenedFileIsNamedAndRepaired(t *testing.T) {
	sample := sampleFolder(t)
	for name, data := range sample.files {
		for size := -1; size < len(data); size += 1 + max(size, 0)/16 {
			fs := sample.with(name, data[:max(size, 0)])
			if size < 0 && name == datadir.CleanShutdown {
				continue // as after a crash
			} else if size < 0 {
				fs = sample.with(name, nil)
			}
			wantDamageIn(t, fs, name, fmt.Sprint("cut to ", size))
			repairSample(t, fs)
		}
	}
}

func TestRepairLosesOnlyTheDamagedMessageAndSaysWhich(t *testing.T) {
	sample := sampleFolder(t)
	for _, c := range []struct {
		suffix string
		seq    uint64
		lost   int
	}{{datadir.BacklogSuffix, 4, 1}, {datadir.SegmentSuffix, 7, 2}} {
		name := namesWith(sample.files, c.suffix)[0]
		data := sample.files[name]
		report, lost := repairSample(t, sample.with(name, flipped(data, bytes.Index(data, bodyOf(c.seq, 20)), 0)))
		want := fmt.Sprintf(`Lost: 1 message (numbered %d, priority 0) from queue 1, defined as "payments".`, c.seq)
		if lost != c.lost || !strings.Contains(report, want) {
			t.Errorf("%d messages are lost, want %d and %s in\n%s", lost, c.lost, want, report)
		}
	}
}

func TestRepairLeavesASoundFolderAsItIs(t *testing.T) {
	files := sampleFolder(t).files
	fs := simfs.Holding(files)
	var report strings.Builder
	testenv.Must(t, Repair("data", testOptions(fs), &report))
	if !maps.EqualFunc(files, fs.Files(), bytes.Equal) || !strings.HasPrefix(report.String(), "No damage found") {
		t.Errorf("the folder changed, or the report is wrong: %s", &report)
	}
	wantErrorWith(t, Repair("data", testOptions(simfs.New(1)), io.Discard), "holds no data")
}

func TestARepairThatLosesPowerCanBeRunAgain(t *testing.T) {
	sample := sampleFolder(t)
	name := namesWith(sample.files, datadir.SegmentSuffix)[1]
	damaged := flipped(sample.files[name], bytes.Index(sample.files[name], bodyOf(11, 20)), 0)
	for operations, finished := 1, false; !finished; operations++ {
		fs, countdown := sample.with(name, damaged), operations
		fs.Intercept(func(simfs.Op) error {
			if countdown--; countdown == 0 {
				fs.CutPower()
			}
			return nil
		})
		finished = Repair("data", testOptions(fs), io.Discard) == nil
		fs.Intercept(nil)
		if report, lost := repairSample(t, fs); lost != 2 {
			t.Fatalf("with a cut at operation %d, %d messages are lost:\n%s", operations, lost, report)
		}
	}
}

// crashedFolder gives the files of a store that was killed after committing three batches of one
// message each, with or without having been idle. Its synced mark is lost, as in a power cut.
func crashedFolder(t *testing.T, wasIdle bool) (files map[string][]byte) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		for range 3 {
			commit(t, s, func(tx Tx) { publish(tx, sub, 1, 20) })
		}
		if wasIdle {
			idle()
		}
		files = fs.Files()
	})
	delete(files, datadir.SyncedMark)
	return files
}

func TestALogThatIsCutShortAfterACrashIsNamedAndRepaired(t *testing.T) {
	var crashed sample
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		for range 3 {
			commit(t, s, func(tx Tx) { publish(tx, sub, 1, 20) })
		}
		synctest.Wait()
		crashed.files = fs.Files()
	})
	name := datadir.SegmentName(1)
	data := crashed.files[name]
	for size := range bytes.Index(data, bodyOf(3, 20)) + 20 {
		fs := crashed.with(name, data[:size])
		wantDamageIn(t, fs, name, fmt.Sprint("cut to ", size))
		var report strings.Builder
		testenv.Must(t, Repair("data", testOptions(fs), &report))
		if _, err := readEverything(fs); err != nil || !strings.Contains(report.String(), "Damaged: "+name) {
			t.Fatalf("cut to %d, it gives %v after this repair:\n%s", size, err, &report)
		}
	}
}

func TestAfterACrashOnlyTheLastBatchCanPassForTorn(t *testing.T) {
	name := datadir.SegmentName(1)
	for wasIdle, lastSynced := range map[bool]uint64{false: 2, true: 3} {
		crashed := sample{crashedFolder(t, wasIdle)}
		data := crashed.files[name]
		for offset := range bytes.Index(data, bodyOf(lastSynced, 20)) + 20 {
			wantDamageIn(t, crashed.with(name, flipped(data, offset, 0)), name, fmt.Sprint("flipped at ", offset))
		}
	}
}

func TestATornBatchIsCutSavedAndLogged(t *testing.T) {
	crashed, name := sample{crashedFolder(t, false)}, datadir.SegmentName(1)
	data := crashed.files[name]
	fs := crashed.with(name, data[:bytes.Index(data, bodyOf(3, 20))+10])
	var log bytes.Buffer
	s := openWith(t, "data", Options{FS: fs, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	wantSeqs(t, firstSubQueue(s), 1, 3)
	testenv.Must(t, s.Close())
	saved := name + ".1" + datadir.TornSuffix
	if !bytes.HasSuffix(fs.Files()[saved], bodyOf(3, 20)[:10]) || !strings.Contains(log.String(), saved) {
		t.Errorf("the torn batch was saved as %q and logged as %s", fs.Files()[saved], &log)
	}
}

func TestAMessageThatHoldsALogDoesNotMakeATornBatchLookDamaged(t *testing.T) {
	otherLog := crashedFolder(t, true)[datadir.SegmentName(1)]
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		sub := newSubQueue(t, s)
		commit(t, s, func(tx Tx) { tx.Publish(&message.Message{Body: otherLog}, []Placement{{SubQueue: sub}}) })
		crashed, name := sample{fs.Files()}, datadir.SegmentName(1)
		delete(crashed.files, datadir.SyncedMark)
		torn := crashed.files[name][:bytes.Index(crashed.files[name], otherLog)+len(otherLog)-1]
		wantSeqs(t, firstSubQueue(openOn(t, crashed.with(name, torn))), 1, 1)
	})
}

func TestDamageFoundByAReadStopsAStoreThatHasOtherCopies(t *testing.T) {
	sample := sampleFolder(t)
	name := namesWith(sample.files, datadir.BacklogSuffix)[0]
	failed := make(chan error, 1)
	o := testOptions(sample.with(name, flipped(sample.files[name], 60, 0)))
	o.OnFailure = func(err error) { failed <- err }
	s, err := openAsOneOfSeveral(o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	got, err := firstSubQueue(s).Read(0, 1<<20, nil)
	wantErrorWith(t, err, name)
	wantErrorWith(t, <-failed, name)
	tx := s.Begin()
	tx.Put("key", nil)
	wantErrorWith(t, s.Wait(tx.End()), name)
	if len(got) > 0 {
		t.Errorf("%v was given out", seqsOf(got))
	}
}

func TestAFailedWriteOrSyncCommitsNothingMore(t *testing.T) {
	for kind, cause := range map[simfs.Kind]error{simfs.Write: syscall.EIO, simfs.Sync: syscall.ENOSPC} {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			failures := 0
			s.options.OnFailure = func(error) { failures++ }
			sub := newSubQueue(t, s)
			committed := s.Committed()
			fs.Intercept(func(op simfs.Op) error {
				if op.Kind != kind {
					return nil
				}
				fs.Intercept(nil) // a second try would seem to work
				return cause
			})
			for range 2 {
				tx := s.Begin()
				publish(tx, sub, 1, 20)
				wantErrorWith(t, s.Wait(tx.End()), cause.Error())
			}
			wantErrorWith(t, s.Close(), cause.Error())
			if failures != 1 || s.Committed() != committed {
				t.Errorf("after a failed %s there were %d reports and %d commits", kind, failures, s.Committed()-committed)
			}
		})
	}
}

func TestAWriteWhoseSyncFailedIsMadeDurableBeforeAnythingRestsOnIt(t *testing.T) {
	for _, rotating := range []bool{false, true} {
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			sub := newSubQueue(t, s)
			fs.Intercept(func(op simfs.Op) error {
				if op == (simfs.Op{Kind: simfs.Sync, Name: datadir.SegmentName(1)}) {
					return syscall.EIO
				}
				return nil
			})
			if rotating {
				s.fail(s.wal.RotateFrom(1))
			} else {
				tx := s.Begin()
				publish(tx, sub, 1, 20)
				tx.End()
			}
			wantErrorWith(t, s.Close(), syscall.EIO.Error())
			fs.Intercept(nil)

			s = openOn(t, fs)
			commit(t, s, func(tx Tx) { publish(tx, firstSubQueue(s), 1, 20) })
			fs.CutPower()
			wantSeqs(t, firstSubQueue(openOn(t, fs)), 1, firstSubQueue(s).State().Next)
		})
	}
}
