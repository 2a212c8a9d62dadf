package engine

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/backupfile"
	"github.com/warrenmq/warren/internal/testenv"
)

// simulated opens a rig whose small files and little memory bring compaction and the backlog into every test.
func simulated(t testing.TB, fs *simfs.FS) *rig {
	t.Helper()
	r, err := openRig("data", store.Options{FS: fs, SegmentBytes: 16 << 10}, cramped)
	must(t, err)
	return r
}

func (r *rig) backUp(t testing.TB) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, r.engine.Backup(t.Context(), guest, &out))
	return out.Bytes()
}

func (r *rig) restore(data []byte) error {
	_, err := r.engine.Restore(guest, bytes.NewReader(data), int64(len(data)), RestoreOptions{})
	return err
}

func (l *ledger) clone() *ledger {
	return &ledger{
		l.last, maps.Clone(l.owed), maps.Clone(l.paired), maps.Clone(l.gone), maps.Clone(l.sent), maps.Clone(l.rejected),
		slices.Clone(l.imports), maps.Clone(l.made), maps.Clone(l.deleted),
	}
}

// busyRig has been through some of the ledger's steps, and holds no transient message.
func busyRig(t testing.TB, fs *simfs.FS, random *rand.Rand, steps int) (*rig, *ledger) {
	r, l := simulated(t, fs), newLedger()
	must(t, declareLedgerQueues(r))
	for range steps {
		must(t, l.step(random, r))
	}
	must(t, r.close())
	return simulated(t, fs), l
}

func TestABackupShowsItsFirstMomentThoughEveryFileIsReplacedMeanwhile(t *testing.T) {
	for seed := range uint64(5) {
		random, fs := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed)
		r, l := busyRig(t, fs, random, 150)
		then, filesBefore := l.clone(), fs.OpenFiles()
		m, err := r.engine.takeMoment()
		must(t, err)
		for i := 0; i < 200 || !m.view.HoldsDeletedFiles(); i++ {
			must(t, l.step(random, r))
		}
		var out bytes.Buffer
		w, err := backupfile.NewWriter(&out, m.summary)
		must(t, errors.Join(err, m.write(w)))
		m.view.Close()
		if must(t, r.close()); fs.OpenFiles() != 0 || filesBefore == 0 {
			t.Errorf("%d files are left open", fs.OpenFiles())
		}

		restored := simulated(t, simfs.New(seed))
		must(t, restored.restore(out.Bytes()))
		must(t, errors.Join(then.audit(restored), restored.close()))
	}
}

func TestAPowerCutLeavesAllOfARestoreOrNothing(t *testing.T) {
	r, l := busyRig(t, simfs.New(1), rand.New(rand.NewPCG(1, 0)), 60)
	data := r.backUp(t)
	must(t, r.close())
	outcomes := map[bool]int{}
	for cutAt, answered := int64(1), false; !answered; cutAt += 1 + cutAt/16 {
		fs := simfs.New(uint64(cutAt))
		target := simulated(t, fs)
		var operations atomic.Int64
		fs.Intercept(func(simfs.Op) error {
			if operations.Add(1) == cutAt {
				fs.CutPower()
			}
			return nil
		})
		if answered = target.restore(data) == nil; answered {
			fs.CutPower()
		}
		_ = target.close()
		operations.Store(cutAt)
		target = simulated(t, fs)
		restored := len(target.store.Queues()) > 0
		if outcomes[restored]++; answered && !restored || !restored && len(target.engine.Users()) > 1 {
			t.Fatalf("cut at %d: the restore was answered (%t), and there is no queue", cutAt, answered)
		} else if !restored {
			must(t, target.restore(data))
		}
		must(t, errors.Join(l.audit(target), target.close()))
	}
	if outcomes[false] < 5 || outcomes[true] == 0 {
		t.Errorf("the cuts left these outcomes: %v", outcomes)
	}
}

