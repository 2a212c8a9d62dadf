package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func openMember(t testing.TB, fs *simfs.FS) (*Volume, *ReplicatedLog) {
	t.Helper()
	v, err := OpenVolume("data", Options{FS: fs, SegmentBytes: 2 << 10, Logger: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	l, err := v.Open(Hooks{})
	testenv.Must(t, err)
	return v, l
}

// leadWith makes a batch for a queue and one for each message, and commits them if asked to.
func leadWith(l *ReplicatedLog, messages int, commit bool) (entries []Entry) {
	l.Lead(1)
	tx := l.store.Begin()
	subQueue := tx.CreateQueue([]byte("queue")).SubQueue(0)
	for i := 0; ; i++ {
		index := tx.End()
		if time.Sleep(2 * linger); commit {
			l.Commit(index)
		}
		if entries = append(entries, l.Proposals()...); i == messages {
			synctest.Wait()
			return entries
		}
		tx = l.store.Begin()
		tx.Publish(&message.Message{Body: fmt.Appendf(nil, "%200d", i)}, []Placement{{SubQueue: subQueue}})
	}
}

func messagesIn(t testing.TB, l *ReplicatedLog) int {
	t.Helper()
	if len(l.store.Queues()) == 0 {
		return 0
	}
	held, err := l.store.Queues()[0].SubQueue(0).Read(0, 1<<30, nil)
	testenv.Must(t, err)
	return len(held)
}

// atEachOperation runs a change again and again, with the power cut one operation later each time.
func atEachOperation(t *testing.T, files map[string][]byte, change func(*Volume, *ReplicatedLog) error, check func(v *Volume, l *ReplicatedLog, done bool)) {
	for operations, done := 1, false; !done; operations++ {
		fs := simfs.New(uint64(operations))
		writeAll(t, fs, files)
		v, l := openMember(t, fs)
		left := operations
		fs.Intercept(func(simfs.Op) error {
			if left--; left == 0 {
				fs.CutPower()
			}
			return nil
		})
		done = change(v, l) == nil && left > 0
		fs.Intercept(nil)
		fs.CutPower()
		v, l = openMember(t, fs)
		check(v, l, done)
		testenv.Must(t, l.Close())
	}
}

func writeAll(t *testing.T, fs *simfs.FS, files map[string][]byte) {
	dir, err := fs.OpenDir("")
	testenv.Must(t, err)
	for name, data := range files {
		testenv.Must(t, (&datadir.Dir{Dir: dir}).Replace(name, data))
	}
	testenv.Must(t, dir.Close())
}

func ledFolder(t *testing.T, messages int, commit bool) map[string][]byte {
	fs := simfs.New(1)
	_, l := openMember(t, fs)
	leadWith(l, messages, commit)
	testenv.Must(t, l.Close())
	return fs.Files()
}

func snapshotOf(l *ReplicatedLog) ([]byte, error) {
	c, err := l.Snapshot()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	var stream bytes.Buffer
	err = c.Send(&stream)
	return stream.Bytes(), err
}

func TestInAClusterASyncAloneCommitsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, l := openMember(t, simfs.New(1))
		leadWith(l, 3, false)
		answers := map[Index]error{}
		for _, index := range []Index{2, 4} {
			l.store.Notify(index, func(err error) { answers[index] = err })
		}
		if l.Synced() != 4 || len(answers) > 0 {
			t.Errorf("with %d synced, the answers are %v", l.Synced(), answers)
		}
		l.Commit(2)
		synctest.Wait() // for the goroutine that tells
		testenv.Must(t, l.Close())
		l.Commit(4)
		if !maps.Equal(answers, map[Index]error{2: nil, 4: ErrClosed}) || l.store.Committed() != 2 {
			t.Errorf("the answers are %v, and %d is committed", answers, l.store.Committed())
		}
	})
}

