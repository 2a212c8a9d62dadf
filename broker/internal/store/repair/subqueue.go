package repair

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// Whatever the damage, its mark on a sub-queue is the same: live seqs that no readable message stands
// for. SkipTo lets the replay go past them, and dropUnreadable then finds and removes them all.

// maxSkippedSeqs bounds the memory that one gap in a sub-queue's part of the log can take.
const maxSkippedSeqs = 1 << 22

// SubQueue points to the state of one of the store's sub-queues.
type SubQueue struct {
	*format.SubQueue
	InLog      *wal.MessageIndex
	Definition []byte // of its queue
}

// SkipTo readies a sub-queue for the message seq although the records of earlier ones are lost, by
// giving each of those an empty ref. checkpointed says that the manifest has counted the message.
func (r *Repair) SkipTo(q SubQueue, seq uint64, checkpointed bool) {
	refs := q.InLog.Refs()
	gapInSeqs, gapInLog := !checkpointed && seq > q.Live.Next, len(refs) > 0 && seq > q.InLog.End()
	// A start refuses a gap, so it is damage even if no record is known to be lost.
	if (gapInSeqs || gapInLog) && len(r.problems) == 0 {
		r.LostRecord(fmt.Errorf("message %d of queue %d is out of order", seq, q.QueueID))
	}
	if gapInLog && seq-q.InLog.End() <= maxSkippedSeqs {
		for empty := (wal.MessageRef{At: refs[len(refs)-1].At}); q.InLog.End() < seq; {
			q.InLog.Add(q.InLog.End(), empty)
		}
	}
	if gapInSeqs && (len(refs) == 0 || seq == q.InLog.End()) {
		q.Live.Next = seq
	}
}

// dropUnreadable reads all of a sub-queue's messages, removes the seqs that have none, and corrects its totals.
func (r *Repair) dropUnreadable(q SubQueue) error {
	r.trimOverlap(q)
	missing, totals, err := r.findMissing(q)
	if err != nil {
		return err
	}
	for _, gap := range missing {
		// A read stops at such a message, so it is damage even if every file is whole.
		if lost := max(gap.From, q.StaleBelow); lost < gap.To && len(r.problems) == 0 {
			r.damage(datadir.Manifest, "no file holds message %d of queue %d", lost, q.QueueID)
		}
	}
	r.reportLost(q, missing, totals)
	for _, gap := range missing {
		q.Live.Remove(gap)
		q.DeliveryStates.Remove(gap)
	}
	q.InLog.DropBelow(q.Live.First)
	q.Totals = totals
	return nil
}

// trimOverlap leaves each seq in one place, since a read looks in the log only past the last extent.
func (r *Repair) trimOverlap(q SubQueue) {
	first := q.InLog.First()
	if len(q.InLog.Refs()) == 0 || len(q.Extents) == 0 || q.Extents[len(q.Extents)-1].Seqs.To <= first {
		return
	}
	r.damage(datadir.Manifest, "it has message %d of queue %d in a backlog file, though the log holds it", first, q.QueueID)
	q.Extents = slices.DeleteFunc(q.Extents, func(x format.Extent) bool { return x.Seqs.From >= first })
	for i := range q.Extents {
		q.Extents[i].Seqs.To = min(q.Extents[i].Seqs.To, first)
	}
}

// findMissing gives the live seqs that have no readable message, and the totals of those that have.
func (r *Repair) findMissing(q SubQueue) (missing []seqset.Range, found format.Totals, err error) {
	sc := &backlog.Scanner{Source: r.source}
	defer sc.Close()
	next := q.Live.First
	missUpTo := func(to uint64) {
		for from := q.Live.Seek(next); from < to; {
			gap := seqset.Between(from, min(q.Live.RunEnd(from), to))
			missing, from = append(missing, gap), q.Live.Seek(gap.To)
		}
	}
	count := func(e *format.QueueEntry) bool {
		if err = sc.Load(e); err != nil || e.Lost {
			return err == nil
		}
		missUpTo(e.Seq)
		if next = e.Seq + 1; !q.IsStale(e) {
			found.Add(format.TotalsOf(int(e.BodySize), e.Transient), +1)
		}
		return true
	}
	for _, x := range q.Extents {
		if scanErr := sc.ScanExtent(x, &q.Live, 0, count); scanErr != nil || err != nil {
			return nil, found, cmp.Or(scanErr, err)
		}
	}
	refs := q.InLog.Select(nil, &q.Live, seqset.Between(0, q.Live.Next), math.MaxInt)
	sc.ScanLog(slices.DeleteFunc(refs, func(ref wal.NumberedRef) bool { return ref.Size == 0 }), count)
	missUpTo(q.Live.Next)
	return missing, found, err
}
