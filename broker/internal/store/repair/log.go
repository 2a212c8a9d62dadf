package repair

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// replayLog applies every segment, as far as each can be read. It finds fault with whatever a start does.
func (r *Repair) replayLog() error {
	mark, err := r.source.Log.ReadSyncedMark()
	if err != nil {
		return err
	}
	r.synced = max(r.manifest.Index, mark)
	log := r.source.Log.NewReader(r.manifest.LogFirst, func(b wal.StoredBatch) (int, error) {
		r.batch = b
		return r.store.Apply(b, r)
	})
	cleanShutdown := slices.Contains(r.names, datadir.CleanShutdown)
	expected := true // something says that a segment begins with the next batch
	for _, name := range r.names {
		first, isSegment := datadir.ParseSegmentName(name)
		if !isSegment || first < log.Next {
			continue
		}
		r.next = first + 1
		if used, err := r.dir.HasBatches(name); err != nil {
			return err
		} else if !used && (!expected || first > log.Next) {
			continue
		}
		if first > log.Next {
			r.skipLostBatches(log, first, expected)
		}
		if err := log.OpenSegment(first); err != nil {
			return err
		}
		followed, err := r.dir.HasBatchesAfter(r.names, first)
		if err != nil {
			return err
		}
		if expected, err = r.replaySegment(log, followed, cleanShutdown); err != nil {
			return err
		}
	}
	end, err := r.provenEnd(log, cleanShutdown)
	if err == nil && (expected || log.Next < end) {
		r.skipLostBatches(log, end, expected)
	}
	r.next = max(r.next, log.Next)
	return err
}

// provenEnd gives the index below which the other files show every batch to have existed.
func (r *Repair) provenEnd(log *wal.Reader, cleanShutdown bool) (format.Index, error) {
	if !cleanShutdown {
		return r.synced + 1, nil
	}
	last, err := r.source.Log.ReadCleanShutdown()
	if err != nil {
		return r.synced + 1, r.dir.Tolerate(err)
	}
	if last+1 < log.Next {
		r.damage(datadir.CleanShutdown, "it is older than the log")
	}
	return max(r.synced, last) + 1, nil
}

// skipLostBatches notes that the log has nothing from its next batch up to another, for want of a
// whole segment or of the end of one.
func (r *Repair) skipLostBatches(log *wal.Reader, upTo format.Index, wholeSegment bool) {
	if wholeSegment {
		r.damage(datadir.SegmentName(log.Next), "it is missing")
	} else {
		r.damage(log.File, "it lacks batches %d to %d", log.Next, upTo-1)
	}
	if r.warnOfLostRecords(); r.lacksManifest && log.File != "" {
		r.lacksManifest = false // it is said once
		r.printf("Files of the log before batch %d may be much older than the rest, since they were kept for a backlog. "+
			"What has been deleted or changed since may be back as it was, so check the users and permissions.", upTo)
	}
	log.Next = max(log.Next, upTo)
}

// replaySegment applies what is intact of each batch, except a torn last one.
func (r *Repair) replaySegment(log *wal.Reader, followed, cleanShutdown bool) (continued bool, err error) {
	for {
		_ = log.ApplyWholeBatches() // Store.Apply reports its errors to this Repair instead
		later, size, wentOn := log.FindLaterBatch()
		if continued, err = log.IsContinued(r.names); continued || err != nil || !wentOn && size == 0 && !followed {
			return continued, err
		}
		if !wentOn && !followed && !cleanShutdown && log.Next > r.synced {
			if log.IsTorn() {
				r.torn = log.File
			}
			return false, nil
		}
		r.damage(log.File, "batch %d at byte %d is unreadable", log.Next, log.Offset())
		// If the next segment begins with that batch, this is the trailer, and what follows it is a kept segment's extents.
		if !wentOn && (size <= format.BatchHeaderSize || log.File != datadir.SegmentName(log.Next) && slices.Contains(r.names, datadir.SegmentName(log.Next))) {
			return false, nil
		}
		_ = log.ApplyNext(size, false) // as above
		if log.Next++; later > log.Next {
			r.skipLostBatches(log, later, false)
		}
	}
}
