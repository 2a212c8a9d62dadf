package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/repair"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// SetOnlyCopy says whether no other node has this store. If so, a damaged message is set aside and the
// rest is served. If not, damage fails the store, so that its node fetches a sound copy.
func (l *ReplicatedLog) SetOnlyCopy(only bool) { l.store.onlyCopy.Store(only) }

func (s *Store) goesOnPastDamage() bool { return s.onlyCopy.Load() && s.Format() > format.First }

func (s *Store) failIfDamaged(err error) error {
	if datadir.IsDamage(err) {
		s.fail(err)
	}
	return err
}

// replaceDamaged has a compaction copy what is intact of a file, and delete it.
func (s *Store) replaceDamaged(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damagedFiles[name] = true
	s.requestCheckpoint()
}

// setAside keeps the bytes of a damaged part in a file of their own, and has the file that held them
// replaced. It gives the damage back if the store must not go on past it.
func (s *Store) setAside(cause error, offset int64, data []byte) error {
	damage, ok := errors.AsType[*datadir.DamageError](cause)
	if !ok || !s.goesOnPastDamage() {
		return cause
	}
	file := filepath.Base(damage.Path)
	aside := fmt.Sprintf("%s.byte-%d%s", file, offset, datadir.DamagedSuffix)
	s.mu.Lock()
	known := s.setAsideAs[aside]
	s.setAsideAs[aside] = true
	s.mu.Unlock()
	if s.replaceDamaged(file); known {
		return nil
	}
	log := s.options.Logger.With("file", damage.Path, "problem", damage.Problem)
	if err := s.dir.Replace(aside, data); err != nil {
		log.Error("a damaged part of a file is passed over, and could not be kept", "error", err)
	} else {
		log.Error("a damaged part of a file is set aside", "saved", aside)
	}
	return nil
}

// DamagedFiles counts what has been set aside in the folder, by a store or a repair, and is still there.
func (s *Store) DamagedFiles() int {
	names, _ := s.dir.List() // a folder that cannot be listed fails the store soon enough
	return len(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, datadir.DamagedSuffix) }))
}

// Repair makes a damaged data folder usable again. It saves everything that is intact, keeps each
// damaged file under a name that ends in ".damaged", and reports what is lost. It leaves a sound
// folder as it is.
func Repair(path string, o Options, report io.Writer) error {
	dir, err := datadir.Open(o.FS, path)
	if err != nil {
		return err
	}
	s := newStore(dir, o)
	if err := errors.Join(repair.Run(&underRepair{store: s}, s.source, report), s.closeFiles()); err != nil {
		return fmt.Errorf("repairing the data folder %s: %w", path, err)
	}
	return nil
}

// underRepair implements repair.Store.
type underRepair struct {
	store      *Store
	checkpoint Index
}

func (q *SubQueue) forRepair() repair.SubQueue {
	return repair.SubQueue{SubQueue: &q.state, InLog: &q.inLog, Definition: q.queue.definition}
}

func (u *underRepair) Load(m *format.Manifest) {
	u.checkpoint = m.Index
	u.store.load(m)
}

func (u *underRepair) Apply(b wal.StoredBatch, r *repair.Repair) (int, error) {
	return (&applier{store: u.store, repair: r, checkpointed: b.Index <= u.checkpoint}).applyBatch(b)
}

func (u *underRepair) Contents() (subQueues []repair.SubQueue, queues, keys int) {
	for _, q := range u.store.Queues() {
		for _, sub := range q.subQueues {
			subQueues = append(subQueues, sub.forRepair())
		}
	}
	return subQueues, len(u.store.queues), len(maps.Collect(u.store.Catalog()))
}

func (u *underRepair) Save(next Index, rewrite map[uint64]bool, lastQueueID uint64) error {
	s := u.store
	seg, err := s.wal.BeginAnew(next)
	if err != nil {
		return err
	}
	s.wal.StartAt(next)
	s.lastQueueID = max(s.lastQueueID, lastQueueID)
	s.deleteKey(ownerKey) // its marks may be among what is lost
	cp := s.takeCheckpoint(seg.Start + 1)
	if err := s.compactor.save(cp, next, rewrite, nil, nil); err != nil {
		return err
	}
	s.setBacklogs(cp.Backlogs)
	err = wal.CloseSegments(s.wal.DropSegments(len(s.wal.Segments()) - 1))
	names, listErr := s.dir.List()
	// Without the clean-shutdown marker the next start is as after a crash, which marks every message as perhaps sent.
	return errors.Join(err, listErr, s.removeLeftovers(names), s.dir.Sync())
}
