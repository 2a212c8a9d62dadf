package engine

import (
	"sort"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// Disposition is what a client decides about a delivery.
type Disposition uint8

// The dispositions.
const (
	// Accept removes it.
	Accept Disposition = iota
	// Requeue returns it to its place in the queue.
	Requeue
	// Reject dead-letters it.
	Reject
	// Fail is Requeue, and a queue that counts deliveries counts this one as failed.
	Fail
	// FailIfRetried is for a basic.reject that requeues. It is Fail in a queue with a retry type, as in
	// RabbitMQ 4.3, and Requeue in any other, as before that.
	FailIfRetried
)

// Settlement settles the delivery with this tag. With Multiple it settles all up to that tag, or all if the tag is zero.
type Settlement struct {
	Tag         uint64
	Multiple    bool
	Disposition Disposition
}

// Settle applies settlements in order, and stops at one with an unknown tag.
func (s *Session) Settle(settlements ...Settlement) error {
	return s.connection.run(func(*vhost) error { return s.settleEach(settlements, s.transaction) })
}

// settleEach leaves the settlements to a transaction, unless that is nil.
func (s *Session) settleEach(settlements []Settlement, t *Transaction) (err error) {
	for i := 0; i < len(settlements) && err == nil; i++ {
		err = s.applySettlement(settlements[i], t)
	}
	return err
}

func (s *Session) applySettlement(a Settlement, t *Transaction) error {
	if s.connection.vhost.QuotaUsed() {
		if err := s.connection.vhost.yield(); err != nil {
			return err
		}
	}
	last := s.unacked.Len() - 1
	if a.Multiple {
		s.noteLateSettlement(0)
	}
	if a.Tag != 0 || !a.Multiple {
		if last = s.unacked.find(a.Tag); last < 0 || !s.unacked.At(last).open() {
			if a.Tag == 0 || !s.noteLateSettlement(a.Tag) {
				return refuse(Precondition, "unknown delivery tag %d", a.Tag)
			} else if last = -1; a.Multiple {
				last = s.unacked.from(a.Tag) - 1
			}
		}
	}
	switch {
	case last < 0:
	case t != nil:
		t.addSettlement(s, a, last)
	case a.Multiple:
		s.settleAll(RangeSettlement{Last: s.unacked.At(last).tag, Disposition: a.Disposition}, (*unacked).open)
	default:
		s.settle(last, a.Disposition, nil)
		s.unacked.compact()
	}
	return nil
}

// Modification gives a changed copy of a message, with the same body. It runs under the vhost's lock.
type Modification func(*message.Message) *message.Message

// RangeSettlement settles whichever deliveries from First to Last are still unsettled.
type RangeSettlement struct {
	First, Last uint64
	Disposition Disposition
	// Modify, if set, changes the messages that a queue which counts deliveries requeues or dead-letters.
	Modify Modification
}

// SettleRanges applies settlements in order. It is for sessions without transactions.
func (s *Session) SettleRanges(settlements []RangeSettlement) error {
	return s.connection.run(func(*vhost) error {
		for _, a := range settlements {
			s.noteLateSettlement(a.First)
			s.settleAll(a, (*unacked).open)
		}
		return nil
	})
}

// settleAll settles the chosen deliveries of a range, in as many critical sections as that takes.
func (s *Session) settleAll(a RangeSettlement, chosen func(*unacked) bool) {
	v, last := s.connection.vhost, min(a.Last, s.lastTag)
	var paused pausedQueues
	defer paused.resume()
	for i := s.unacked.from(a.First); i < s.unacked.Len() && s.unacked.At(i).tag <= last; {
		u := s.unacked.At(i)
		if !v.QuotaUsed() {
			if chosen(u) {
				s.settle(i, a.Disposition, a.Modify)
			}
			i++
			continue
		}
		if a.Disposition != Accept && a.Disposition != Reject {
			paused.add(v.dirty)
		}
		next := u.tag
		s.unacked.compact()
		_ = v.yield() // in a closed vhost, settling only empties the list
		i = s.unacked.from(next)
	}
	s.unacked.compact()
}

// pausedQueues are the queues that have got a part of a mass requeue, and wait for the rest.
type pausedQueues map[*liveQueue]struct{}

func (p *pausedQueues) add(queues []*liveQueue) {
	if *p == nil {
		*p = pausedQueues{}
	}
	for _, q := range queues {
		if _, known := (*p)[q]; !known {
			(*p)[q] = struct{}{}
			q.paused++
		}
	}
}

func (p *pausedQueues) resume() {
	for q := range *p {
		q.paused--
		q.markDirty()
	}
}

// settle ends the i-th unacknowledged delivery. Dead-lettering may add deliveries to the list meanwhile.
func (s *Session) settle(i int, disposition Disposition, modify Modification) {
	u := *s.unacked.At(i)
	q := u.queue
	gone := q.deleted || q.vhost.closed != nil
	var r rejection
	if disposition != Accept && !gone && q.Stream == nil {
		// This comes first, so that a panic in modify leaves the delivery as it was.
		r = s.recordRejection(q, &u.entry, disposition, modify)
	}
	s.unacked.clear(s.unacked.At(i))
	if u.consumer != nil {
		u.consumer.noteSettled()
	}
	if q.vhost.Work += queue.MessageWork; q.Stream != nil {
		u.consumer.settleInStream(&u.entry, disposition)
		return
	} else if gone {
		q.Uncache(&u.entry)
		return
	}
	q.ChangeUnacked(-1, -int64(u.entry.Size))
	switch {
	case u.entry.Lost:
	case disposition == Accept:
		s.count(&q.Meter, stats.Acknowledged, 1)
		q.Remove(&u.entry)
	case disposition == Reject:
		q.discard(u.entry, queue.Rejected)
	default:
		s.requeue(q, u.entry, r)
	}
}

// Recover requeues every unacknowledged delivery.
func (s *Session) Recover() error {
	return s.connection.run(func(*vhost) error {
		s.requeueAll()
		return nil
	})
}

func (s *Session) requeueAll() {
	s.settleAll(RangeSettlement{Last: s.lastTag, Disposition: Requeue}, func(u *unacked) bool { return u.open() || u.queue != nil && s.closed })
}

// unacked is a delivery that waits to be settled.
type unacked struct {
	tag      uint64
	entry    queue.Entry
	queue    *liveQueue // nil once it is settled
	consumer *Consumer  // nil for a get
	sentAt   int64
	// inTransaction marks a delivery whose settlement waits for a commit.
	inTransaction bool
}

func (u *unacked) open() bool { return u.queue != nil && !u.inTransaction }

// unackedList is in order of tags. Settled deliveries stay as gaps until compact.
type unackedList struct {
	deque.Deque[unacked]
	live int
}

func (l *unackedList) add(u unacked) {
	l.Push(u)
	l.live++
}

// find gives the position of a tag, or -1.
func (l *unackedList) find(tag uint64) int {
	if l.Len() == 0 {
		return -1
	}
	// The position follows from the tag, unless compact or deliveries without acknowledgement have left tags out.
	if i := tag - l.At(0).tag; i < uint64(l.Len()) && l.At(int(i)).tag == tag {
		return int(i)
	}
	i := l.from(tag)
	if i == l.Len() || l.At(i).tag != tag {
		return -1
	}
	return i
}

// from gives the position of the first tag that is no lower.
func (l *unackedList) from(tag uint64) int {
	return sort.Search(l.Len(), func(i int) bool { return l.At(i).tag >= tag })
}

func (l *unackedList) clear(u *unacked) {
	*u = unacked{tag: u.tag}
	l.live--
}

// compact removes the gaps at the front, and all gaps once a forgotten delivery has let them pile up.
func (l *unackedList) compact() {
	for l.Len() > 0 && l.At(0).queue == nil {
		l.Pop()
	}
	if l.Len() > 2*l.live+1024 {
		l.DeleteFunc(func(u *unacked) bool { return u.queue == nil })
	}
}

const (
	// trackedBytes is about what an entry takes while it is unacknowledged or requeued.
	trackedBytes = 128
	// minTracked is how many a session, or a queue's pending dead letters, may always have.
	minTracked = 2048
)

// canTrack reports whether a session or a queue that holds so many entries may hold one more. Each may take three
// quarters of what the others leave, so none can take it all.
func (v *vhost) canTrack(held int) bool {
	if held < minTracked {
		return true
	}
	v.reportTracked()
	free := v.engine.config.TrackedBytes/trackedBytes - v.engine.tracked.Load()
	return int64(held) < 3*free
}

func (v *vhost) reportTracked() {
	if now := v.queues.Depth.Unacked + v.queues.Requeued + v.streamUnacked; now != v.tracked {
		v.engine.tracked.Add(now - v.tracked)
		v.tracked = now
	}
}

// hasTooManyUnacked reports whether the session must settle some deliveries before it gets more.
func (s *Session) hasTooManyUnacked() bool {
	c := s.connection
	if c.vhost.canTrack(s.unacked.live) {
		return false
	}
	if !s.warned {
		s.warned = true
		c.vhost.engine.config.Logger.Warn("a channel gets no more deliveries until it acknowledges some; set a prefetch, or raise --memory-limit",
			"channel", s.name(), "unacknowledged", s.unacked.live)
	}
	return true
}

func (q *liveQueue) retryLimitedSessions() {
	if q.hasLimitedSession {
		q.hasLimitedSession = false
		for _, c := range q.consumers {
			c.session.blocked.unblock()
		}
	}
}
