package brokerclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// markPause is the least time between two tellings, so that a burst of changes is told at once.
const markPause = 200 * time.Millisecond

// Mark says who manages a queue, an exchange or a binding. Warren shows it on its web page.
type Mark struct {
	Object    Object
	ManagedBy string
	// ExportTo has the namespaces that may import from an exchange.
	ExportTo []string
}

// MarshalJSON gives only what identifies the object.
func (m Mark) MarshalJSON() ([]byte, error) {
	key := m.Object.Key()
	fields := map[string]any{"kind": key.Kind, "vhost": key.Vhost, "managed_by": m.ManagedBy}
	if b, isBinding := m.Object.(Binding); isBinding {
		fields["source"], fields["destination"], fields["destination_type"] = b.Source, b.Destination, b.DestinationType
		fields["routing_key"], fields["arguments"] = b.RoutingKey, b.Arguments
		if key.IsImport() {
			fields["source_vhost"] = b.SourceVhost
		}
	} else {
		fields["name"] = key.Name
	}
	if len(m.ExportTo) > 0 {
		fields["export_to"] = m.ExportTo
	}
	return json.Marshal(fields)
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
		set, marks, err := s.observer.Marks(ctx)
		if err == nil {
			err = client.mark(ctx, set, marks)
		}
		rest := max(markPause, listingRest*time.Since(began))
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
func (c *Client) mark(ctx context.Context, set string, marks []Mark) error {
	body, err := json.Marshal(map[string][]Mark{"objects": append([]Mark{}, marks...)})
	if err != nil {
		return err
	}
	var held struct {
		Digest string `json:"sha256"`
	}
	if err := c.get(ctx, path("warren", "marks", set), &held); err != nil {
		return err
	}
	if digest := sha256.Sum256(body); held.Digest == hex.EncodeToString(digest[:]) || held.Digest == "" && len(marks) == 0 {
		return nil
	}
	return c.send(ctx, http.MethodPut, path("warren", "marks", set), json.RawMessage(body))
}
