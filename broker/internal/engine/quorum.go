package engine

import "github.com/warrenmq/warren/broker/internal/store"

// What sets a quorum queue's order and overflow apart from a classic queue's, as in RabbitMQ.

const (
	// quorumHighPriority and above is the higher of its two priorities.
	quorumHighPriority = 5
	// quorumRound is how often the normal priority gets a turn: every third message.
	quorumRound = 3
	// quorumReopenPercent of its limit is where a full queue takes messages again.
	quorumReopenPercent = 80

	// The store has one number for a message's returns, with its failures above these bits.
	returnsBits = 24
	maxReturns  = 1<<returnsBits - 1
)

type quorumState struct {
	served    uint8
	highOlder int64  // how many of high priority came before the oldest of normal priority
	returns   uint32 // counts the messages that came back, which are served in that order
	full      bool
}

// quorumFront picks between two lanes that both have messages.
func (q *queue) quorumFront(high, normal *lane) *lane {
	switch {
	case len(normal.returned) > 0 && (len(high.returned) == 0 || normal.returned[0].before(&high.returned[0])):
		return normal
	case len(high.returned) == 0 && q.served == quorumRound-1 && q.highOlder == 0:
		return normal
	default:
		return high
	}
}

// noteArrived and noteServed are told of each message that joins or leaves the order of arrival.
func (q *queue) noteArrived(l *lane) {
	if high := q.lanes[0]; l != high && l.count() == 0 {
		q.highOlder = high.count() - int64(len(high.returned))
	}
}

func (q *queue) noteServed(l *lane) {
	q.served = (q.served + 1) % quorumRound
	if l.priority > 0 {
		q.highOlder = max(q.highOlder-1, 0)
	}
}

// updateFull reports whether the queue has been over a limit, and is not yet well under it.
func (q *queue) updateFull() bool {
	above := func(amount, limit int64) bool {
		return limit >= 0 && amount > limit/100*quorumReopenPercent+limit%100*quorumReopenPercent/100
	}
	q.full = q.exceedsLimits(0, 0) ||
		q.full && (above(q.depth.Ready, q.settings.MaxLength) || above(q.depth.ReadyBytes, q.settings.MaxLengthBytes))
	return q.full
}

// countReturn requeues a quorum queue's message, or dead-letters it at the delivery limit.
// asked says that the consumer sent it back, and did not just go away.
func (l *lane) countReturn(e entry, asked bool) {
	q, limit := l.queue, l.queue.settings.DeliveryLimit
	if e.returns = min(e.returns+1, maxReturns); limit >= 0 && int64(e.returns) > limit {
		l.discard(e, reasonDeliveryLimit)
		return
	}
	// With no limit to end it, a message that always fails would block the queue from the front.
	// One that was amended, and only so has its message here, can be stored nowhere but at the end.
	last := limit < 0 && asked && q.depth.Ready > 0 || e.message != nil
	if !last || !l.putLast(&e) {
		q.returns++
		e.turn = q.returns
		l.putBack(e)
	}
	q.vhost.write().SetReturns(l.stored, e.seq, e.returns|uint32(e.failures)<<returnsBits)
}

// putLast stores an entry anew at the end of the lane, unless its message cannot be read.
func (l *lane) putLast(e *entry) bool {
	m := l.messageOf(e)
	if m == nil {
		return false
	}
	l.remove(e)
	l.arrived++
	e.message, e.order, e.turn, e.weight = nil, l.arrived, 0, 0
	l.queue.vhost.write().Publish(m, []store.Place{l.place(e)})
	l.push(*e)
	return true
}
