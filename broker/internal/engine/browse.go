package engine

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/internal/arguments"
)

// The limits of a Selection.
const maxSelectedIDs, maxSelectedHeaders = 1000, 64

// Selection picks among the ready messages of a queue. A message must meet every condition that is set.
type Selection struct {
	// Delayed picks among the delayed messages instead.
	Delayed bool
	// IDs, unless nil, are the IDs of messages that Browse has shown.
	IDs []string
	// Contains is looked for in the body, the routing key, and the text of properties and headers.
	Contains string
	// RoutingKey, unless nil, is a topic pattern.
	RoutingKey *string
	// Headers must each be present and equal.
	Headers message.Table
	// From and Until, unless nil, are the places in a stream at which it begins, and before which it ends.
	From, Until *arguments.Offset
	// Cursor is the Next of an earlier queue.Progress, or empty for the front of the queue.
	Cursor string
}

func (s *Selection) validate() error {
	if headers := len(s.Headers.Map()); len(s.IDs) > maxSelectedIDs || headers > maxSelectedHeaders {
		return refuse(Precondition, "%d ids and %d headers are given, and the limits are %d and %d", len(s.IDs), headers, maxSelectedIDs, maxSelectedHeaders)
	}
	if s.RoutingKey != nil {
		return invalid(catalog.CheckName("routing key pattern", *s.RoutingKey))
	}
	return nil
}

func (s *Selection) isAll() bool {
	return s.IDs == nil && s.From == nil && s.Until == nil && s.Contains == "" && s.RoutingKey == nil && len(s.Headers) == 0
}

func (s *Selection) matches(m *message.Message) bool {
	if s.RoutingKey != nil && !routing.MatchTopic(*s.RoutingKey, m.RoutingKey) {
		return false
	}
	for name, wanted := range s.Headers.All() {
		got := m.Decoded().Headers.Get(string(name))
		if got == nil || !bytes.Equal(got.AppendCanonical(nil), wanted.AppendCanonical(nil)) {
			return false
		}
	}
	text := []byte(s.Contains)
	return bytes.Contains(m.Body, text) || bytes.Contains(m.RoutingKey, text) ||
		bytes.Contains(m.Properties, text) && propertiesContain(m.Decoded(), text)
}

// propertiesContain looks only at text, since the encoding has lengths and type letters that could match too.
func propertiesContain(p message.Properties, text []byte) bool {
	for property := message.ContentType; property >= message.ClusterID; property >>= 1 {
		if field := p.Text(property); field != nil && p.Has(property) && bytes.Contains(*field, text) {
			return true
		}
	}
	return valueContains(message.Nested(p.Headers), text)
}

func valueContains(v message.Value, text []byte) bool {
	table, _ := v.Table()
	for name, field := range table.All() {
		if bytes.Contains(name, text) || valueContains(field, text) {
			return true
		}
	}
	for item := range v.Items() {
		if valueContains(item, text) {
			return true
		}
	}
	own, _ := v.Text()
	return bytes.Contains(own, text)
}

// BrowsedMessage is a waiting message, seen without being delivered.
type BrowsedMessage struct {
	// ID names the message for as long as it is in its queue and the broker runs.
	ID          string
	Message     *message.Message
	Redelivered bool
	// Origin is the queue that it was last dead-lettered from, if any.
	Origin string
	// DueAt is when a delayed message becomes ready, in Unix milliseconds.
	DueAt int64
	// ArrivedAt is when a stream got it, in Unix milliseconds.
	ArrivedAt int64
}

// Browse takes one step through a queue, in the order of delivery, and changes nothing. It gives at
// most limit messages, and may give none before the end, since a step's work is bounded.
func (c *Connection) Browse(queueName string, selection Selection, limit int) (found []BrowsedMessage, progress queue.Progress, err error) {
	err = c.run(func(*vhost) error {
		q, err := c.queue(auth.Read, queueName)
		if err != nil {
			return err
		}
		progress, err = q.scan(&selection, func(s queue.Scanned) bool {
			m := s.Message
			if s.Entry.DeliveryCount > 0 {
				m = withDeliveryCount(m, s.Entry.DeliveryCount)
			}
			found = append(found, BrowsedMessage{q.ID(&s), m, s.Entry.Redelivered, deathField(lastDeath(m), "queue"), s.DueAt, s.ArrivedAt})
			return len(found) < limit
		})
		return err
	})
	return found, progress, err
}

// scan shows visit the selected messages of one step, while it wants more. visit must not change the queue.
func (q *liveQueue) scan(selection *Selection, visit func(queue.Scanned) (more bool)) (progress queue.Progress, err error) {
	if err := selection.validate(); err != nil {
		return progress, err
	}
	var scanner interface {
		Step(func(queue.Scanned) bool) (queue.Progress, error)
	}
	switch {
	case q.Stream != nil && !selection.Delayed:
		from, until := cmp.Or(selection.From, &arguments.Offset{Kind: arguments.OffsetNumber}), cmp.Or(selection.Until, &arguments.Offset{})
		scanner, err = q.Stream.NewScanner(selection.Cursor, selection.IDs, *from, *until)
	case selection.From != nil || selection.Until != nil:
		return progress, refuse(Precondition, "the messages picked in %s have no offsets, which only those in a stream have", q.describe())
	case selection.Delayed:
		scanner, err = q.NewDelayedScanner(selection.Cursor, selection.IDs)
	default:
		scanner, err = q.NewScanner(selection.Cursor, selection.IDs)
	}
	if errors.Is(err, queue.ErrStale) {
		return progress, refuse(Precondition, "%v: list %s again", err, q.describe())
	} else if err != nil {
		return progress, invalid(err)
	}
	progress, err = scanner.Step(func(s queue.Scanned) bool {
		s.Message = q.vhost.visible(s.Message)
		return !selection.matches(s.Message) || visit(s)
	})
	if err != nil {
		return progress, q.unreadable(err)
	}
	return progress, nil
}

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
	queue.Progress
}

// Transfer takes one step of a transfer, and returns once it is stored. A step is one critical section, so a crash
// leaves each message in its old place or in its new one.
func (c *Connection) Transfer(queueName string, t Transfer) (result Transferred, err error) {
	// A move to a queue adds nothing to its vhost, and may be how parked messages get to a consumer.
	if alarm := c.Alarm(); alarm != nil && (alarm.Vhost == "" || t.Copy || t.To.Exchange != nil) {
		return result, refuse(Unavailable, "%s, and takes no messages until that is over", alarm.Cause())
	}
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
		var chosen []queue.Scanned
		result.Progress, err = q.scan(&t.Selection, func(s queue.Scanned) bool {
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
			t.Refused++
		}
		return false
	}
	attributes := confirmedAttributesOf(&properties)
	attributes.Persistent, attributes.DueAt = attributes.Persistent || !s.Entry.Transient, s.DueAt
	from.vhost.enqueue(&m, attributes, &to, overflowState{})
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

// lastDeath gives the latest entry of a message's x-death, or nil.
func lastDeath(m *message.Message) message.Table {
	for item := range m.Decoded().Headers.Get(headerDeaths).Items() {
		death, _ := item.Table()
		return death
	}
	return nil
}
