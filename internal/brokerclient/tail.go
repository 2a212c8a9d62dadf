package brokerclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const tailExtension = "tail"

// TailOptions say what of an exchange's messages to watch.
type TailOptions struct {
	// Pattern is a topic pattern for the routing keys.
	Pattern string `json:"pattern"`
	// Truncate is how many bytes to show of each body.
	Truncate int64 `json:"truncate"`
	// Duration is in milliseconds, and zero for no end.
	Duration int64 `json:"duration"`
}

// TailLine has a message, or counts those that the watcher was too slow for. The first has neither, and shows that the tail has begun.
type TailLine struct {
	Message *Sighting `json:"message,omitempty"`
	Lost    int64     `json:"lost,omitempty"`
	// Ended is why the broker has ended the tail. Tail gives it as its error.
	Ended string `json:"ended,omitempty"`
}

// Sighting is a message that has passed an exchange, and what became of it.
type Sighting struct {
	// At is in Unix milliseconds.
	At int64 `json:"at"`
	Content
	// User has published it, or else it is a dead letter of the queue DeadLetterOf.
	User         string `json:"user,omitempty"`
	DeadLetterOf string `json:"dead_letter_of,omitempty"`
	// Outcome is queued, unroutable, refused, duplicate or uncommitted.
	Outcome string `json:"outcome"`
	// Queues names the first of the QueueCount queues that it was routed to. Imported counts those that only imports lead to.
	Queues     []string `json:"queues"`
	QueueCount int      `json:"queue_count"`
	Imported   int      `json:"imported,omitempty"`
}

// Tail passes each line to show, until the duration is over or show gives an error.
func (c *Client) Tail(ctx context.Context, vhost, exchange string, options TailOptions, show func(TailLine) error) error {
	if !c.Info.has(tailExtension) {
		return &RefusedError{fmt.Sprintf("%s %s cannot show live messages: bind a queue to the exchange, or turn on the vhost's tracing", c.Info.Product, c.Info.Version)}
	}
	body, _ := json.Marshal(options) // plain fields
	route := path("warren", "exchanges", vhost, exchangeSegment(exchange), "tail")
	return c.stream(ctx, http.MethodPost, route, bytes.NewReader(body), int64(len(body)), func(response *http.Response) error {
		if response.StatusCode != http.StatusOK {
			return readVerbatim(response, nil)
		}
		decoder := json.NewDecoder(response.Body)
		decoder.UseNumber()
		for {
			var line TailLine
			switch err := decoder.Decode(&line); {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return fmt.Errorf("the tail was cut off: %w", err)
			case line.Ended != "":
				return errors.New("the broker has ended the tail: " + line.Ended)
			}
			if err := show(line); err != nil {
				return err
			}
		}
	})
}