func TestAPowerCutInASyncOfManyBatchesIsNotTakenForDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, leader := openMember(t, simfs.New(1))
		entries := leadWith(leader, 30, false)
		testenv.Must(t, leader.Close())
		for seed := range uint64(50) {
			fs := simfs.New(seed)
			v, err := OpenVolume("data", Options{FS: fs, Logger: slog.New(slog.DiscardHandler)})
			testenv.Must(t, err)
			l, err := v.Open(Hooks{})
			testenv.Must(t, err)
			syncs, appended := 0, make(chan struct{})
			fs.Intercept(func(op simfs.Op) error {
				if op.Kind == simfs.Sync {
					<-appended
					if syncs++; syncs == 2 {
						fs.CutPower()
					}
				}
				return nil
			})
			for _, e := range entries {
				testenv.Must(t, l.Append(e))
				synctest.Wait()
			}
			close(appended)
			synctest.Wait()
			if err := l.Close(); err == nil || l.Synced() != 1 {
				t.Fatalf("%d batches were synced, and closing gave %v", l.Synced(), err)
			}
			fs.Intercept(nil)
			_, l = openMember(t, fs)
			if _, last := l.Bounds(); messagesIn(t, l) != int(last)-1 {
				t.Errorf("seed %d: the log ends at %d with %d messages", seed, last, messagesIn(t, l))
			}
			testenv.Must(t, l.Close())
		}
	})
}

func TestTruncatingTheLogSurvivesAPowerCutAtAnyOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := ledFolder(t, 20, false)
		for from := Index(2); from <= 21; from++ {
			atEachOperation(t, files, func(_ *Volume, l *ReplicatedLog) error { return l.CloseAndTruncate(from) }, func(_ *Volume, l *ReplicatedLog, done bool) {
				if _, last := l.Bounds(); last < from-1 || done && last != from-1 || messagesIn(t, l) != int(last)-1 {
					t.Fatalf("cut from %d (done: %v), the log ends at %d with %d messages", from, done, last, messagesIn(t, l))
				}
			})
		}
	})
}

func TestASnapshotIsInstalledWhollyOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, source := openMember(t, simfs.New(1))
		leadWith(source, 100, true)
		stream, err := snapshotOf(source)
		testenv.Must(t, errors.Join(err, source.Close()))
		install := func(v *Volume, l *ReplicatedLog) error {
			if err := errors.Join(v.Stage(bytes.NewReader(stream)), l.Close()); err != nil {
				return err
			}
			return v.Install([]byte("new"))
		}
		atEachOperation(t, ledFolder(t, 50, true), install, func(v *Volume, l *ReplicatedLog, done bool) {
			member, err := v.ReadMember()
			testenv.Must(t, err)
			if got := fmt.Sprint(string(member), messagesIn(t, l)); got != "new100" && (done || got != "50") {
				t.Fatalf("the folder has %q (done: %v)", got, done)
			}
		})
	})
}

func TestNoSnapshotIsFinishedOfAFileThatWasDamagedWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, kinds := ledFolder(t, 100, true), map[string]bool{}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			for at := 0; at < len(files[name]) && holdsState(name) && name != datadir.CleanShutdown; at += 53 {
				_, l := openMember(t, simfs.Holding(files))
				_, last := l.Bounds()
				l.Commit(last)
				file, err := l.store.dir.Open(name)
				testenv.Must(t, err)
				_, err = file.WriteAt([]byte{files[name][at] ^ 4}, int64(at))
				testenv.Must(t, err)
				_, err = snapshotOf(l)
				if _, damaged := errors.AsType[*datadir.DamageError](l.Close()); err == nil || !damaged {
					t.Fatalf("a flip at byte %d of %s went unnoticed", at, name)
				}
				kinds[path.Ext(name)] = true
			}
		}
		if len(kinds) != 3 {
			t.Errorf("only these kinds of file were tried: %v", kinds)
		}
	})
}

func FuzzStagingTakesOnlyAStoresFiles(f *testing.F) {
	var seed bytes.Buffer
	testenv.Must(f, errors.Join(writeFileHead(&seed, datadir.Manifest, 0), writeFileHead(&seed, "../member", 0), writeFileHead(&seed, "", 0)))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		fs := simfs.New(1)
		v, err := OpenVolume("data", Options{FS: fs})
		testenv.Must(t, err)
		_ = v.Stage(bytes.NewReader(stream)) // most streams are refused
		for name := range fs.Files() {
			if !isStaged(name) || !holdsState(name[:len(name)-len(incomingSuffix)]) {
				t.Errorf("it made %q", name)
			}
		}
	})
}
