package engine

import "time"

// A message that goes straight from one socket to another costs half of one that waits in a queue.
// So a publisher that has outrun a fast consumer's socket pauses until that has caught up, and both
// go faster. These bounds keep any other consumer from costing it more than a twentieth of its time.
const (
	// backPressureStep is how soon a connection must make room, again and again, to be waited for.
	backPressureStep       = 2 * time.Millisecond
	maxBackPressure        = 20 * time.Millisecond
	backPressureRestFactor = 20
)

// noteSlowConsumer is told of a message that must wait in memory.
func (q *liveQueue) noteSlowConsumer() {
	if c, v := q.congestedBy, q.vhost; c != nil && c.congested && v.Now >= *c.backPressureResumesAt(v.owner) {
		v.slowConsumer = c
	}
}

// backPressureResumesAt points to when that vhost's publishers may wait for the connection again. For other vhosts
// all of an importer's connections count as one, so that many slow ones cost no more.
func (c *Connection) backPressureResumesAt(publishers *vhost) *int64 {
	if publishers == c.vhost {
		return &c.noBackPressureUntil
	}
	return &c.vhost.noBackPressureUntil
}

// applyBackPressure gives up the lock until the outrun connection has caught up, or has shown that it is slow.
func (v *vhost) applyBackPressure() {
	behind, start := v.slowConsumer, time.Now()
	for v.slowConsumer = nil; behind.congested; {
		if behind.resumed == nil {
			behind.resumed = make(chan struct{})
		}
		roomMade, timely := behind.resumed, false
		_ = v.unlockWhile(func(sectionResult) {
			select {
			case <-roomMade:
				timely = true
			case <-time.After(backPressureStep):
			}
		}, behind.vhost)
		if spent := time.Since(start); !timely || spent > maxBackPressure {
			*behind.backPressureResumesAt(v) = v.Now + (backPressureRestFactor * min(spent, maxBackPressure)).Milliseconds()
			break
		}
	}
}
