package management

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	Retrying   *bool    `json:"retrying"`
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
		Delayed: s.Delayed, Retrying: s.Retrying, IDs: s.IDs, Contains: s.Contains, RoutingKey: s.RoutingKey, Headers: message.Table(s.Headers),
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

// maxCauses is how many one count lists. It is the most frequent that are kept.
const maxCauses = 100

type causeView struct {
	engine.Cause
	Messages int64 `json:"messages"`
}

func (r *request) countMessages() (any, error) {
	var body selectionBody
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	reply := struct {
		Matched int64       `json:"matched"`
		Causes  []causeView `json:"causes"`
		queue.Progress
		delayedCount
	}{Causes: []causeView{}}
	counts := map[engine.Cause]int64{}
	for started := time.Now(); ; body.Cursor = reply.Next {
		step, err := r.connection.Count(r.name(), body.selection(), counts)
		if err != nil {
			return nil, err
		} else if !addStep(&reply.Progress, step, started) || len(counts) > queue.MaxScanMessages {
			break
		}
	}
	for cause, n := range counts {
		reply.Matched, reply.Causes = reply.Matched+n, append(reply.Causes, causeView{cause, n})
	}
	slices.SortFunc(reply.Causes, func(a, b causeView) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(fmt.Sprint(a.Cause), fmt.Sprint(b.Cause)))
	})
	reply.Causes, reply.delayedCount = reply.Causes[:min(len(reply.Causes), maxCauses)], r.countDelayed()
	return reply, nil
}
