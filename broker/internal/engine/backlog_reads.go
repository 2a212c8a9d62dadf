package engine

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/engine/cpushare"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
)

// A queue that needs messages from the disk plans the read and stops. A goroutine then does the reading
// with no lock held, and has the queue go on. So a cold backlog delays no other queue, vhost or login.

// maxReads is how many reads of one lane are under way at a time. It bounds their memory too.
const maxReads = 4

// readLane has a vhost's reads of one kind.
type readLane struct {
	underWay int
	waiting  deque.Deque[backlogRead]
}

// backlogRead is a read that a queue waits for.
type backlogRead struct {
	queue *liveQueue
	fetch *store.Fetch
	// underWay is the queue's flag for it.
	underWay *bool
	// room is what it holds of the budget, for a large message.
	room int
	// stores says that its messages are to be stored again, so that it takes its turn among the bulk work.
	stores bool
	// turn is zero unless it is a page of a backlog.
	turn cpushare.Turn
}

func (q *liveQueue) startRead(underWay *bool, read backlogRead) {
	read.queue, read.underWay, *underWay = q, underWay, true
	read.stores = read.stores || q.hasDyingFront()
	read.lane().waiting.Push(read)
	q.vhost.beginReads(read.lane())
}

func (r *backlogRead) lane() *readLane {
	if r.stores {
		return &r.queue.vhost.readsToStore
	}
	return &r.queue.vhost.reads
}

func (v *vhost) beginReads(lane *readLane) {
	for ; lane.underWay < maxReads && lane.waiting.Len() > 0; lane.underWay++ {
		read := lane.waiting.Pop()
		restsFor := read.queue.lastReadTook
		v.engine.workers.Go(func() { read.run(restsFor) })
	}
}

func (r *backlogRead) run(restsFor time.Duration) {
	q, v := r.queue, r.queue.vhost
	defer v.engine.processors.GiveWay()
	defer r.turn.End()
	if r.room > 0 {
		defer v.engine.config.Budget.Release(r.room)
	}
	r.turn.Rest(restsFor)
	began := time.Now()
	err := q.catchPanic(func() error { r.fetch.Run(); return nil })
	took := time.Since(began)

	v.lock(nil)
	defer v.unlock()
	if r.stores && v.closed == nil {
		_ = v.yieldBefore(true, func() {})
	}
	*r.underWay, q.lastReadTook = false, took
	r.lane().underWay--
	switch v.beginReads(r.lane()); {
	case v.closed != nil || q.deleted:
	case err != nil:
		_ = q.ReadFailed(err)
	default:
		q.recoverFrom(r.resume)
	}
}

func (r *backlogRead) resume(q *liveQueue) {
	if q.Use(r.fetch); r.underWay == &q.readsDelayed {
		q.releaseDue(false)
	} else {
		q.readAhead() // which then runs beside the deliveries
	}
	q.dispatch()
}

// readBacklog has the next page of a sub-queue moved to its head.
func (q *liveQueue) readBacklog(front *queue.SubQueue) {
	if v := q.vhost; !q.readsReady {
		turn := v.engine.processors.BeginRead(v.Now)
		q.startRead(&q.readsReady, backlogRead{fetch: front.PlanPageIn(turn.Rests), turn: turn})
	}
}

// readAhead keeps consumers from waiting for each page.
func (q *liveQueue) readAhead() {
	if front := q.Front(); len(q.consumers) > 0 && front != nil && front.RunsLow() && q.vhost.closed == nil && q.vhost.ReadErr == nil {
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
	q.startRead(&q.readsReady, backlogRead{fetch: front.PlanLoad(), room: room})
	return true
}

// readsToDiscard is readsToDeliver for a message that dies.
func (q *liveQueue) readsToDiscard(front *queue.SubQueue, reason queue.DeathReason) bool {
	if !q.isDeadLettered(reason) || front.IsAtHand() {
		return false
	} else if !q.readsReady {
		q.startRead(&q.readsReady, backlogRead{fetch: front.PlanDiscards(reason == queue.MaxLength)})
	}
	return true
}

// mayDeferDrops reports whether a queue that is over its limit may stay so during a read. A publisher drops as many as it
// has added, or it could outrun the reads. Any other client finds the queue within its limit, unless one is under way.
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
