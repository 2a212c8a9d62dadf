package engine

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// delayFormat is the first storage format that has delayed messages, and ids for deduplication.
const delayFormat = 2

func (e *Engine) checkQueueFormat(settings arguments.Queue) error {
	if arguments.LookupQueueType(settings.Type).IsLog {
		return e.needFormat(streamFormat, "a stream")
	} else if settings.Retry.Type == "" && settings.Deduplication == (arguments.Deduplication{}) {
		return nil
	}
	return e.needFormat(delayFormat, "a queue with retries or deduplication")
}

func (e *Engine) checkPolicyFormat(p catalog.Policy) error {
	definition := p.Definition.Map()
	fits := func(queueType string) bool { return arguments.PolicyFitsQueue(p.ApplyTo, definition, queueType) }
	if fits(arguments.Stream) && !fits(arguments.Classic) && !fits(arguments.Quorum) {
		return e.needFormat(streamFormat, "a policy for streams")
	}
	return e.checkQueueFormat(arguments.EffectiveQueue(nil, definition, ""))
}

func (e *Engine) checkExchangeFormat(spec catalog.Exchange) error {
	if !isGate(spec.Type) && spec.Type != arguments.ModulusHash && spec.Type != arguments.LocalRandom {
		return nil
	}
	return e.needFormat(delayFormat, "an exchange of type "+spec.Type)
}

func (v *vhost) canStoreDelayed() bool {
	return v.engine.store.Format() >= delayFormat && v.engine.store.HasRoomToMove()
}

// after gives the time at which a wait that starts now is surely over. now has been rounded down.
func after(now, wait int64) int64 { return now + wait + 1 }

// headerMilliseconds gives zero for a header that is absent or void. See arguments.Milliseconds.
func headerMilliseconds(headers message.Table, name string, now int64) (int64, error) {
	value := headers.Get(name)
	n, ok := value.Int()
	if text, isText := value.Text(); isText {
		parsed, err := strconv.ParseInt(string(text), 10, 64)
		n, ok = parsed, err == nil
	}
	if ok && n >= 0 && n <= now+arguments.MaxMilliseconds {
		return n, nil // the usual cases, without an allocation
	} else if value == nil || value.Kind() == message.KindVoid {
		return 0, nil
	}
	n, err := arguments.Milliseconds(name, value.Any(), now)
	if err != nil {
		return 0, refuse(Precondition, "invalid message: %v", err)
	}
	return n, nil
}

// dueAfter gives when the delay that a header names is over, or zero if it names none.
func dueAfter(headers message.Table, name string, now int64) (int64, error) {
	delay, err := headerMilliseconds(headers, name, 0)
	if delay == 0 {
		return 0, err
	}
	return after(now, delay), nil
}

// dueTime gives the time until which a message's headers hold it back in any queue. If they name two, that is the later.
func dueTime(headers message.Table, now int64) (int64, error) {
	at, err := headerMilliseconds(headers, arguments.DeliveryTimeHeader, now)
	delayed, delayErr := dueAfter(headers, arguments.DeliveryDelayHeader, now)
	return max(at, delayed), cmp.Or(err, delayErr)
}

// wakeForDelayed has the worker come when the delayed messages next need it.
func (q *liveQueue) wakeForDelayed() {
	if at := q.DelayedWorkAt(); q.vhost.HasPassed(at) {
		q.schedule()
	} else if at != 0 {
		q.wakeBy(at)
	}
}

// releaseDue makes the delayed messages ready whose time has come. The worker does this, and serves the queues in turn.
// forGet says that a get does it instead, which has found no other message.
func (q *liveQueue) releaseDue(forGet bool) {
	v := q.vhost
	var twins []queue.Twin
	for q.lacksRoomToRelease = false; v.HasPassed(q.DelayedWorkAt()) && !v.QuotaUsed(); {
		hasRoom := v.engine.store.HasRoomToMove()
		if !hasRoom && v.HasPassed(q.NextDue()) && !q.mayLend(forGet) {
			q.lacksRoomToRelease = true
			q.retryLater()
			return
		}
		if fetch, splits := q.PlanPrepare(); fetch != nil {
			if q.wakeBy(q.NextDue()); !q.readsDelayed {
				q.startRead(&q.readsDelayed, backlogRead{fetch: fetch, stores: splits})
			}
			return
		}
		first, step := q.FirstDelayed(v.Now)
		if step == queue.PreparedShared {
			break
		} else if step == queue.Unreadable {
			q.retryLater()
			return
		} else if step == queue.Found && hasRoom {
			twins = q.Twins(first, twins[:0])
			v.releaseTwins(twins)
		} else if step == queue.Found {
			q.Lend(&first, new(releasedArrival(&first)))
			q.markDirty()
			q.dispatchOne()
		}
	}
	q.wakeForDelayed()
}

// mayLend needs a client that waits, since a lent message takes memory. Without lending, a disk full of delayed messages could never drain.
func (q *liveQueue) mayLend(forGet bool) bool {
	return q.Stream == nil && q.MayLend() && (forGet || q.readyRoundRobin() != nil)
}

