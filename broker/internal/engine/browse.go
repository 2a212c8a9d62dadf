package engine

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// The limits of a Selection.
const maxSelectedIDs, maxSelectedHeaders = 1000, 64

// Selection picks among the ready messages of a queue. A message must meet every condition that is set.
type Selection struct {
	// Delayed picks among the delayed messages instead.
	Delayed bool
	// Retrying, unless nil, picks the delayed messages that wait for a retry, or else the others.
	Retrying *bool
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
	if s.Retrying != nil && !s.Delayed {
		return refuse(Precondition, "only a delayed message can be waiting for a retry")
	}
	if s.RoutingKey != nil {
		return invalid(catalog.CheckName("routing key pattern", *s.RoutingKey))
	}
	return nil
}

func (s *Selection) isAll() bool {
	return s.IDs == nil && s.Retrying == nil && s.From == nil && s.Until == nil && s.Contains == "" && s.RoutingKey == nil && len(s.Headers) == 0
}

func isRetrying(s *queue.Scanned) bool { return s.DueAt != 0 && s.Entry.DeliveryCount > 0 }

// matches takes the RoutingKey as a pattern, which is nil without one.
func (s *Selection) matches(found *queue.Scanned, key *routing.TopicPattern) bool {
	m := found.Message
	if s.Retrying != nil && *s.Retrying != isRetrying(found) || key != nil && !key.Matches(m.RoutingKey) {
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
	fetch := c.fetchStep(queueName, selection)
	err = c.run(func(*vhost) error {
		q, err := c.queue(auth.Read, queueName)
		if err != nil {
			return err
		}
		progress, err = q.scan(&selection, fetch, func(s queue.Scanned) bool {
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

// Cause is why a message is where it is. It is zero for one that was simply published.
type Cause struct {
	// Origin and Reason are the queue that it was last dead-lettered from, and why.
	Origin string `json:"origin,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Parked is why it is in the parked queue.
	Parked string `json:"parked,omitempty"`
	// Retrying says that it is delayed because a consumer gave it back. A delayed message has no other cause.
	Retrying bool `json:"retrying,omitempty"`
}

// Count takes one step through a queue, and adds the selected messages to the counts of their causes.
func (c *Connection) Count(queueName string, selection Selection, counts map[Cause]int64) (progress queue.Progress, err error) {
	fetch := c.fetchStep(queueName, selection)
	err = c.run(func(*vhost) error {
		q, err := c.queue(auth.Read, queueName)
		if err == nil {
			progress, err = q.scan(&selection, fetch, func(s queue.Scanned) bool { counts[q.causeOf(&s)]++; return true })
		}
		return err
	})
	return progress, err
}

// causeOf goes by the headers that a Selection can pick.
func (q *liveQueue) causeOf(s *queue.Scanned) Cause {
	if s.DueAt != 0 {
		return Cause{Retrying: isRetrying(s)}
	}
	headers := s.Message.Decoded().Headers
	header := func(name string) string {
		if text, _ := headers.Get(name).Text(); len(text) <= message.MaxShortString {
			return string(text)
		}
		return "" // the broker has not written that
	}
	cause := Cause{Origin: header("x-last-death-queue"), Reason: header("x-last-death-reason")}
	if q.Name == arguments.ParkedQueue {
		cause.Parked = header(arguments.ParkedReasonHeader)
	}
	return cause
}

// scanner takes one step through a queue.
type scanner interface {
	Step(func(queue.Scanned) bool) (queue.Progress, error)
}

func (q *liveQueue) newScanner(selection *Selection) (scanner scanner, err error) {
	if err := selection.validate(); err != nil {
		return nil, err
	}
	switch {
	case q.Stream != nil && !selection.Delayed:
		from, until := cmp.Or(selection.From, &arguments.Offset{Kind: arguments.OffsetNumber}), cmp.Or(selection.Until, &arguments.Offset{})
		scanner, err = q.Stream.NewScanner(selection.Cursor, selection.IDs, *from, *until)
	case selection.From != nil || selection.Until != nil:
		return nil, refuse(Precondition, "the messages picked in %s have no offsets, which only those in a stream have", q.describe())
	case selection.Delayed:
		scanner, err = q.NewDelayedScanner(selection.Cursor, selection.IDs)
	default:
		scanner, err = q.NewScanner(selection.Cursor, selection.IDs)
	}
	if errors.Is(err, queue.ErrStale) {
		return nil, refuse(Precondition, "%v: list %s again", err, q.describe())
	} else if err != nil {
		return nil, invalid(err)
	}
	return scanner, nil
}

// fetchStep reads, with no lock held, what the next step of a scan will need of a backlog or a stream. It may give nil.
func (c *Connection) fetchStep(queueName string, selection Selection) (fetch *store.Fetch) {
	_ = c.run(func(*vhost) error { // the step meets the same errors
		if q, err := c.queue(auth.Read, queueName); err == nil && !selection.Delayed {
			scanner, _ := q.newScanner(&selection)
			if planner, ok := scanner.(interface{ PlanStep() *store.Fetch }); ok {
				fetch = planner.PlanStep()
			}
		}
		return nil
	})
	if fetch != nil {
		fetch.Run()
	}
	return fetch
}

// scan shows visit the selected messages of one step, while it wants more. visit must not change the queue.
func (q *liveQueue) scan(selection *Selection, fetch *store.Fetch, visit func(queue.Scanned) (more bool)) (progress queue.Progress, err error) {
	scanner, err := q.newScanner(selection)
	if err != nil {
		return progress, err
	}
	var key *routing.TopicPattern
	if q.vhost.Fetched = fetch; selection.RoutingKey != nil {
		key = routing.NewTopicPattern(*selection.RoutingKey)
	}
	progress, err = scanner.Step(func(s queue.Scanned) bool {
		s.Message = q.vhost.visible(s.Message)
		return !selection.matches(&s, key) || visit(s)
	})
	if err != nil {
		return progress, q.unreadable(err)
	}
	return progress, nil
}

// lastDeath gives the latest entry of a message's x-death, or nil.
func lastDeath(m *message.Message) message.Table {
	for item := range m.Decoded().Headers.Get(headerDeaths).Items() {
		death, _ := item.Table()
		return death
	}
	return nil
}
