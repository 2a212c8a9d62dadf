package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
)

// transaction is what a session has done since its last commit. Messages are routed when they are
// published, and reach their queues at the commit.
type transaction struct {
	publishes []heldPublish
	bytes     int
	answers   []Settlement
	// answeredUpTo is the tag of the last multiple answer, before which the next need not look.
	answeredUpTo uint64
}

type heldPublish struct {
	message   *message.Message
	traits    traits
	mandatory bool
	targets   []*queue
}

var errNoTransaction = refuse(Precondition, "channel is not transactional")

// UseTransactions makes the session's publishes and answers wait for Commit.
func (s *Session) UseTransactions() error {
	return s.connection.act(func(*vhost) error {
		if s.confirming {
			return refuse(Precondition, "cannot switch from confirm to tx mode")
		}
		if s.transaction == nil {
			s.transaction = &transaction{}
		}
		return nil
	})
}

func (t *transaction) hold(p *Publication, traits traits, targets []*queue, limit int) error {
	if t.bytes > limit {
		return refuse(Precondition, "the transaction holds more than the limit of %d bytes; commit more often", limit)
	}
	t.bytes += p.Message.Size() + messageOverhead + entryOverhead*(1+len(targets))
	t.publishes = append(t.publishes, heldPublish{p.Message.Clone(), traits, p.Mandatory, slices.Clone(targets)})
	return nil
}

// Commit applies the transaction, all of it or after a crash none, and returns once it is stored.
// It gives the mandatory messages that reached no queue.
func (s *Session) Commit() (returned []*message.Message, err error) {
	var refused bool
	err = s.connection.change(func(v *vhost) error {
		t := s.transaction
		if t == nil {
			return errNoTransaction
		}
		for _, p := range t.publishes {
			refused = refused || slices.ContainsFunc(p.targets, func(q *queue) bool { return q.deleted })
			switch v.enqueue(p.message, p.traits, p.targets) {
			case Refused:
				refused = true
			case Unroutable:
				if p.mandatory {
					returned = append(returned, p.message)
				}
			default:
			}
		}
		for _, a := range t.answers {
			s.settle(s.unacked.find(a.Tag), a.Fate, nil)
		}
		s.unacked.sweep()
		*t = transaction{}
		return nil
	})
	if err == nil && refused {
		err = refuse(Precondition, "partial tx completion: a queue was full or has been deleted")
	}
	return returned, err
}

// Rollback drops the transaction's publishes. What it answered is unacknowledged again.
func (s *Session) Rollback() error {
	return s.connection.act(func(*vhost) error {
		t := s.transaction
		if t == nil {
			return errNoTransaction
		}
		for _, a := range t.answers {
			s.unacked.At(s.unacked.find(a.Tag)).answered = false
		}
		*t = transaction{}
		return nil
	})
}
