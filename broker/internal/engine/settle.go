package engine

import (
	"math"

	"github.com/warrenmq/warren/broker/internal/message"
)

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
	// Fail is Requeue, and a quorum queue counts it as a failed delivery.
	Fail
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
			s.settle(i, a.Fate, nil)
		}
	}
	s.unacked.sweep()
	return nil
}

// Amendment gives a changed copy of a message, with the same body. It runs under the vhost's lock.
type Amendment func(*message.Message) *message.Message

// RangeSettlement answers whichever deliveries from First to Last are still unanswered.
type RangeSettlement struct {
	First, Last uint64
	Fate        Fate
	// Amend, if set, changes the messages that go back to a quorum queue or are dead-lettered by one.
	Amend Amendment
}

// SettleRanges applies answers in order. It is for sessions without transactions.
func (s *Session) SettleRanges(answers []RangeSettlement) error {
	return s.connection.act(func(*vhost) error {
		for _, a := range answers {
			for i, end := s.unacked.from(a.First), s.unacked.from(a.Last+1); i < end; i++ {
				if s.unacked.At(i).open() {
					s.settle(i, a.Fate, a.Amend)
				}
			}
			s.unacked.sweep()
		}
		return nil
	})
}

// settle ends the i-th unacknowledged delivery. Dead-lettering may add deliveries to the list meanwhile.
func (s *Session) settle(i int, fate Fate, amend Amendment) {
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
	if q.quorum && fate != Accept {
		l.noteAnswer(&u.entry, fate != Requeue || s.closed && !s.connection.isEvicted(), amend)
	}
	switch fate {
	case Accept:
		s.count(&q.meter, Acknowledged, 1)
		l.remove(&u.entry)
	case Requeue, Fail:
		s.requeue(l, u.entry)
	case Reject:
		l.discard(u.entry, reasonRejected)
	}
}

// noteAnswer keeps what a quorum queue remembers of a delivery that was not accepted.
func (l *lane) noteAnswer(e *entry, failed bool, amend Amendment) {
	if failed && e.failures < math.MaxUint8 {
		e.failures++
	}
	if amend == nil {
		return
	}
	if m := l.messageOf(e); m != nil {
		e.message = amend(m)
	}
}

func (s *Session) requeue(l *lane, e entry) {
	e.redelivered = true
	if l.queue.quorum && !s.connection.isEvicted() {
		l.countReturn(e, !s.closed)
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
			s.settle(i, Requeue, nil)
		}
	}
	s.unacked.sweep()
}