func releasedArrival(d *queue.Scanned) queue.Arrival {
	m := d.Original()
	properties := m.Decoded()
	return queue.Arrival{Attributes: confirmedAttributesOf(&properties), Message: m}
}

// releaseTwins makes a delayed message ready in each of the queues that have it, and stores it once for all of them.
func (v *vhost) releaseTwins(twins []queue.Twin) {
	a := releasedArrival(&twins[0].Scanned)
	v.BeginMessage()
	for i := range twins {
		q := twins[i].Owner.(*liveQueue)
		e := q.Release(&twins[i].Scanned, &a)
		// If a crash put it back in its bucket, it would be sent again without the flag.
		if q.offer(&e, &a, true); i > 0 {
			q.wakeForDelayed()
		}
	}
	v.EndMessage(a.Message)
	v.Work += len(twins) * queue.MessageWork
}

// dispatchDelayed is the part of dispatch for a queue with delayed messages.
func (q *liveQueue) dispatchDelayed() {
	q.ReviewBucketMarks()
	if q.dropDelayedOverLimit(); q.lacksRoomToRelease && q.mayLend(false) {
		q.schedule()
	}
}

// dropDelayedOverLimit drops or dead-letters the messages that are due first, while those alone are over a length limit.
func (q *liveQueue) dropDelayedOverLimit() {
	v := q.vhost
	for q.Depth.Ready == 0 && q.Depth.Delayed > 0 && q.Overflows() && !q.deleted && v.closed == nil && q.hasQuota() {
		first, step := q.FirstDelayed(queue.Whenever)
		if step == queue.Unreadable || step == queue.Found && !q.dropDelayed(&first) {
			q.retryLater()
			return
		}
	}
}

func (q *liveQueue) dropDelayed(d *queue.Scanned) (dropped bool) {
	v := q.vhost
	if d.Entry.Death = queue.MaxLength; q.isDeadLettered(queue.MaxLength) {
		if !v.engine.store.HasRoomToMove() || q.sendOrPark(&d.Entry, v.visible(d.Original()), false) != sent {
			return false
		}
	}
	q.RemoveDelayed(d)
	v.Work += queue.MessageWork
	return true
}

// ReleaseDelayed takes one step in making up to limit of the selected delayed messages ready now, and returns once it is stored.
func (c *Connection) ReleaseDelayed(queueName string, selection Selection, limit int64) (result Transferred, err error) {
	selection.Delayed = true
	err = c.update(func(v *vhost) error {
		q, err := c.queue(auth.Read, queueName)
		switch {
		case err != nil:
		case !v.engine.store.HasRoomToMove():
			err = errNoRoomToRelease
		case selection.isAll():
			err = q.releaseFirst(selection.Cursor, limit, &result)
		default:
			err = q.releaseSelected(&selection, limit, &result)
		}
		if err == nil {
			result.Ready = q.Depth.Ready
			q.wakeForDelayed()
		}
		return err
	})
	c.vhost.engine.store.ThrottleBulkWork(c.LastWrite())
	return result, err
}

var errNoRoomToRelease = refuse(Unavailable, "the broker is low on disk, and releases no messages until that is over")

// releaseFirst releases in the order of the due times. Its cursor counts how many are left of those that
// the queue had at first, so that it ends even if the consumers send each one back.
func (q *liveQueue) releaseFirst(cursor string, limit int64, result *Transferred) error {
	left, err := strconv.ParseInt(cmp.Or(cursor, strconv.FormatInt(q.Depth.Delayed, 10)), 10, 64)
	if err != nil {
		return refuse(Precondition, "%.40q is not a cursor of this request", cursor)
	}
	for ; min(left, limit) > result.Sent && q.Depth.Delayed > 0 && !q.vhost.QuotaUsed(); result.Scanned = result.Sent {
		if first, step := q.FirstDelayed(queue.Whenever); step == queue.Unreadable {
			return q.vhost.ReadErr
		} else if step == queue.Found {
			q.vhost.releaseTwins([]queue.Twin{{Owner: q, Scanned: first}})
			result.Sent++
		}
	}
	if left > result.Sent && q.Depth.Delayed > 0 {
		result.Next = strconv.FormatInt(left-result.Sent, 10)
	}
	return nil
}

// releaseSelected also counts in its cursor, as releaseFirst does.
func (q *liveQueue) releaseSelected(selection *Selection, limit int64, result *Transferred) error {
	left, err := selection.takeCount(q.Depth.Delayed)
	if err != nil {
		return err
	}
	var chosen []queue.Twin
	result.Progress, err = q.scan(selection, nil, func(s queue.Scanned) bool {
		chosen = append(chosen, queue.Twin{Owner: q, Scanned: s})
		return int64(len(chosen)) < min(left, limit)
	})
	if left -= int64(len(chosen)); left <= 0 {
		result.Next = ""
	}
	result.Next = withCount(left, result.Next)
	slices.SortStableFunc(chosen, func(a, b queue.Twin) int { return cmp.Compare(a.DueAt, b.DueAt) })
	for i := 0; i < len(chosen) && err == nil; i++ {
		q.vhost.releaseTwins(chosen[i : i+1])
		result.Sent++
	}
	return err
}
