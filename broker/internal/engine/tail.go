package engine

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/routing"
)

const (
	// The limits on tails, in one vhost and in all.
	maxVhostTails, maxTails = 8, 64
	// From one Take to the next a tail keeps this much, and then only counts. That bounds what it costs a publisher.
	maxTailMessages, maxTailBytes = 500, 512 << 10
	// maxSightedQueues is how many of a message's queues are named.
	maxSightedQueues = 100
)

// Sighting is a message that has passed an exchange, and what became of it.
type Sighting struct {
	// Message has only the start of its body, which was BodyBytes long.
	Message   message.Message
	BodyBytes int
	At        int64
	// Queues names the first of the QueueCount queues that it was routed to. Imported counts those that only imports lead to.
	Queues               []string
	QueueCount, Imported int
	Outcome              Outcome
	// User has published it, or else it is a dead letter of the queue DeadLetterOf. Only who may list others' connections is told of other users.
	User, DeadLetterOf string
	// Uncommitted says that a transaction holds it.
	Uncommitted bool
}

// Tail watches the messages that pass an exchange. It is no queue: it changes no route, and nothing waits for it.
type Tail struct {
	connection *Connection
	exchange   *exchange
	pattern    *routing.TopicPattern
	bodyBytes  int

	// Guarded by the vhost's lock.
	seen  []Sighting
	bytes int
	lost  int64
}

// Tail starts to watch the messages whose routing keys match a topic pattern, and keeps so much of each body. The
// connection must be one for a request, and do nothing else until the tail is closed.
func (c *Connection) Tail(exchangeName, pattern string, bodyBytes int) (t *Tail, err error) {
	if err := catalog.CheckName("pattern", pattern); err != nil {
		return nil, invalid(err)
	}
	err = c.run(func(v *vhost) error {
		x, err := v.exchange(exchangeName)
		switch err := cmp.Or(c.checkAccess(auth.Read, kindExchange, exchangeName), err); {
		case err != nil:
			return err
		case strings.HasPrefix(exchangeName, systemPrefix):
			return refuse(Precondition, "the broker's own %s cannot be tailed: bind a queue to it", v.describe(kindExchange, exchangeName))
		case len(v.tails) >= maxVhostTails:
			return refuse(Precondition, "vhost '%s' has reached the limit of %d tails", v.name, maxVhostTails)
		case v.engine.tails.Add(1) > maxTails:
			v.engine.tails.Add(-1)
			return refuse(Precondition, "the broker has reached the limit of %d tails", maxTails)
		}
		t = &Tail{connection: c, exchange: x, pattern: routing.NewTopicPattern(pattern), bodyBytes: bodyBytes}
		v.tails = append(v.tails, t)
		return nil
	})
	return t, err
}

// Close must be called exactly once.
func (t *Tail) Close() {
	v := t.connection.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tails = slices.DeleteFunc(v.tails, func(other *Tail) bool { return other == t })
	v.engine.tails.Add(-1)
}

// Take gives what has passed since the last call and the user may see, and how many more messages there was no room for.
// An error ends the tail.
func (t *Tail) Take() (seen []Sighting, lost int64, err error) {
	c, x := t.connection, t.exchange
	var topics *auth.TopicPermission
	err = c.run(func(v *vhost) error {
		seen, lost, t.seen, t.bytes, t.lost = t.seen, t.lost, nil, 0, 0
		switch {
		case x.deleted:
			return refuse(NotFound, "%s has been deleted", v.describe(kindExchange, x.Name))
		case x.isTopic:
			topics = v.acl.Topic(c.username, x.Name)
		case x.Name == "": // nobody can bind to it, so reading it is no right to its messages
			seen = slices.DeleteFunc(seen, func(s Sighting) bool { return !v.acl.Allows(c.username, auth.Read, string(s.Message.RoutingKey)) })
		}
		return cmp.Or(c.endReason(), c.checkAccess(auth.Read, kindExchange, x.Name))
	})
	if err != nil {
		return nil, 0, err
	}
	if topics != nil { // matched with no lock held, as the answers are not cached
		seen = slices.DeleteFunc(seen, func(s Sighting) bool { return !c.topics.Allows(topics, auth.Read, s.Message.RoutingKey) })
	}
	seesOthers := c.account.user.Load().SeesEveryVhost()
	for i := range seen {
		if !seesOthers && seen[i].User != c.username {
			seen[i].User = ""
		}
	}
	return seen, lost, nil
}

// tailsOnRoute gives the tails that have room for the message that has just been routed from that exchange.
func (v *vhost) tailsOnRoute(from *exchangeNode, m *message.Message, to *targets) (found []*Tail) {
	for _, t := range v.tails {
		switch node := t.exchange.node; {
		case node != from && (node.Name == "" || !slices.Contains(v.router.Visited(), node)):
		case node.Name == "" && slices.ContainsFunc(to.own, (*liveQueue).isPrivate):
		case !t.pattern.Matches(m.RoutingKey):
		case t.isFull():
			t.lost++
		default:
			found = append(found, t)
		}
	}
	return found
}

// isPrivate reports whether no permission lets another connection read the queue.
func (q *liveQueue) isPrivate() bool { return q.Exclusive || q.isReplyQueue }

func (t *Tail) isFull() bool { return len(t.seen) >= maxTailMessages || t.bytes >= maxTailBytes }

// sight notes a message's queues. A publish does so before it enqueues, which may give up the lock and with it the targets.
func (v *vhost) sight(routed ...*targets) *Sighting {
	s := &Sighting{At: v.Now}
	for _, to := range routed {
		s.QueueCount, s.Imported = s.QueueCount+len(to.own), s.Imported+len(to.imported)
		for _, q := range to.own[:min(len(to.own), maxSightedQueues-len(s.Queues))] {
			s.Queues = append(s.Queues, q.Name)
		}
	}
	return s
}

// showTo gives each tail its copy of the message.
func (s *Sighting) showTo(tails []*Tail, m *message.Message, outcome Outcome) {
	s.BodyBytes, s.Outcome = len(m.Body), outcome
	for _, t := range tails {
		s.Message = message.Message{Exchange: m.Exchange, RoutingKey: bytes.Clone(m.RoutingKey), Properties: bytes.Clone(m.Properties),
			Body: bytes.Clone(m.Body[:min(len(m.Body), t.bodyBytes)])}
		t.seen, t.bytes = append(t.seen, *s), t.bytes+s.Message.Size()
	}
}
