package queue

// On a full disk a delayed message cannot be stored again when it is due. Its bucket lends it instead: the entry has it
// in memory, and the bucket keeps the stored copy until the entry ends. After a restart it is simply due again.

// loans has the stored copies of a queue's lent entries.
type loans map[lentEntry]loan

type lentEntry struct {
	priority uint8
	order    uint64
}

type loan struct {
	bucket *bucket
	seq    uint64
}

// MayLend reports whether no message is ready, and the queue has less of the cache than is free.
func (q *Messages) MayLend() bool {
	free := q.group.Cache.Free.Load()
	for _, s := range q.subQueues {
		free -= s.cachedBytes
	}
	return q.Depth.Ready == 0 && free > 0
}

// Lend makes the message that FirstDelayed has found ready, and stores nothing. It needs MayLend.
func (q *Messages) Lend(d *Scanned, a *Arrival) {
	b := d.bucket
	if q.loans == nil {
		q.loans = loans{}
	}
	if b.lent == nil {
		b.lent = map[uint64]bool{}
	}
	b.lent[d.Entry.Seq] = true
	newlyMarked := q.markBucket(b)
	e := q.Release(d, a)
	q.loans[lentEntry{e.priority, e.order}] = loan{b, d.Entry.Seq}
	if newlyMarked {
		q.HoldUntilCommitted(&e)
	}
	q.Cache(&e, a.Message)
	q.subQueue(e.priority).push(e)
}

// endLoan removes the stored copy of an entry, if it is lent.
func (q *Messages) endLoan(e *Entry) {
	key := lentEntry{e.priority, e.order}
	l, isLent := q.loans[key]
	if !isLent {
		return
	}
	if delete(q.loans, key); len(q.loans) == 0 {
		q.loans = nil
	}
	b := l.bucket
	q.tx().Remove(b.messages, l.seq, l.seq+1, e.totals())
	if delete(b.lent, l.seq); len(b.lent) == 0 && b.spent {
		q.tx().DeleteQueue(b.stored)
	}
}
