package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// A delivery that stays unacknowledged past the consumer timeout goes back to its queue. Its channel stays open, and a
// late settlement changes nothing. Its consumer is on probation: it gets no messages until it settles one. If a queue has
// only such consumers for as long again, they get another chance, since one may only have forgotten an acknowledgement.

// A session's deliveries are looked through at most this often, in milliseconds, and less often if they are many.
const minTimeoutInterval, deliveriesPerInterval = 10, 2000

// timeouts is a session's part in that.
type timeouts struct {
	timer wakeUp
	// timedOutUpTo is the highest tag that has timed out.
	timedOutUpTo uint64
	onProbation  map[*Consumer]struct{}
}

// timeoutOf gives how long a delivery may stay unacknowledged, or zero for ever. consumer is nil for a get.
func timeoutOf(q *liveQueue, consumer *Consumer) int64 {
	if q.Stream != nil && consumer.reader.name == "" {
		return 0 // nobody else would be given its messages
	} else if consumer != nil && consumer.timeout != arguments.Unset {
		return consumer.timeout
	}
	return q.Settings.ConsumerTimeout
}

// watchTimeout makes sure that the session looks at its deliveries within so long.
func (s *Session) watchTimeout(wait int64) {
	if now := s.connection.vhost.Now; !s.timer.isSetBy(after(now, wait)) {
		s.timer.set(after(now, wait), now, s.takeBackOverdue)
	}
}

// reviewTimeouts applies a changed timeout to the deliveries that are under way.
func (q *liveQueue) reviewTimeouts() {
	if q.Depth.Unacked > 0 || q.Stream != nil {
		for s := range q.vhost.sessions {
			if s.unacked.live > 0 {
				s.watchTimeout(0)
			}
		}
	}
	if q.probationEnds != 0 {
		q.probationEnds = q.vhost.Now
		q.schedule()
	}
}

func (s *Session) takeBackOverdue() {
	v := s.connection.vhost
	defer func() {
		if cause := recover(); cause != nil {
			v.engine.LogPanic("deliveries that timed out could not be taken back", cause, "channel", s.name())
		}
	}()
	_ = v.run(nil, func(*vhost) error { // a closed vhost has nothing to take back
		s.timer.at = 0
		var next int64
		s.settleAll(RangeSettlement{Last: s.lastTag, Disposition: Requeue}, func(u *unacked) bool {
			if u.queue == nil || s.closed || timeoutOf(u.queue, u.consumer) == 0 {
				return false
			}
			due := after(u.sentAt, timeoutOf(u.queue, u.consumer))
			if u.inTransaction { // a rollback may open it again
				due = max(due, v.Now+retryInterval.Milliseconds())
			}
			if due > v.Now {
				next = min(cmp.Or(next, due), due)
				return false
			}
			s.noteTimedOut(u)
			return true
		})
		if next != 0 && !s.closed {
			s.watchTimeout(max(next-v.Now-1, minTimeoutInterval+int64(s.unacked.live/deliveriesPerInterval)))
		}
		return nil
	})
}

// noteTimedOut comes before the delivery is requeued.
func (s *Session) noteTimedOut(u *unacked) {
	q, c := u.queue, u.consumer
	s.timedOutUpTo = max(s.timedOutUpTo, u.tag)
	s.count(&q.Meter, stats.TimedOut, 1)
	if c == nil || c.cancelled {
		return
	}
	if c.takenBack = true; c.onProbation {
		return
	}
	if s.onProbation == nil {
		s.onProbation = map[*Consumer]struct{}{}
	}
	c.onProbation, s.onProbation[c] = true, struct{}{}
	// A stream's consumers do not stand in for one another, so none may put off the next chance of the others.
	if ends := after(q.vhost.Now, timeoutOf(q, c)); q.Stream == nil || q.probationEnds == 0 || ends < q.probationEnds {
		q.probationEnds = ends
	}
	q.wakeBy(q.probationEnds)
	if q.replaceActiveOnProbation(); c.reader != nil {
		c.makeWay()
	}
	q.warnOfTimeout(c)
}

func (q *liveQueue) warnOfTimeout(c *Consumer) {
	if !c.warnedOfTimeout {
		c.warnedOfTimeout = true
		q.vhost.engine.config.Logger.Warn("a consumer has not acknowledged a message in time, which goes back to its queue",
			"vhost", q.vhost.name, "queue", q.Name, "channel", c.session.name(), "consumer", c.Tag, "timeout_ms", timeoutOf(q, c))
	}
}

// replaceActiveOnProbation hands a single active consumer's role to one that is not on probation, if there is any.
func (q *liveQueue) replaceActiveOnProbation() {
	if former := q.active; former != nil && former.onProbation {
		if next := q.successor(); !next.onProbation {
			if q.active = next; former.unacked > 0 && q.displaced == nil {
				q.displaced = former
			}
			next.markReady()
		}
	}
}

// noteLateSettlement reports whether a tag that is settled may be one that has timed out. If so, the client is alive.
func (s *Session) noteLateSettlement(tag uint64) bool {
	if s.timedOutUpTo == 0 || tag > s.timedOutUpTo {
		return false
	}
	for c := range s.onProbation {
		c.passProbation()
	}
	s.onProbation = nil
	return true
}

func (c *Consumer) passProbation() {
	if c.onProbation = false; !c.cancelled {
		c.markReady()
		c.queue.replaceActiveOnProbation()
	}
}

// endProbation gives a queue's consumers another chance if all of them are on probation. Those of a stream do not stand in for one another.
func (q *liveQueue) endProbation() {
	switch {
	case q.probationEnds == 0:
	case q.probationEnds > q.vhost.Now:
		q.wakeBy(q.probationEnds)
	case !slices.ContainsFunc(q.consumers, isOnProbation):
		q.probationEnds = 0
	case q.Stream != nil, !slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return !c.onProbation }):
		q.probationEnds = 0
		for _, c := range q.consumers {
			c.onProbation = false
			c.markReady()
		}
	}
}

func isOnProbation(c *Consumer) bool { return c.onProbation }
