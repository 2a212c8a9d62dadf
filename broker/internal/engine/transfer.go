package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// Destination is where a Transfer sends messages. Exactly one of Queue, Exchange and Origin is set.
type Destination struct {
	Queue    *string `json:"queue"`
	Exchange *string `json:"exchange"`
	// RoutingKey, with Exchange, replaces each message's own.
	RoutingKey *string `json:"routing_key"`
	// Origin sends each dead letter back to the queue that it last died in, and to no other.
	Origin bool `json:"origin"`
}

// Transfer moves or copies the selected messages of a queue.
type Transfer struct {
	Selection
	To Destination
	// Copy leaves the messages in the queue as well.
	Copy bool
	// Limit is the most messages to send, at least 1.
	Limit int64
}

// Transferred is the outcome of one step of a Transfer.
type Transferred struct {
	Sent int64 `json:"sent"`
	// Unroutable and Refused count the messages that stay where they were, and Reason is why the first did.
	Unroutable int64  `json:"unroutable"`
	Refused    int64  `json:"refused"`
	Reason     string `json:"reason,omitempty"`
	// RefusedIDs has the IDs of the refused ones.
	RefusedIDs []string `json:"-"`
	queue.Progress
}

// Transfer takes one step of a transfer, and returns once it is stored. A step is one critical section, so a crash
// leaves each message in its old place or in its new one.
func (c *Connection) Transfer(queueName string, t Transfer) (result Transferred, err error) {
	// A move to a queue adds nothing to its vhost, and may be how parked messages get to a consumer.
	if alarm := c.Alarm(); alarm != nil && (alarm.Vhost == "" || t.Copy || t.To.Exchange != nil) {
		return result, refuse(Unavailable, "%s, and takes no messages until that is over", alarm.Cause())
	}
	fetch := c.fetchStep(queueName, t.Selection)
	err = c.update(func(v *vhost) error {
		// A step cannot give up the lock between its scan and its last message.
		if err := v.relockUntil(func() bool { return t.To.Exchange == nil || v.tryLockImporters() }); err != nil {
			return err
		}
		q, err := c.queue(auth.Read, queueName)
		if err != nil {
			return err
		}
		if q.Stream != nil && !t.Copy && !t.Delayed {
			return refuse(Precondition, "%s is a stream, which keeps its messages until its retention ends: copy them instead", q.describe())
		}
		route, err := c.routeTo(t.To)
		if err != nil {
			return err
		}
		if t.Copy && t.Delayed && t.IDs == nil {
			if err := q.checkNoneMovedAhead(&t.Selection); err != nil {
				return err
			}
			defer func() { result.Next = withCount(q.Splits(), result.Next) }()
		}
		var chosen []queue.Scanned
		result.Progress, err = q.scan(&t.Selection, fetch, func(s queue.Scanned) bool {
			chosen = append(chosen, s)
			return int64(len(chosen)) < t.Limit
		})
		if err != nil {
			return err
		}
		sent := slices.DeleteFunc(chosen, func(s queue.Scanned) bool { return !result.send(q, s, route) })
		if !t.Copy {
			q.RemoveScanned(sent)
			q.markDirty()
		}
		result.Ready = q.Depth.Ready
		return nil
	})
	c.vhost.engine.store.ThrottleBulkWork(c.LastWrite())
	return result, err
}

// checkNoneMovedAhead refuses to go on with a copy that could meet delayed messages a second time.
func (q *liveQueue) checkNoneMovedAhead(selection *Selection) error {
	splits, err := selection.takeCount(q.Splits())
	if err == nil && splits != q.Splits() && q.HasSplitPast(selection.Cursor) {
		return refuse(Precondition, "the delayed messages of %s have changed places as their time nears, so going on could copy some twice", q.describe())
	}
	return err
}

// withCount puts a number in front of a cursor, unless that is empty.
func withCount(n int64, cursor string) string {
	if cursor == "" {
		return ""
	}
	return strconv.FormatInt(n, 10) + "/" + cursor
}

// takeCount undoes withCount on the cursor. Without a cursor it gives atFirst.
func (s *Selection) takeCount(atFirst int64) (int64, error) {
	if s.Cursor == "" {
		return atFirst, nil
	}
	number, cursor, _ := strings.Cut(s.Cursor, "/")
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || cursor == "" {
		return 0, refuse(Precondition, "%.40q is not a cursor of this request", s.Cursor)
	}
	s.Cursor = cursor
	return n, nil
}

