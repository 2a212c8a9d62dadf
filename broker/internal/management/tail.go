package management

import (
	"cmp"
	"context"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	// tailInterval is how often a tail's messages are sent. With the engine's limit for each time, it bounds their rate.
	tailInterval = 50 * time.Millisecond
	// tailKeepAlive is how long a tail may be silent, so that no proxy takes it for dead.
	tailKeepAlive   = 10 * time.Second
	maxTailTruncate = 64 << 10
)

// tailLine has at most one of its fields.
type tailLine struct {
	Message *sightingView `json:"message,omitempty"`
	Lost    int64         `json:"lost,omitempty"`
	Ended   string        `json:"ended,omitempty"`
}

type sightingView struct {
	At int64 `json:"at"`
	messageView
	Truncated    bool     `json:"truncated"`
	User         string   `json:"user,omitempty"`
	DeadLetterOf string   `json:"dead_letter_of,omitempty"`
	Outcome      string   `json:"outcome"`
	Queues       []string `json:"queues"`
	QueueCount   int      `json:"queue_count"`
	Imported     int      `json:"imported,omitempty"`
}

func viewSighting(s *engine.Sighting, truncate int) *sightingView {
	shown := viewBrowsed(engine.BrowsedMessage{Message: &s.Message}, truncate)
	shown.PayloadBytes = s.BodyBytes
	outcome := [...]string{engine.Queued: "queued", engine.Unroutable: "unroutable", engine.Refused: "refused"}[s.Outcome]
	switch routed := s.QueueCount+s.Imported > 0; {
	case s.Uncommitted:
		outcome = "uncommitted"
	case s.Outcome == engine.Queued && !routed:
		outcome = "duplicate"
	}
	return &sightingView{s.At, shown.messageView, shown.Truncated, s.User, s.DeadLetterOf, outcome, append([]string{}, s.Queues...), s.QueueCount, s.Imported}
}

// tailExchange sends a line of JSON for each message that passes, until the client leaves.
func (r *request) tailExchange() (any, error) {
	body := struct {
		Pattern  string `json:"pattern"`
		Truncate int    `json:"truncate"`
		Duration int64  `json:"duration"`
	}{Pattern: "#", Truncate: defaultTruncate}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	const maxDuration = 365 * 24 * time.Hour
	if body.Truncate < 0 || body.Truncate > maxTailTruncate || body.Duration < 0 || body.Duration > maxDuration.Milliseconds() {
		return nil, badRequest("truncate must be from 0 to %d bytes, and duration from 0 to a year in milliseconds", maxTailTruncate)
	}
	// A few bytes more tell whether the body is cut, and whether that is inside a character.
	tail, err := r.connection.Tail(r.exchange(), body.Pattern, body.Truncate+utf8.UTFMax)
	if err != nil {
		return nil, err
	}
	defer tail.Close()
	ctx, cancel := context.WithTimeout(r.http.Context(), cmp.Or(time.Duration(body.Duration)*time.Millisecond, maxDuration))
	defer cancel()
	r.sendTail(ctx, tail, body.Truncate)
	return sent{}, nil
}

func (r *request) sendTail(ctx context.Context, tail *engine.Tail, truncate int) {
	stream := r.stream()
	_ = stream.control.SetReadDeadline(time.Time{}) // see backUp
	r.reply.Header().Set("Content-Type", "application/x-ndjson")
	stream.written = true
	encoder, ticker := json.NewEncoder(stream), time.NewTicker(tailInterval)
	defer ticker.Stop()
	for lastSent, ended := (time.Time{}), false; !ended; {
		ended = ctx.Err() != nil
		seen, lost, err := tail.Take()
		lines := mapSlice(seen, func(s *engine.Sighting) tailLine { return tailLine{Message: viewSighting(s, truncate)} })
		switch {
		case err != nil:
			lines, ended = append(lines, tailLine{Ended: err.Error()}), true
		case lost > 0 || len(lines) == 0 && time.Since(lastSent) > tailKeepAlive:
			lines = append(lines, tailLine{Lost: lost})
		}
		for _, line := range lines {
			if lastSent = time.Now(); encoder.Encode(line) != nil {
				return
			}
		}
		if len(lines) > 0 && stream.control.Flush() != nil {
			return
		}
		if !ended {
			<-ticker.C
		}
	}
	_ = stream.control.SetWriteDeadline(time.Now().Add(stallLimit)) // for the reply's end
}
