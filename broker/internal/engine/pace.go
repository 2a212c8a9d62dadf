package engine

import "time"

// A message that goes straight from one socket to another costs half of one that waits in a queue.
// So a publisher that has outrun a fast consumer's socket pauses until that has caught up, and both
// go faster. These bounds keep any other consumer from costing it more than a twentieth of its time.
const (
	// paceStep is how soon a connection must make room, again and again, to be waited for.
	paceStep  = 2 * time.Millisecond
	paceLimit = 20 * time.Millisecond
	paceRest  = 20
)

// noteOutrun is told of a message that must wait in memory.
func (q *liveQueue) noteOutrun() {
	if c, v := q.congestedBy, q.vhost; c != nil && c.congested && v.Now >= *c.unpacedBy(v.host) {
		v.outrun = c
	}
}

// unpacedBy points to when that vhost's publishers may wait for the connection again. For other vhosts
// all of an importer's connections count as one, so that many slow ones cost no more.
func (c *Connection) unpacedBy(publishers *vhost) *int64 {
	if publishers == c.vhost {
		return &c.unpacedUntil
	}
	return &c.vhost.unpacedUntil
}

// pace gives up the lock until the outrun connection has caught up, or has shown that it is slow.
func (v *vhost) pace() {
	behind, start := v.outrun, time.Now()
	for v.outrun = nil; behind.congested; {
		if behind.roomMade == nil {
			behind.roomMade = make(chan struct{})
		}
		roomMade, timely := behind.roomMade, false
		_ = v.unlockWhile(func(holdResult) {
			select {
			case <-roomMade:
				timely = true
			case <-time.After(paceStep):
			}
		}, behind.vhost)
		if spent := time.Since(start); !timely || spent > paceLimit {
			*behind.unpacedBy(v) = v.Now + (paceRest * min(spent, paceLimit)).Milliseconds()
			break
		}
	}
}
