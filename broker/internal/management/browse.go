package management

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	defaultPageMessages, maxPageMessages = 50, 1000
	defaultTruncate                      = 4096
	// maxPageBytes ends a page. With the engine's last step, it comes to about 4 MiB.
	maxPageBytes = 3 << 20
	// stepsTime is how long one request goes on through a queue before it gives the client a cursor.
	stepsTime = 500 * time.Millisecond
)

type selectionBody struct {
	Delayed    bool     `json:"delayed"`
	IDs        []string `json:"ids"`
	Contains   string   `json:"contains"`
	RoutingKey *string  `json:"routing_key"`
	Headers    table    `json:"headers"`
	From       *offset  `json:"from"`
	Until      *offset  `json:"until"`
	Cursor     string   `json:"cursor"`
}

// offset is a place in a stream: a whole number, or text as x-stream-offset takes it.
type offset arguments.Offset

func (o *offset) UnmarshalJSON(data []byte) error {
	text := string(data)
	_ = json.Unmarshal(data, &text) // a number is read as its digits
	parsed, err := arguments.ParseOffset(text)
	if *o = offset(parsed); err != nil {
		return fmt.Errorf("a place in a stream %w", err)
	}
	return nil
}

func (s *selectionBody) selection() engine.Selection {
	return engine.Selection{
		Delayed: s.Delayed, IDs: s.IDs, Contains: s.Contains, RoutingKey: s.RoutingKey, Headers: message.Table(s.Headers),
		From: (*arguments.Offset)(s.From), Until: (*arguments.Offset)(s.Until), Cursor: s.Cursor,
	}
}

// addStep adds a step to the sum, and reports whether there is another to take in this request.
func addStep(sum *queue.Progress, step queue.Progress, started time.Time) bool {
	sum.Scanned, sum.Ready, sum.Next = sum.Scanned+step.Scanned, step.Ready, step.Next
	return sum.Next != "" && time.Since(started) < stepsTime
}

// delayedCount goes beside a queue.Progress, which counts only the ready messages.
type delayedCount struct {
	Delayed int64 `json:"delayed,omitempty"`
}

func (r *request) countDelayed() delayedCount {
	q, _, _ := r.Engine.Queue(r.vhost(), r.name()) // one that has gone meanwhile has none
	return delayedCount{q.Delayed}
}

type browsedView struct {
	ID string `json:"id"`
	messageView
	Truncated bool   `json:"truncated"`
	Origin    string `json:"origin,omitempty"`
	DueAt     int64  `json:"due_at,omitempty"`
	ArrivedAt int64  `json:"arrived_at,omitempty"`
}

func viewBrowsed(w engine.BrowsedMessage, truncate int) browsedView {
	body := w.Message.Body
	payload, truncated := body[:min(len(body), truncate)], len(body) > truncate
	// Text that is cut inside a character is still text.
	whole := len(payload)
	for truncated && whole > max(0, len(payload)-utf8.UTFMax) && !utf8.RuneStart(body[whole]) {
		whole--
	}
	isText := utf8.Valid(payload[:whole]) && (whole > 0 || len(payload) == 0)
	if isText {
		payload = payload[:whole]
	}
	return browsedView{w.ID, viewMessage(w.Message, w.Redelivered, payload, isText), truncated, w.Origin, w.DueAt, w.ArrivedAt}
}

func (r *request) browseMessages() (any, error) {
	body := struct {
		selectionBody
		Limit    int `json:"limit"`
		Truncate int `json:"truncate"`
	}{Limit: defaultPageMessages, Truncate: defaultTruncate}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	if body.Limit < 1 || body.Limit > maxPageMessages || body.Truncate < 0 {
		return nil, badRequest("limit must be from 1 to %d, and truncate cannot be negative", maxPageMessages)
	}
	page := struct {
		Messages []browsedView `json:"messages"`
		queue.Progress
		delayedCount
	}{Messages: []browsedView{}}
	for size, started := 0, time.Now(); ; body.Cursor = page.Next {
		found, step, err := r.connection.Browse(r.name(), body.selection(), body.Limit-len(page.Messages))
		if err != nil {
			return nil, err
		}
		for _, w := range found {
			view := viewBrowsed(w, body.Truncate)
			page.Messages, size = append(page.Messages, view), size+len(view.Payload)+len(w.Message.Properties)
		}
		if !addStep(&page.Progress, step, started) || len(page.Messages) == body.Limit || size >= maxPageBytes {
			// The engine gives delayed messages only roughly in order. Ready ones have no due time, and keep theirs.
			slices.SortStableFunc(page.Messages, func(a, b browsedView) int { return cmp.Compare(a.DueAt, b.DueAt) })
			page.delayedCount = r.countDelayed()
			return page, nil
		}
	}
}

func (r *request) moveMessages() (any, error) { return r.transfer(false) }

func (r *request) copyMessages() (any, error) { return r.transfer(true) }

func (r *request) transfer(keep bool) (any, error) {
	body := struct {
		selectionBody
		Limit int64              `json:"limit"`
		To    engine.Destination `json:"to"`
	}{Limit: math.MaxInt64}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	if body.Limit < 1 {
		return nil, badRequest("limit must be at least 1; leave it out to send all")
	}
	if name := body.To.Exchange; name != nil && *name == "amq.default" {
		*name = ""
	}
	t := engine.Transfer{Selection: body.selection(), To: body.To, Copy: keep, Limit: body.Limit}
	return r.takeSteps(t.Cursor, func(cursor string) (engine.Transferred, error) {
		t.Cursor = cursor
		step, err := r.connection.Transfer(r.name(), t)
		if t.Limit -= step.Sent; t.Limit == 0 {
			step.Next = ""
		}
		return step, err
	})
}

func (r *request) releaseDelayed() (any, error) {
	body := selectionBody{Delayed: true}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	if !body.Delayed {
		return nil, badRequest("delayed is false, and only delayed messages can be released; leave it out")
	}
	return r.takeSteps(body.Cursor, func(cursor string) (engine.Transferred, error) {
		body.Cursor = cursor
		return r.connection.ReleaseDelayed(r.name(), body.selection())
	})
}

type transferredView struct {
	engine.Transferred
	delayedCount
}

// takeSteps goes on from a cursor for as long as one request may, and sums up the steps.
func (r *request) takeSteps(cursor string, take func(cursor string) (engine.Transferred, error)) (any, error) {
	var sum engine.Transferred
	for started := time.Now(); ; cursor = sum.Next {
		step, err := take(cursor)
		if err != nil && sum.Next != "" {
			break // what was done is reported, and the next request meets the error
		} else if err != nil {
			return nil, err
		}
		sum.Sent, sum.Unroutable, sum.Refused = sum.Sent+step.Sent, sum.Unroutable+step.Unroutable, sum.Refused+step.Refused
		sum.Reason = cmp.Or(sum.Reason, step.Reason)
		if !addStep(&sum.Progress, step.Progress, started) {
			break
		}
	}
	return transferredView{sum, r.countDelayed()}, nil
}
