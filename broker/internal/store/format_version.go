package store

import "github.com/warrenmq/warren/broker/internal/store/format"

// LatestFormat is the newest that this release reads and writes. A store keeps to its format until that
// is raised, so that the nodes of a cluster can be upgraded one at a time.
const LatestFormat = format.Latest

// Format gives the format that the store writes.
func (s *Store) Format() uint32 { return s.version.Load() }

// RaiseFormat moves the store, and with it every follower's, to LatestFormat. It is for a leader
// whose followers can all read that.
func (l *ReplicatedLog) RaiseFormat() { l.store.raiseFormat() }

func (s *Store) raiseFormat() {
	if s.Format() == LatestFormat {
		return
	}
	defer s.Begin().End()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logNumbers(format.RecordVersion, LatestFormat)
	_ = s.setFormat(LatestFormat) // refuses only a newer one
}

// setFormat needs mu. It asks for a new manifest, by which an older release knows to refuse the folder.
func (s *Store) setFormat(version uint64) error {
	err := format.CheckVersion("the log moves to", version)
	if err == nil && uint32(version) > s.Format() {
		s.version.Store(uint32(version))
		s.requestCheckpoint()
	}
	return err
}
