package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// SetAlone says whether this is the only copy of the store. If it is, a damaged message is set aside
// and the rest is served. If not, damage fails the store, so that its node fetches a sound copy.
func (l *Log) SetAlone(alone bool) { l.store.alone.Store(alone) }

func (s *Store) goesOnPastDamage() bool { return s.alone.Load() && s.Format() > firstFormat }

// replaceDamaged has a checkpoint copy what is intact of a file, and delete it.
func (s *Store) replaceDamaged(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damagedFiles[name] = true
	s.requestCheckpoint()
}

// setAside keeps the bytes of a damaged part in a file of their own, and has the file that held them
// replaced. It gives the damage back if the store must not go on past it.
func (s *Store) setAside(cause error, offset int64, data []byte) error {
	damage, ok := errors.AsType[*DamageError](cause)
	if !ok || !s.goesOnPastDamage() {
		return cause
	}
	file := filepath.Base(damage.Path)
	aside := fmt.Sprintf("%s.byte-%d%s", file, offset, damagedSuffix)
	s.mu.Lock()
	known := s.setAsideAs[aside]
	s.setAsideAs[aside] = true
	s.mu.Unlock()
	if s.replaceDamaged(file); known {
		return nil
	}
	log := s.options.Logger.With("file", damage.Path, "problem", damage.Problem)
	if err := s.folder.replace(aside, data); err != nil {
		log.Error("a damaged part of a file is passed over, and could not be kept", "error", err)
	} else {
		log.Error("a damaged part of a file is set aside", "saved", aside)
	}
	return nil
}

// DamagedFiles counts what has been set aside in the folder, by a store or a repair, and is still there.
func (s *Store) DamagedFiles() (count int) {
	names, _ := s.folder.List() // a folder that cannot be listed fails the store soon enough
	for _, name := range names {
		count += int(bit(strings.HasSuffix(name, damagedSuffix)))
	}
	return count
}
