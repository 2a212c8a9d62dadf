package management

import (
	"cmp"
	"encoding/base64"
	"math"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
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
	IDs        []string `json:"ids"`
	Contains   string   `json:"contains"`
	RoutingKey *string  `json:"routing_key"`
	Headers    table    `json:"headers"`
	Cursor     string   `json:"cursor"`
}

func (s *selectionBody) selection() engine.Selection {
	return engine.Selection{IDs: s.IDs, Contains: s.Contains, RoutingKey: s.RoutingKey, Headers: message.Table(s.Headers), Cursor: s.Cursor}
}

type progressView struct {
	Scanned int64  `json:"scanned"`
	Ready   int64  `json:"ready"`
	Next    string `json:"next,omitempty"`
}

// add adds a step, and reports whether there is another to take in this request.
func (v *progressView) add(step queue.Progress, started time.Time) bool {
	v.Scanned, v.Ready, v.Next = v.Scanned+step.Scanned, step.Ready, step.Next
	return v.Next != "" && time.Since(started) < stepsTime
}

type browsedView struct {
	ID           string         `json:"id"`
	Exchange     string         `json:"exchange"`
	RoutingKey   string         `json:"routing_key"`
	Redelivered  bool           `json:"redelivered"`
	Properties   map[string]any `json:"properties"`
	Payload      string         `json:"payload"`
	Encoding     string         `json:"payload_encoding"`
	PayloadBytes int            `json:"payload_bytes"`
	Truncated    bool           `json:"truncated"`
	Origin       string         `json:"origin,omitempty"`
}

func viewBrowsed(w engine.BrowsedMessage, truncate int) browsedView {
	m := w.Message
	v := browsedView{ID: w.ID, Exchange: m.Exchange, RoutingKey: string(m.RoutingKey), Redelivered: w.Redelivered,
		Properties: viewProperties(m), PayloadBytes: len(m.Body), Truncated: len(m.Body) > truncate, Origin: w.Origin}
	payload := m.Body[:min(len(m.Body), truncate)]
	// Text that is cut inside a character is still text.
	whole := len(payload)
	for v.Truncated && whole > max(0, len(payload)-utf8.UTFMax) && !utf8.RuneStart(m.Body[whole]) {
		whole--
	}
	if utf8.Valid(payload[:whole]) && (whole > 0 || len(payload) == 0) {
		v.Encoding, v.Payload = asString, string(payload[:whole])
	} else {
		v.Encoding, v.Payload = asBase64, base64.StdEncoding.EncodeToString(payload)
	}
	return v
}

func (r *request) browseMessages() (any, error) {
	body := struct {
		selectionBody
		Limit    int `json:"limit"`
		Truncate int `json:"truncate"`
	}{Limit: defaultPageMessages, Truncate: defaultTruncate}
	c, err := r.connect()
	if err := cmp.Or(err, r.decodeExactly(&body)); err != nil {
		return nil, err
	}
	if body.Limit < 1 || body.Limit > maxPageMessages || body.Truncate < 0 {
		return nil, badRequest("limit must be from 1 to %d, and truncate cannot be negative", maxPageMessages)
	}
	page := struct {
		Messages []browsedView `json:"messages"`
		progressView
	}{Messages: []browsedView{}}
	for size, started := 0, time.Now(); ; body.Cursor = page.Next {
		found, step, err := c.Browse(r.name(), body.selection(), body.Limit-len(page.Messages))
		if err != nil {
			return nil, err
		}
		for _, w := range found {
			view := viewBrowsed(w, body.Truncate)
			page.Messages, size = append(page.Messages, view), size+len(view.Payload)+len(w.Message.Properties)
		}
		if !page.add(step, started) || len(page.Messages) == body.Limit || size >= maxPageBytes {
			return page, nil
		}
	}
}

type transferView struct {
	Sent       int64  `json:"sent"`
	Unroutable int64  `json:"unroutable"`
	Refused    int64  `json:"refused"`
	Reason     string `json:"reason,omitempty"`
	progressView
}

func (r *request) moveMessages() (any, error) { return r.transfer(false) }

func (r *request) copyMessages() (any, error) { return r.transfer(true) }

func (r *request) transfer(keep bool) (any, error) {
	body := struct {
		selectionBody
		Limit int64 `json:"limit"`
		To    struct {
			Queue      *string `json:"queue"`
			Exchange   *string `json:"exchange"`
			RoutingKey *string `json:"routing_key"`
			Origin     bool    `json:"origin"`
		} `json:"to"`
	}{Limit: math.MaxInt64}
	c, err := r.connect()
	if err := cmp.Or(err, r.decodeExactly(&body)); err != nil {
		return nil, err
	}
	if body.Limit < 1 {
		return nil, badRequest("limit must be at least 1; leave it out to send all")
	}
	if name := body.To.Exchange; name != nil && *name == "amq.default" {
		*name = ""
	}
	return takeSteps(c, r.name(), engine.Transfer{Selection: body.selection(), To: engine.Destination(body.To), Copy: keep, Limit: body.Limit})
}

func takeSteps(c *engine.Connection, queue string, t engine.Transfer) (sum transferView, err error) {
	for started := time.Now(); ; t.Cursor = sum.Next {
		step, err := c.Transfer(queue, t)
		if err != nil && sum.Next != "" {
			return sum, nil // what was done is reported, and the next request meets the error
		} else if err != nil {
			return sum, err
		}
		sum.Sent, sum.Unroutable, sum.Refused = sum.Sent+step.Sent, sum.Unroutable+step.Unroutable, sum.Refused+step.Refused
		sum.Reason = cmp.Or(sum.Reason, step.Reason)
		if t.Limit -= step.Sent; t.Limit == 0 {
			step.Next = ""
		}
		if !sum.add(step.Progress, started) {
			return sum, nil
		}
	}
}
