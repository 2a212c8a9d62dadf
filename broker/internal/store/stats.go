package store

import (
	"math"
	"slices"
	"time"
)

// SyncBuckets are the upper bounds of the buckets in Stats.SyncCounts.
var SyncBuckets = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, time.Second,
}

// Stats tell what a store has done since Open, and what it holds.
type Stats struct {
	// Syncs counts the committed batches, and SyncTime is what writing and syncing them took.
	Syncs    uint64
	SyncTime time.Duration
	// SyncCounts has the syncs that fell in each of SyncBuckets, not cumulated; the last is the slower ones.
	SyncCounts [len(SyncBuckets) + 1]uint64
	// BytesWritten counts batches, backlog files and manifests.
	BytesWritten uint64
	Checkpoints  uint64
	// DiskBytes and Files count the log, the backlog files and the manifest.
	DiskBytes int64
	Files     int
	// ReserveBytes is the disk held back so that queues can drain when the rest is full.
	ReserveBytes int64
}

// Stats gives the present figures.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.DiskBytes = s.diskBytes()
	stats.Files = len(s.wal.Segments()) + len(s.backlogs) + 1
	stats.ReserveBytes = s.reserve.Size()
	return stats
}

// DiskUse gives the DiskBytes of Stats, and about how much more a compaction may take until it is done.
func (s *Store) DiskUse() (held, temporary int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.diskBytes(), min(s.diskBytes(), 4*s.options.SegmentBytes)
}

// Free gives the room that is left on the store's disk. It is small enough to be added to.
func (s *Store) Free() int64 { return min(s.dir.Free(), math.MaxInt64/4) }

// diskBytes needs mu.
func (s *Store) diskBytes() int64 { return s.wal.WrittenBytes() + s.backlogBytes + s.manifestBytes }

func (st *Stats) noteSync(bytes int, took time.Duration) {
	bucket, _ := slices.BinarySearch(SyncBuckets[:], took)
	st.SyncCounts[bucket]++
	st.Syncs++
	st.SyncTime += took
	st.BytesWritten += uint64(bytes)
}
