package queue

import (
	"math"

	"github.com/warrenmq/warren/broker/internal/store"
)

// A Fetch saves a critical section from reading the store. One section plans it, it runs with no lock held, and a later
// section is given it with Use. That one then finds its message at hand, unless the queue has changed meanwhile.

// Use gives the critical section a Fetch that has run. If that is the start of a backlog, it moves to the head.
func (q *Messages) Use(f *store.Fetch) {
	b := q.group.Batch
	if b.Fetched = f; f.Memory() != nil {
		b.released = append(b.released, f.Memory())
	}
	for _, s := range q.subQueues {
		if s.backlog.Messages > 0 && f.Answers(s.pageRequest()) {
			s.PageIn()
		}
	}
}

func (s *SubQueue) pageRequest() store.Request {
	return store.Request{SubQueue: s.stored, From: s.backlogFrom, MaxBytes: int(min(max(s.allowance()/4, minPageBytes), maxPageBytes))}
}

// PlanPageIn is for a sub-queue that has a backlog. A short page is quick to read and to deliver.
func (s *SubQueue) PlanPageIn(short bool) *store.Fetch {
	request := s.pageRequest()
	if short {
		request.MaxBytes = min(request.MaxBytes, maxPageBytes/2)
	}
	return request.PlanLent()
}

// RunsLow reports whether the head will soon need the next page of the backlog, and the cache has ample room for that.
func (s *SubQueue) RunsLow() bool {
	return s.backlog.Messages > 0 && s.inMemory() < 2*s.pageLength && s.allowance() >= 16*maxPageBytes
}

// IsAtHand reports whether Load can give the message of the entry that Peek gives without reading the store.
func (s *SubQueue) IsAtHand() bool {
	e := s.Peek()
	return e.message != nil || s.IsFetched() || s.queue.group.Batch.findInPage(s.stored, e.Seq) != nil
}

// IsFetched reports whether the critical section has been given a Fetch for the entry that Peek gives.
func (s *SubQueue) IsFetched() bool {
	return s.queue.group.Batch.Fetched.Answers(store.Request{SubQueue: s.stored, From: s.Peek().Seq, ReadsLarge: true})
}

// PlanLoad is for the entry that Peek gives, if that is not at hand, and for the small ones after it.
func (s *SubQueue) PlanLoad() *store.Fetch {
	return store.Request{SubQueue: s.stored, From: s.Peek().Seq, MaxBytes: readAheadBytes, ReadsLarge: true}.Plan(math.MaxUint64)
}

// PlanDiscards is PlanLoad for as many entries as are to be dead-lettered in one quota. all says that they need not be due.
func (s *SubQueue) PlanDiscards(all bool) *store.Fetch {
	b, first := s.queue.group.Batch, s.Peek()
	if len(s.requeued) > 0 {
		return s.PlanLoad()
	}
	last, bytes := first, int(first.Size)
	for i := 1; i < s.head.Len() && bytes < b.quota; i++ {
		e := s.head.At(i)
		if e.Seq <= last.Seq || !all && !b.HasPassed(e.DueAt()) {
			break
		}
		last, bytes = e, bytes+int(e.Size)+MessageWork
	}
	return store.Request{SubQueue: s.stored, From: first.Seq, MaxBytes: b.quota, ReadsLarge: true}.Plan(last.Seq + 1)
}

// PlanPrepare gives the read that FirstDelayed would now make ahead of any message's time, or nil. splits says that its messages then move.
func (q *Messages) PlanPrepare() (fetch *store.Fetch, splits bool) {
	b := q.group.Batch
	if q.NextDue() <= b.Now {
		return nil, false
	}
	if request := q.prepareRequest(q.delayed.nextToPrepare); !b.Fetched.Answers(request) {
		return request.Plan(math.MaxUint64), request.ReadsLarge
	}
	return nil, false
}

// PlanStep gives the first read of a scan of all of a queue, or nil if its next messages are in memory.
func (s *Scanner) PlanStep() *store.Fetch {
	for _, sub := range s.queue.subQueues {
		order := uint64(1)
		if s.at.epoch != 0 && sub.priority > s.at.priority {
			continue
		} else if s.at.epoch != 0 && sub.priority == s.at.priority {
			order = s.at.order + 1
		}
		if s.chosen == nil && sub.backlog.Messages > 0 && order <= sub.lastOrder {
			return planScan(sub.stored, sub.backlogSeq(order))
		}
	}
	return nil
}

// PlanStep is that of Scanner.
func (s *StreamScanner) PlanStep() *store.Fetch {
	if s.chosen != nil || s.next >= s.end || s.err != nil {
		return nil
	}
	return planScan(s.stream.sub.stored, s.next)
}

func planScan(sub *store.SubQueue, from uint64) *store.Fetch {
	return store.Request{SubQueue: sub, From: from, MaxBytes: MaxScanBytes, ReadsLarge: true}.Plan(math.MaxUint64)
}