// transferRoute gives the queues for a message, and may rewrite it. NotFound means that it has none.
type transferRoute func(m *message.Message, properties *message.Properties) (targets, error)

// send reports whether the message went to all of its queues. If not, it went to none.
func (t *Transferred) send(from *liveQueue, s queue.Scanned, route transferRoute) bool {
	m, properties := *s.Original(), s.Message.Decoded()
	// As when a client publishes it again, only its routing key routes it, and its earlier deaths close no cycle.
	m.Annotations = m.Annotations.Without(annotationDied, annotationFailures, annotationTrail, headerCC, headerBCC)
	to, err := route(&m, &properties)
	for _, target := range to.own {
		// Even a queue that would make room by dropping its head is full, since that loses a message.
		if target.ExceedsLimits(1, int64(len(m.Body))) || target.Refuses(len(m.Body)) {
			err = refuse(Precondition, "%s is full", target.describe())
		} else if target == from && s.DueAt != 0 {
			err = refuse(Precondition, "the message waits in %s already; release it instead", target.describe())
		}
	}
	if err != nil {
		if t.Reason = cmp.Or(t.Reason, err.Error()); KindOf(err) == NotFound {
			t.Unroutable++
		} else {
			t.Refused, t.RefusedIDs = t.Refused+1, append(t.RefusedIDs, from.ID(&s))
		}
		return false
	}
	attributes := confirmedAttributesOf(&properties)
	attributes.Persistent, attributes.DueAt = attributes.Persistent || !s.Entry.Transient, s.DueAt
	from.vhost.enqueue(&m, &attributes, &to, overflowState{})
	t.Sent++
	return true
}

// routeTo checks that the user may send to a destination.
func (c *Connection) routeTo(to Destination) (transferRoute, error) {
	switch {
	case to.Exchange != nil && to.Queue == nil && !to.Origin:
		return c.routeToExchange(*to.Exchange, to.RoutingKey)
	case to.Exchange != nil || to.RoutingKey != nil || to.Origin == (to.Queue != nil):
		return nil, refuse(Precondition, "the destination must be one of a queue, an exchange with or without a routing key, and the origin")
	}
	if _, err := c.exchangeToPublish(""); err != nil || to.Origin {
		return c.routeToOrigin, err
	}
	q, err := c.vhost.queue(*to.Queue)
	return func(*message.Message, *message.Properties) (targets, error) {
		return targets{own: []*liveQueue{q}}, nil
	}, err
}

func (c *Connection) routeToExchange(name string, key *string) (transferRoute, error) {
	x, err := c.exchangeToPublish(name)
	if err == nil && key != nil {
		err = invalid(catalog.CheckName("routing key", *key))
	}
	return func(m *message.Message, properties *message.Properties) (to targets, err error) {
		if m.Exchange = x.Name; key != nil {
			m.RoutingKey = []byte(*key)
		}
		if err := c.checkTopicAccess(auth.Write, x, m.RoutingKey); err != nil {
			return to, err
		}
		if c.vhost.route(x.node, m, properties, &to); to.count() == 0 {
			return to, refuse(NotFound, "%s routes the key '%s' to no queue", c.vhost.describe(kindExchange, x.Name), m.RoutingKey)
		}
		return to, nil
	}, err
}

func (c *Connection) routeToOrigin(m *message.Message, _ *message.Properties) (targets, error) {
	death := lastDeath(m)
	name := deathField(death, "queue")
	if name == "" {
		return targets{}, refuse(NotFound, "the message is not a dead letter")
	}
	q, err := c.vhost.queue(name)
	if err != nil {
		return targets{}, err
	}
	c.restoreAddress(m, death)
	return targets{own: []*liveQueue{q}}, nil
}

// restoreAddress gives a dead letter its old exchange and key, which consumers may go by. Anyone can
// write the header that they come from, so it does that only if the user may publish them.
func (c *Connection) restoreAddress(m *message.Message, death message.Table) {
	x, err := c.vhost.exchange(deathField(death, "exchange"))
	if err != nil || c.checkAccess(auth.Write, kindExchange, x.Name) != nil {
		return
	}
	for item := range death.Get("routing-keys").Items() {
		if key, ok := item.Text(); ok && len(key) <= message.MaxShortString && c.checkTopicAccess(auth.Write, x, key) == nil {
			m.Exchange, m.RoutingKey = x.Name, key
		}
		return
	}
}
