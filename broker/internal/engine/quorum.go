package engine

// What sets a quorum queue's order and overflow apart from a classic queue's, as in RabbitMQ.

const (
	// quorumHighPriority and above is the higher of its two priorities.
	quorumHighPriority = 5
	// quorumRound is how often the normal priority gets a turn: every third message.
	quorumRound = 3
	// quorumReopenPercent of its limit is where a full queue takes messages again.
	quorumReopenPercent = 80
)

type quorumState struct {
	served    uint8
	highOlder int64  // how many of high priority came before the oldest of normal priority
	returns   uint32 // counts the messages that came back, which are served in that order
	full      bool
}

// quorumFront picks between two lanes that both have messages.
func (q *liveQueue) quorumFront(high, normal *lane) *lane {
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
func (q *liveQueue) noteArrived(l *lane) {
	if high := q.lanes[0]; l != high && l.count() == 0 {
		q.highOlder = high.count() - int64(len(high.returned))
	}
}

func (q *liveQueue) noteServed(l *lane) {
	q.served = (q.served + 1) % quorumRound
	if l.priority > 0 {
		q.highOlder = max(q.highOlder-1, 0)
	}
}

// updateFull reports whether the queue has been over a limit, and is not yet well under it.
func (q *liveQueue) updateFull() bool {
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
	amended := e.message != nil
	if last := limit < 0 && asked && q.depth.Ready > 0 && !q.vhost.defersCopies(); (last || amended) && l.putLast(&e) {
		return
	}
	q.returns++
	e.turn = q.returns
	l.putBack(e)
	q.vhost.write().SetDeliveryState(l.stored, e.seq, e.history())
}

// putLast stores an entry anew at the end of the lane. It reports false if the entry is still the caller's.
func (l *lane) putLast(e *entry) bool {
	v := l.queue.vhost
	if !v.engine.store.HasRoomToMove() {
		return false
	}
	m := l.messageOf(e)
	if m == nil {
		return e.lost
	}
	v.write().Remove(l.stored, e.seq, e.seq+1, e.tally())
	l.detach(e)
	l.arrived++
	e.order, e.turn = l.arrived, 0
	v.places = append(v.places[:0], l.place(e))
	v.store(m, v.places)
	l.push(*e)
	return true
}
