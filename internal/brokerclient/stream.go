package brokerclient

import (
	"context"
	"fmt"
	"net/http"
)

// streamPlaces is the extension that gives a stream's offsets, and keeps those of named consumers.
const streamPlaces = "streams"

// StreamState is what a stream holds, and the places that it keeps for named consumers.
type StreamState struct {
	FirstOffset int64           `json:"first_offset"`
	NextOffset  int64           `json:"next_offset"`
	Consumers   []NamedConsumer `json:"named_consumers"`
}

// NamedConsumer is one such place. Lag counts the messages from Offset on, and Running the consumers that give the name now.
type NamedConsumer struct {
	Name    string `json:"name"`
	Offset  int64  `json:"offset"`
	Lag     int64  `json:"lag"`
	Running int64  `json:"running"`
}

// Stream gives the state of one.
func (c *Client) Stream(ctx context.Context, key Key) (StreamState, error) {
	if !c.Info.has(streamPlaces) {
		return StreamState{}, &RefusedError{fmt.Sprintf("%s %s keeps no places for a stream's AMQP consumers", c.Info.Product, c.Info.Version)}
	}
	var queue Queue
	if err := c.callVerbatim(ctx, http.MethodGet, path("queues", key.Vhost, key.Name), nil, &queue); err != nil {
		return StreamState{}, err
	} else if queue.Stream == nil {
		return StreamState{}, &RefusedError{fmt.Sprintf("%s is a %s queue, and only a stream has offsets", key, queue.Type)}
	}
	return *queue.Stream, nil
}

// ForgetStreamConsumer deletes the place that a stream keeps for a name.
func (c *Client) ForgetStreamConsumer(ctx context.Context, stream Key, name string) error {
	return c.callVerbatim(ctx, http.MethodDelete, path("warren", "queues", stream.Vhost, stream.Name, "consumers", name), nil, nil)
}
