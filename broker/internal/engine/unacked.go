package engine

import (
	"sort"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// unacked is a delivery that waits to be settled.
type unacked struct {
	tag      uint64
	entry    queue.Entry
	queue    *liveQueue // nil once it is settled
	consumer *Consumer  // nil for a get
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
	if now := v.queues.Depth.Unacked + v.queues.Requeued; now != v.tracked {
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
