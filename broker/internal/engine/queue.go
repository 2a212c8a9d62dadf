package engine

import (
	"math/rand/v2"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// liveQueue is a queue at run time: its declaration, its messages and its consumers. The vhost's lock guards it. It has
// no goroutine: whoever changes it marks it dirty, and it dispatches before that critical section ends.
type liveQueue struct {
	catalog.Queue
	queue.Messages
	vhost        *vhost
	node         *queueNode
	owner        *Connection // of an exclusive queue
	edited       []string    // the arguments that were changed in place, which a redeclare need not match
	policies     effectivePolicy
	isReplyQueue bool
	deleted      bool
	dirty        bool
	scheduled    bool
	// readsReady and readsDelayed say that a read of such messages is under way. See backlog_reads.go.
	readsReady, readsDelayed bool
	lastReadTook             time.Duration
	// paused counts the mass requeues under way. Until they are over it delivers nothing, which keeps its order.
	paused  int
	parked  parkedState
	history stats.History
	// autoDeleteBy is the last consumer's user, if the queue is to be auto-deleted once its dead letters are sent.
	autoDeleteBy string
	// hasLimitedSession says that a consumer is blocked because its session has too many unacknowledged deliveries.
	hasLimitedSession bool
	// lacksRoomToRelease says that delayed messages are due, and wait for a consumer because the disk is full.
	lacksRoomToRelease bool
	// wasImporter says that an import has led here.
	wasImporter bool
	// alias is a random negative number, by which a journal knows a queue that is not durable. A handover keeps it.
	alias int64
	// importsDropped counts the imported messages that it had no room for, and that could not be parked.
	importsDropped int64

	deadLettersDue int64 // when the pending dead letters are next tried, after a round in which some failed
	// pendingRetriesDue is when the waits are over of all those among them that are only to be retried.
	pendingRetriesDue int64
	// neededLocks, unless nil, has the vhosts whose locks the pending dead letters wait for. The queue is then scheduled.
	neededLocks []*vhost

	// memory is nil unless it deduplicates.
	memory *idMemory
	// awaitedCommit is the last index that it has asked to be told of.
	awaitedCommit CommitIndex
	// heldBack says that it has kept messages from a waiting consumer since it was last within its limits.
	heldBack bool

	consumerSet
	// stream is nil unless it is one.
	stream *streamState

	lastUsed int64
	timer    wakeUp
}

func (v *vhost) addQueue(spec catalog.Queue) *liveQueue {
	q := &liveQueue{Queue: spec, vhost: v, alias: -1 - rand.Int64()} //nolint:gosec // it tells queues apart, and guards nothing
	q.Messages, q.history = queue.New(&v.queues, q), stats.NewHistory(v.Now)
	q.node = v.router.AddQueue(spec.Name, q)
	if spec.Name == arguments.ParkedQueue {
		v.parking.queue, q.OnRemove = q, func(origin uint32, _ bool) { v.parking.count(origin, -1) }
	}
	return q
}

// configure works out the queue's settings from its arguments and its policies.
func (q *liveQueue) configure() {
	queueType := q.TypeName()
	q.policies = q.matchPolicies(queueType)
	before := q.Settings
	q.Configure(arguments.EffectiveQueue(q.Arguments.Map(), q.policies.definition(), queueType))
	if q.Settings.Expires != before.Expires {
		q.markUsed()
	}
	if q.Settings.ConsumerTimeout != before.ConsumerTimeout {
		q.reviewTimeouts()
	}
	q.configureDeduplication()
	q.wakeForDelayed()
	q.markDirty()
}

func (q *liveQueue) survivesRestart() bool { return q.Durable && !q.Exclusive }

func (q *liveQueue) record() catalog.QueueRecord {
	r := catalog.QueueRecord{Vhost: q.vhost.name, Queue: q.Queue, Edited: q.edited, Parked: q.parked.ParkedCount, ImportsDropped: q.importsDropped}
	if q.Stream != nil {
		r.StreamBase = q.Stream.Base()
	}
	return r
}

func (q *liveQueue) bucketRecord(span catalog.Bucket) catalog.QueueRecord {
	return catalog.QueueRecord{Vhost: q.vhost.name, Queue: catalog.Queue{Name: q.Name}, Bucket: &span}
}

func (q *liveQueue) save() {
	if !q.survivesRestart() {
		return
	}
	definition := catalog.Encode(q.record())
	if q.Stored == nil {
		q.Stored = q.vhost.topologyTx().CreateQueue(definition)
		q.openStream(0)
	} else {
		q.vhost.topologyTx().DefineQueue(q.Stored, definition)
	}
}

// DefineBucket implements queue.Owner.
func (q *liveQueue) DefineBucket(span catalog.Bucket) []byte {
	if !q.survivesRestart() {
		return nil
	}
	return catalog.Encode(q.bucketRecord(span))
}

// ReadFailed implements queue.Owner. The queue tries again later: an error that lasts has stopped the store by then.
func (q *liveQueue) ReadFailed(cause error) error {
	err := q.unreadable(cause)
	q.vhost.engine.config.Logger.Error("a queue waits for its storage", "reason", err)
	q.retryLater()
	return err
}

func (q *liveQueue) unreadable(cause error) error {
	return refuse(Unavailable, "%s cannot be read: %v", q.describe(), cause)
}

// MessagesLost implements queue.Owner.
func (q *liveQueue) MessagesLost(count int64, where ...any) {
	e := q.vhost.engine
	e.damaged.Add(uint64(count))
	e.config.Logger.With("vhost", q.vhost.name, "queue", q.Name).Error("a message is damaged on disk, and has left its queue", where...)
}

// messageOf gives the message of an entry that has left its sub-queue, as this vhost may see it. It is nil as for Load.
func (q *liveQueue) messageOf(e *queue.Entry) *message.Message {
	if m := q.Load(e); m != nil {
		return q.vhost.visible(m)
	}
	return nil
}

// take pops the first entry of a sub-queue, with its message. If that cannot be read it is nil, and the entry stays unless it is lost.
func (q *liveQueue) take(front *queue.SubQueue) (queue.Entry, *message.Message) {
	e := front.Pop()
	m := q.messageOf(&e)
	if m == nil && !e.Lost {
		q.Requeue(e)
		q.markDirty()
	}
	return e, m
}

func (q *liveQueue) describe() string { return q.vhost.describe(kindQueue, q.Name) }

func (q *liveQueue) emit(key, by string) {
	q.vhost.engine.events.emit(key, by, func() fields {
		return fields{"vhost": q.vhost.name, "name": q.Name, "type": q.Settings.Type, "durable": q.Durable,
			"auto_delete": q.AutoDelete, "exclusive": q.Exclusive, "arguments": q.Arguments.Map()}
	})
}