func TestABackupHasAllOfALargeTransactionOrNone(t *testing.T) {
	r := simulated(t, simfs.New(1))
	defer r.close()
	_, err := r.engine.PutVhost(guest, "importer", func(*catalog.Vhost, bool) error { return nil })
	must(t, err)
	must(t, r.engine.ImportDefinitions(guest, &Definitions{
		Inside:  map[string]*VhostDefinitions{"importer": {Queues: []catalog.Queue{{Name: "imported", Durable: true}}}},
		Imports: []catalog.Import{{Vhost: "importer", SourceVhost: "/", Binding: catalog.Binding{Source: "amq.fanout", Destination: "imported"}}},
	}))
	r.declare(t, "own", nil)
	must(t, r.connection.Bind(catalog.Binding{Source: "amq.fanout", Destination: "own"}))
	const size = 300
	var done atomic.Bool
	var publisher sync.WaitGroup
	defer publisher.Wait()
	defer done.Store(true)
	publisher.Go(func() {
		for !done.Load() {
			tx := r.connection.Begin()
			_, err := tx.Publish(slices.Repeat([]Publication{publication("amq.fanout", "", message.Persistent, make([]byte, 300))}, size))
			if err := errors.Join(err, tx.Commit(nil)); err != nil {
				t.Error(err)
			}
			_, _ = r.connection.PurgeQueue("own") // it keeps the backups small, and the import shows the count
		}
	})
	var data []byte
	testenv.Eventually(t, "a backup falls within a commit", func() bool {
		data = r.backUp(t)
		summary, err := backupfile.Check(bytes.NewReader(data), func(*backupfile.Reader) {})
		return err == nil && summary.Summary.Vhosts[1].Messages%size != 0
	})
	restored := simulated(t, simfs.New(2))
	defer restored.close()
	restored.declare(t, "shifts the numbers", nil)
	must(t, restored.restore(data))
	if state, _, _ := restored.engine.Queue("importer", "imported"); state.Ready == 0 || state.Ready%size != 0 {
		t.Errorf("transactions of %d messages have left %d", size, state.Ready)
	}
}

// stalled is a client that reads nothing until it is let go.
type stalled struct {
	io.Writer
	began, goOn chan struct{}
	once        sync.Once
}

func (s *stalled) Write(data []byte) (int, error) {
	s.once.Do(func() { close(s.began) })
	<-s.goOn
	return s.Writer.Write(data)
}

func TestAStalledBackupHoldsUpNobodyAndGivesUpItsFilesWhenTheDiskIsLow(t *testing.T) {
	fs := simfs.New(1)
	r := simulated(t, fs)
	defer r.close()
	r.declare(t, "q", nil)
	fill(t, r.session, "", "q", message.Persistent, 2000, 1000)
	var out bytes.Buffer
	client, ended := &stalled{Writer: &out, began: make(chan struct{}), goOn: make(chan struct{})}, make(chan error)
	go func() { ended <- r.engine.Backup(t.Context(), guest, client) }()
	<-client.began
	if err := r.engine.Backup(t.Context(), guest, io.Discard); KindOf(err) != Precondition {
		t.Errorf("a second backup: %v", err)
	}
	r.drainsInOrder(t, "q", 2000)
	testenv.Eventually(t, "the store has deleted its files", func() bool { return r.store.Stats().DiskBytes < 100<<10 })
	if !fs.HasDeletedFilesOpen() {
		t.Error("the backup holds no deleted file")
	}
	r.engine.SetShortage(false, true)
	testenv.Eventually(t, "the files are closed", func() bool { return !fs.HasDeletedFilesOpen() })
	close(client.goOn)
	if result := testenv.Receive(t, ended); !errors.Is(result, errBackupTakesDisk) {
		t.Errorf("the backup ended with %v", result)
	}
	if _, err := backupfile.Check(&out, func(*backupfile.Reader) {}); err == nil || !strings.Contains(err.Error(), "low on disk") {
		t.Errorf("its reader is told: %v", err)
	}
}

// FuzzARestoreDoesAllOrNothing changes what is inside a frame, and gives that a right checksum.
func FuzzARestoreDoesAllOrNothing(f *testing.F) {
	source, _ := busyRig(f, simfs.New(1), rand.New(rand.NewPCG(3, 0)), 12)
	data := source.backUp(f)
	must(f, source.close())
	type frame struct {
		kind    backupfile.Kind
		payload []byte
	}
	var frames []frame
	whole, err := backupfile.NewReader(bytes.NewReader(data), backupfile.MaxFrameBytes)
	for err == nil {
		var next frame
		if next.kind, next.payload, err = whole.Next(); err == nil {
			if len(frames) < 20 {
				f.Add(uint(len(frames)), bytes.Clone(next.payload))
			}
			frames = append(frames, frame{next.kind, bytes.Clone(next.payload)})
		}
	}
	f.Add(uint(slices.IndexFunc(frames, func(f frame) bool { return f.kind == backupfile.KindQueue })),
		catalog.Encode(backup.Queue{Record: catalog.QueueRecord{Vhost: "/", Journal: "unknown"}}))
	f.Fuzz(func(t *testing.T, changed uint, payload []byte) {
		var out bytes.Buffer
		w, _ := backupfile.NewWriter(&out, whole.Summary)
		for i, frame := range frames {
			if i == int(changed%uint(len(frames))) {
				frame.payload = payload
			}
			must(t, w.Write(frame.kind, frame.payload))
		}
		must(t, w.Finish(backupfile.Trailer{}))
		fs := simfs.New(1)
		r := simulated(t, fs)
		err := r.restore(out.Bytes())
		must(t, r.close())
		r = simulated(t, fs)
		defer r.close()
		if err != nil && len(r.store.Queues()) > 0 {
			t.Errorf("queues are left after: %v", err)
		}
	})
}
