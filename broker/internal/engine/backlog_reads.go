package engine

import (
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
)

// A queue that needs messages from the disk plans the read and stops. One of its vhost's readers then does the reading
// with no lock held, and has the queue go on. So a cold backlog delays no other queue, vhost or login.

// maxReaders is how many reads of one vhost are under way at a time. It bounds their memory too.
const maxReaders = 4

// backlogRead is a read that a queue waits for.
type backlogRead struct {
	queue *liveQueue
	fetch *store.Fetch
	// underWay is the queue's flag for it.
	underWay *bool
	// room is what it holds of the budget, for a large message.
	room int
}

func (q *liveQueue) startRead(underWay *bool, fetch *store.Fetch, room int) {
	v := q.vhost
	*underWay = true
	if v.backlogReads.Push(backlogRead{q, fetch, underWay, room}); v.readers-v.busyReaders < v.backlogReads.Len() && v.readers < maxReaders {
		v.readers++
		v.engine.workers.Go(v.runReader)
	}
}

// runReader ends when no queue waits for a read.
func (v *vhost) runReader() {
	v.lock(nil)
	defer v.unlock()
	for v.backlogReads.Len() > 0 {
		read := v.backlogReads.Pop()
		q := read.queue
		var err error
		if v.closed == nil && !q.deleted {
			v.busyReaders++
			_ = v.yieldBefore(q.hasDyingFront(), func() { err = q.catchPanic(func() error { read.fetch.Run(); return nil }) })
			v.busyReaders--
		}
		switch *read.underWay = false; {
		case v.closed != nil || q.deleted:
		case err != nil:
			_ = q.ReadFailed(err)
		default:
			q.recoverFrom(func(q *liveQueue) {
				if q.Use(read.fetch); read.underWay == &q.readsDelayed {
					q.releaseDue(false)
				}
				q.dispatch()
			})
		}
		if read.room > 0 {
			v.engine.config.Budget.Release(read.room)
		}
	}
	v.readers--
}

// readBacklog has the next page of a sub-queue moved to its head.
func (q *liveQueue) readBacklog(front *queue.SubQueue) {
	if !q.readsReady {
		q.startRead(&q.readsReady, front.PlanPageIn(), 0)
	}
}

// readAhead keeps consumers from waiting for each page.
func (q *liveQueue) readAhead() {
	if front := q.Front(); front != nil && front.RunsLow() && q.vhost.closed == nil && q.vhost.ReadErr == nil {
		q.readBacklog(front)
	}
}

// readsToDeliver reports whether the first message has yet to be read, and sees to that. A large one needs room in the budget first.
func (q *liveQueue) readsToDeliver(front *queue.SubQueue) bool {
	if front.IsAtHand() {
		return false
	} else if q.readsReady {
		return true
	}
	room := 0
	if size := front.Peek().Size; q.vhost.budgetFor(size) != nil {
		if room = int(size); !q.vhost.engine.config.Budget.Reserve(q, room, nil, q.dispatchNow) {
			return false // and deliverFront finds no room either
		}
	}
	q.startRead(&q.readsReady, front.PlanLoad(), room)
	return true
}

// readsToDiscard is readsToDeliver for a message that dies.
func (q *liveQueue) readsToDiscard(front *queue.SubQueue, reason queue.DeathReason) bool {
	if !q.isDeadLettered(reason) || front.IsAtHand() {
		return false
	} else if !q.readsReady {
		q.startRead(&q.readsReady, front.PlanDiscards(reason == queue.MaxLength), 0)
	}
	return true
}

// mayDeferDrops reports whether a queue that is over its limit may stay so during a read. A publisher drops as many as it
// has added, or it could outrun the readers. Any other client finds the queue within its limit, unless they are at it.
func (q *liveQueue) mayDeferDrops() bool {
	return q.vhost.arrivals <= 0 && (q.vhost.caller == nil || q.readsReady)
}

// mayDeferExpiry is mayDeferDrops for expired messages, which no client can get meanwhile.
func (q *liveQueue) mayDeferExpiry() bool {
	return q.vhost.arrivals <= 0 || !q.isDeadLettered(queue.Expired)
}

// fetchFor gives up the lock while a client's own operation reads. It gives why that cannot go on, or nil.
func (q *liveQueue) fetchFor(fetch *store.Fetch) error {
	err := q.vhost.unlockWhile(func(sectionResult) { fetch.Run() })
	if err == nil && !q.deleted {
		q.Use(fetch)
	}
	return err
}
