package brokerclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"time"
)

const (
	// markPause is the least time between two tellings, so that a burst of changes is told at once.
	markPause = 500 * time.Millisecond
	// markRest is how many times the length of a telling must pass before the next.
	markRest = 50
)

// Mark says who manages a queue, an exchange or a binding. Warren shows it on its web page.
type Mark struct {
	Object    Object
	ManagedBy string
	// ExportTo has the namespaces that may import from an exchange.
	ExportTo []string
}

// markFields has only what identifies a mark's object.
type markFields struct {
	Kind            Kind     `json:"kind"`
	Vhost           string   `json:"vhost"`
	Name            string   `json:"name,omitempty"`
	SourceVhost     string   `json:"source_vhost,omitempty"`
	Source          string   `json:"source,omitempty"`
	Destination     string   `json:"destination,omitempty"`
	DestinationType Kind     `json:"destination_type,omitempty"`
	RoutingKey      string   `json:"routing_key,omitempty"`
	Arguments       Table    `json:"arguments,omitempty"`
	ManagedBy       string   `json:"managed_by"`
	ExportTo        []string `json:"export_to,omitempty"`
}

func (m Mark) fields() markFields {
	key := m.Object.Key()
	fields := markFields{Kind: key.Kind, Vhost: key.Vhost, Name: key.Name, ManagedBy: m.ManagedBy, ExportTo: m.ExportTo}
	if b, isBinding := m.Object.(Binding); isBinding {
		fields.Name, fields.SourceVhost, fields.Source = "", key.SourceVhost, b.Source
		fields.Destination, fields.DestinationType, fields.RoutingKey, fields.Arguments = b.Destination, b.DestinationType, b.RoutingKey, b.Arguments
	}
	return fields
}

// MarksChanged says that the observer's Marks may have a new answer.
func (s *Session) MarksChanged() {
	select {
	case s.marksChanged <- struct{}{}:
	default:
	}
}

// keepMarked tells the broker the marks now, since it forgets them in a restart, and after each change.
// They are only for show, so a failure never counts against the broker's health.
func (s *Session) keepMarked(ctx context.Context, client *Client) error {
	if !client.Info.has(markManaged) {
		return nil
	}
	for {
		began := time.Now()
		set, marks := s.observer.Marks()
		err := client.mark(ctx, set, marks)
		rest := max(markPause, min(markRest*time.Since(began), time.Minute))
		if err != nil && !errors.As(err, new(*RefusedError)) {
			s.MarksChanged()
			rest = max(rest, probeInterval)
		}
		sleep(ctx, rest)
		select {
		case <-ctx.Done():
			return nil
		case <-s.marksChanged:
		}
	}
}

// mark replaces a set of marks, unless the broker has these already.
func (c *Client) mark(ctx context.Context, set string, marks iter.Seq[Mark]) error {
	// Each is encoded as it comes, since a decoded object takes several times the memory.
	body, none := []byte(`{"objects":[`), true
	for mark := range marks {
		text, err := json.Marshal(mark.fields())
		if err != nil {
			return err
		} else if !none {
			body = append(body, ',')
		}
		body, none = append(body, text...), false
	}
	body = append(body, "]}"...)
	var held struct {
		Digest string `json:"sha256"`
	}
	if err := c.get(ctx, path("warren", "marks", set), &held); err != nil {
		return err
	}
	if digest := sha256.Sum256(body); held.Digest == hex.EncodeToString(digest[:]) || held.Digest == "" && none {
		return nil
	}
	return c.send(ctx, http.MethodPut, path("warren", "marks", set), json.RawMessage(body))
}
