package store

import "fmt"

// A store keeps to its format until it is raised, so that the nodes of a cluster can be upgraded
// one at a time. Only manifests and backlog files name a format above the first.
const (
	firstFormat = 1
	// LatestFormat is the newest that this release reads and writes.
	LatestFormat = 2
)

// Format gives the format that the store writes.
func (s *Store) Format() uint32 { return s.format.Load() }

// RaiseFormat moves the store, and with it every follower's, to LatestFormat. It is for a leader
// whose followers can all read that.
func (l *Log) RaiseFormat() { l.store.raiseFormat() }

func (s *Store) raiseFormat() {
	if s.Format() == LatestFormat {
		return
	}
	tx := s.Begin()
	defer tx.End()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.end(appendNumbers(s.open.begin(recordFormat), LatestFormat))
	_ = s.setFormat(LatestFormat) // refuses only a newer one
}

// setFormat needs mu. It asks for a manifest, by which an older release knows to refuse the folder.
func (s *Store) setFormat(format uint64) error {
	if format > LatestFormat {
		return fmt.Errorf("the log moves to format %d, and this release reads up to format %d: %w", format, LatestFormat, ErrNewerFormat)
	}
	if uint32(format) > s.Format() {
		s.format.Store(uint32(format))
		s.requestCheckpoint()
	}
	return nil
}
