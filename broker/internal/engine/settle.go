package engine

// Fate is a client's answer to a delivery.
type Fate uint8

// The fates of a delivered message.
const (
	// Accept removes it.
	Accept Fate = iota
	// Requeue returns it to its place in the queue.
	Requeue
	// Reject dead-letters it.
	Reject
)

// Settlement answers the delivery with this tag or, with Multiple, all up to it; then zero means all.
type Settlement struct {
	Tag      uint64
	Multiple bool
	Fate     Fate
}

// Settle applies answers in order, and stops at one with an unknown tag.
func (s *Session) Settle(answers ...Settlement) error {
	v := s.connection.vhost
	v.lock()
	err := v.closed
	for i := 0; i < len(answers) && err == nil; i++ {
		err = s.answer(answers[i])
	}
	s.connection.unlock()
	return err
}

func (s *Session) answer(a Settlement) error {
	first, last := 0, s.unacked.Len()-1
	if a.Tag != 0 || !a.Multiple {
		if last = s.unacked.find(a.Tag); last < 0 || !s.unacked.At(last).open() {
			return refuse(Precondition, "unknown delivery tag %d", a.Tag)
		}
	}
	if t := s.transaction; !a.Multiple {
		first = last
	} else if t != nil && last >= 0 {
		first, t.answeredUpTo = s.unacked.from(t.answeredUpTo), s.unacked.At(last).tag
	}
	for i := first; i <= last; i++ {
		switch u := s.unacked.At(i); {
		case !u.open():
		case s.transaction != nil:
			u.answered = true
			s.transaction.answers = append(s.transaction.answers, Settlement{Tag: u.tag, Fate: a.Fate})
		default:
			s.settle(i, a.Fate)
		}
	}
	s.unacked.sweep()
	return nil
}

// settle ends the i-th unacknowledged delivery. Dead-lettering may add deliveries to the list meanwhile.
func (s *Session) settle(i int, fate Fate) {
	u := *s.unacked.At(i)
	s.unacked.clear(s.unacked.At(i))
	if u.consumer != nil {
		u.consumer.settled()
	}
	l, q := u.lane, u.lane.queue
	if q.deleted || q.vhost.closed != nil {
		return
	}
	q.changeUnacked(-1, -int64(u.entry.size))
	switch fate {
	case Accept:
		s.count(&q.meter, Acknowledged, 1)
		l.remove(&u.entry)
	case Requeue:
		l.requeue(u.entry, !s.closed)
	case Reject:
		l.discard(u.entry, reasonRejected)
	}
}

func (l *lane) requeue(e entry, asked bool) {
	e.redelivered = true
	if q := l.queue; q.quorum && !q.vhost.engine.stopping.Load() {
		l.countReturn(e, asked)
	} else {
		l.putBack(e)
	}
}

// Recover requeues every unacknowledged delivery.
func (s *Session) Recover() error {
	return s.connection.act(func(*vhost) error {
		s.requeueAll()
		return nil
	})
}

func (s *Session) requeueAll() {
	for i := range s.unacked.Len() {
		if u := s.unacked.At(i); u.open() || u.lane != nil && s.closed {
			s.settle(i, Requeue)
		}
	}
	s.unacked.sweep()
}
