package engine

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// parkedWarningInterval is the least time, in milliseconds, between two log lines about one queue's parked messages.
const parkedWarningInterval = 60_000

// ParkedReason is why a message was parked.
type ParkedReason string

// The values of the header x-parked-reason.
const (
	ParkedDeliveryLimit ParkedReason = "delivery-limit"
	ParkedNoExchange    ParkedReason = "no-exchange"
	ParkedNoRoute       ParkedReason = "no-route"
	ParkedTargetFull    ParkedReason = "target-full"
	ParkedCycle         ParkedReason = "cycle"
)

// ParkedReasons has them all.
var ParkedReasons = [...]ParkedReason{ParkedDeliveryLimit, ParkedNoExchange, ParkedNoRoute, ParkedTargetFull, ParkedCycle}

// parkedState is what a queue knows of its messages that are parked.
type parkedState struct {
	catalog.ParkedCount
	unsaved  bool
	warnedAt int64
	warnedOf Outcome
}

// parking is a vhost's parked queue, and the queues that its messages came from.
type parking struct {
	queue   *liveQueue // nil if there is none
	origins map[uint32]*liveQueue
	unsaved []*liveQueue
	// changed says that a message was parked or has left in this critical section.
	changed bool
}

// park puts a message that has died in this queue in the parked queue. Only limits that a user has set on the parked
// queue itself can still drop the message, and then park reports false.
func (q *liveQueue) park(m *message.Message, reason queue.DeathReason, cause ParkedReason) bool {
	v := q.vhost
	if v.parking.queue == nil {
		spec, _, _ := catalog.Queue{Name: arguments.ParkedQueue, Durable: true}.Complete(arguments.Classic) // it is valid
		v.createQueue(internalUser, spec)
	}
	parked := v.parking.queue
	if q == parked && (reason == queue.Expired || reason == queue.MaxLength) {
		return false
	}
	dead, properties, _ := recordDeath(m, q.Name, reason.String(), time.UnixMilli(v.Now))
	properties.SetHeaders(properties.Headers.With(arguments.ParkedReasonHeader, message.Text(string(cause))))
	dead.Properties = properties.Encode()
	t := queue.Attributes{TTL: queue.NoTTL, Priority: properties.Priority, HasPriority: properties.Has(message.Priority), Persistent: true, Redone: true, Tag: v.parking.tagOf(q)}
	v.Work += deadLetterWork
	outcome, _ := v.enqueue(dead, &t, &targets{own: []*liveQueue{parked}}, overflowState{})
	what := "a message is parked in " + arguments.ParkedQueue
	if outcome == Queued {
		v.engine.parked[slices.Index(ParkedReasons[:], cause)].Add(1)
	} else {
		what = "a message cannot be parked, as " + arguments.ParkedQueue + " is at its limit"
	}
	q.warnOfParking(outcome, what, cause)
	return outcome == Queued
}

// warnOfParking logs each kind of outcome at once, and then only now and again.
func (q *liveQueue) warnOfParking(outcome Outcome, what string, cause ParkedReason) {
	if v := q.vhost; v.Now-q.parked.warnedAt >= parkedWarningInterval || outcome != q.parked.warnedOf {
		q.parked.warnedAt, q.parked.warnedOf = v.Now, outcome
		v.engine.config.Logger.Warn(what, "vhost", v.name, "queue", q.Name, "reason", cause)
	}
}

func (p *parking) messages() int64 {
	if p.queue == nil {
		return 0
	}
	return p.queue.Depth.Messages()
}

// tagOf gives the tag that marks a queue's parked messages. It is random, so that a deleted queue's tag is not soon used again.
func (p *parking) tagOf(q *liveQueue) uint32 {
	for q.parked.Tag == 0 {
		if tag := 1 + rand.Uint32N(queue.MaxTag); p.origins[tag] == nil { //nolint:gosec // it tells queues apart, and guards nothing
			p.restore(q, catalog.ParkedCount{Tag: tag})
		}
	}
	return q.parked.Tag
}

func (p *parking) restore(q *liveQueue, record catalog.ParkedCount) {
	if record.Tag == 0 {
		return
	}
	if p.origins == nil {
		p.origins = map[uint32]*liveQueue{}
	}
	p.origins[record.Tag], q.parked.ParkedCount, p.changed = q, record, true
}

// count notes that messages have entered or left the parked queue.
func (p *parking) count(origin uint32, messages int64) {
	p.changed = true
	if q := p.origins[origin]; q != nil {
		p.setCount(q, max(q.parked.Messages+messages, 0))
	}
}

func (p *parking) setCount(q *liveQueue, messages int64) {
	if q.parked.Messages != messages {
		q.parked.Messages = messages
		p.saveLater(q)
	}
}

// saveLater stores the queue's counts once, when the critical section ends.
func (p *parking) saveLater(q *liveQueue) {
	if !q.parked.unsaved {
		q.parked.unsaved, p.unsaved = true, append(p.unsaved, q)
	}
}

// forget is called for each queue that is deleted.
func (p *parking) forget(q *liveQueue) {
	if delete(p.origins, q.parked.Tag); q == p.queue {
		p.queue, p.changed = nil, true
	}
}

// save stores the counts in the same batch as the changes that they count.
func (p *parking) save() {
	if !p.changed && p.unsaved == nil {
		return
	}
	if p.changed = false; p.queue == nil || p.queue.Empty() {
		for _, q := range p.origins {
			p.setCount(q, 0)
			q.parked.Tag = 0
		}
		p.origins = nil
	}
	for _, q := range p.unsaved {
		if q.parked.unsaved = false; !q.deleted {
			q.save()
		}
	}
	p.unsaved = nil
}
