package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// liveQueue is guarded by its vhost's lock. It has no goroutine: whoever changes it advances it.
type liveQueue struct {
	catalog.Queue
	vhost      *vhost
	node       *queueNode
	stored     *store.Queue // nil while a queue that does not survive a restart has spilled nothing
	owner      *Connection  // of an exclusive queue
	edited     []string     // the arguments that were changed in place, which a redeclare need not match
	governance governance
	settings   arguments.Queue
	quorum     bool
	forReplies bool
	deleted    bool
	stirred    bool
	postponed  bool
	// paused counts the mass requeues under way. Until they are over it delivers nothing, which keeps its order.
	paused int
	parked parkedFrom
	// abandonedBy is the last consumer's user, if the queue is to be auto-deleted once it owes no dead letter.
	abandonedBy string
	// hasCapped says that a consumer waits, as its session holds too many deliveries.
	hasCapped bool
	// wasImporter says that an import has led here.
	wasImporter bool
	// importsDropped counts the imported messages that it had no room for, and that could not be parked.
	importsDropped int64

	lanes []*lane // one for each priority in use, highest first
	epoch uint32  // tells its messages' ids from those of any other queue or start; zero until one is asked for
	// pendingDeadLetters have left their lanes, and no other queue has taken them yet. They count as unacknowledged.
	pendingDeadLetters deque.Deque[deadLetter]
	deadLettersDue     int64 // when they are next tried, after a round in which some failed
	// awaited, unless nil, has the vhosts whose locks the pending dead letters wait for. The queue is then postponed.
	awaited []*vhost
	depth   stats.Depth
	// envelopeBytes is about what its messages have beside their bodies, beyond plainEnvelope each.
	envelopeBytes int64
	meter         stats.Meter

	consumerSet
	quorumState

	lastUsed int64
	timer    *time.Timer
	wakeAt   int64 // when the timer fires; zero if it is not set
}

func (v *vhost) addQueue(spec catalog.Queue) *liveQueue {
	q := &liveQueue{Queue: spec, vhost: v}
	q.node = v.router.AddQueue(spec.Name, q)
	if spec.Name == ParkedQueue {
		v.parking.queue = q
	}
	return q
}

// configure works out the queue's settings from its arguments and its policies.
func (q *liveQueue) configure() {
	kind, _ := q.Arguments.Get(arguments.QueueType).Text()
	queueType := cmp.Or(string(kind), arguments.Classic)
	q.governance = q.governanceAs(queueType)
	expires := q.settings.Expires
	q.settings = arguments.EffectiveQueue(q.Arguments.Map(), q.governance.definition(), queueType)
	q.quorum = queueType == arguments.Quorum
	if q.settings.Expires != expires {
		q.use()
	}
	q.stir()
}

func (q *liveQueue) survivesRestart() bool { return q.Durable && !q.Exclusive }

func (q *liveQueue) save() {
	if !q.survivesRestart() {
		return
	}
	definition := catalog.Encode(catalog.QueueRecord{
		Vhost: q.vhost.name, Queue: q.Queue, Edited: q.edited, Parked: q.parked.ParkedCount, ImportsDropped: q.importsDropped,
	})
	if q.stored == nil {
		q.stored = q.vhost.define().CreateQueue(definition)
	} else {
		q.vhost.define().DefineQueue(q.stored, definition)
	}
}

// suspend is the last thing done to a queue before the engine closes.
func (q *liveQueue) suspend() {
	q.stopTimer()
	for _, l := range q.lanes {
		if q.survivesRestart() && l.stored != nil && l.deliveredBelow > 0 {
			q.vhost.write().MarkDelivered(l.stored, l.deliveredBelow)
		}
	}
}

func (q *liveQueue) describe() string { return q.vhost.describe(aQueue, q.Name) }

func (q *liveQueue) emit(key, by string) {
	q.vhost.engine.events.emit(key, by, func() fields {
		return fields{"vhost": q.vhost.name, "name": q.Name, "type": q.settings.Type, "durable": q.Durable,
			"auto_delete": q.AutoDelete, "exclusive": q.Exclusive, "arguments": q.Arguments.Map()}
	})
}

// laneFor gives the lane of a message with that priority.
func (q *liveQueue) laneFor(priority uint8) *lane {
	if q.quorum {
		return q.lane(min(priority/quorumHighPriority, 1))
	}
	return q.lane(min(priority, q.settings.MaxPriority))
}

func (q *liveQueue) lane(priority uint8) *lane {
	i := 0
	for i < len(q.lanes) && q.lanes[i].priority > priority {
		i++
	}
	if i == len(q.lanes) || q.lanes[i].priority != priority {
		q.lanes = slices.Insert(q.lanes, i, &lane{queue: q, priority: priority})
	}
	return q.lanes[i]
}

// front gives the lane whose first message is the queue's, or nil if none is ready.
func (q *liveQueue) front() *lane {
	if q.quorum && len(q.lanes) == 2 && q.lanes[0].count() > 0 && q.lanes[1].count() > 0 {
		return q.quorumFront(q.lanes[0], q.lanes[1])
	}
	for _, l := range q.lanes {
		if l.count() > 0 {
			return l
		}
	}
	return nil
}

func (q *liveQueue) changeReady(messages, bytes int64) {
	q.depth.Ready += messages
	q.depth.ReadyBytes += bytes
	q.vhost.depth.Ready += messages
	q.vhost.depth.ReadyBytes += bytes
	q.countChange(stats.ReadyChange, messages)
}

func (q *liveQueue) changeUnacked(messages, bytes int64) {
	q.depth.Unacked += messages
	q.depth.UnackedBytes += bytes
	q.vhost.depth.Unacked += messages
	q.vhost.depth.UnackedBytes += bytes
	q.countChange(stats.UnackedChange, messages)
}

func (q *liveQueue) countChange(c stats.Counter, messages int64) {
	v := q.vhost
	q.meter.Count(v.now, c, int(messages))
	v.meter.Count(v.now, c, int(messages))
}

// exceedsLimits reports whether the queue would be over a length limit with so much more in it.
func (q *liveQueue) exceedsLimits(messages, bytes int64) bool {
	s := &q.settings
	if s.DeadLetterAtLeastOnce {
		messages += int64(q.pendingDeadLetters.Len())
	}
	return s.MaxLength >= 0 && q.depth.Ready+messages > s.MaxLength ||
		s.MaxLengthBytes >= 0 && q.depth.ReadyBytes+bytes > s.MaxLengthBytes
}

// overflows reports whether the queue has to drop its head.
func (q *liveQueue) overflows() bool {
	return q.exceedsLimits(0, 0) && q.settings.Overflow == arguments.DropHead
}

// refuses reports whether the queue's overflow mode turns away a body of that size.
func (q *liveQueue) refuses(size int) bool {
	if q.quorum {
		return q.updateFull() && q.settings.Overflow != arguments.DropHead
	}
	return q.exceedsLimits(1, int64(size)) && q.settings.Overflow != arguments.DropHead
}
