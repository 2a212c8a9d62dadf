package engine

import (
	"bytes"
	"errors"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
)

// The limits of a Selection.
const maxSelectedIDs, maxSelectedHeaders = 1000, 64

// Selection picks among the ready messages of a queue. A message must meet every condition that is set.
type Selection struct {
	// IDs, unless nil, are the IDs of messages that Browse has shown.
	IDs []string
	// Contains is looked for in the body, the routing key, and the text of properties and headers.
	Contains string
	// RoutingKey, unless nil, is a topic pattern.
	RoutingKey *string
	// Headers must each be present and equal.
	Headers message.Table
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

// BrowsedMessage is a ready message, seen without being delivered.
type BrowsedMessage struct {
	// ID names the message for as long as it is in its queue and the broker runs.
	ID          string
	Message     *message.Message
	Redelivered bool
	// Origin is the queue that it was last dead-lettered from, if any.
	Origin string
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
			found = append(found, BrowsedMessage{q.ID(&s.Entry), m, s.Entry.Redelivered, deathField(lastDeath(m), "queue")})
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
	scanner, err := q.NewScanner(selection.Cursor, selection.IDs)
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
