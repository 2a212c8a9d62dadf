package brokerclient

import (
	"context"
	"fmt"
	"net/http"
)

// Unroutable is what an exchange remembers of the messages that reached no queue in the last Minutes.
type Unroutable struct {
	Exchange string `json:"exchange"`
	Messages int64  `json:"messages"`
	Minutes  int64  `json:"minutes"`
	// Keys has the last few, the latest first.
	Keys []UnroutableKey `json:"keys"`
}

// UnroutableKey is a routing key of such messages, and why the last of them would reach no queue now.
type UnroutableKey struct {
	RoutingKey string `json:"routing_key"`
	Messages   int64  `json:"messages"`
	// LastAt is in Unix milliseconds.
	LastAt int64 `json:"last_at"`
	// Routable says that it would reach a queue now.
	Routable bool            `json:"routable"`
	Nearest  *NearestBinding `json:"nearest,omitempty"`
	Reason   string          `json:"reason,omitempty"`
}

// NearestBinding is the binding that a message came closest to matching.
type NearestBinding struct {
	Source     string `json:"source"`
	SourceType string `json:"source_type"`
	// Vhost is set for an import, and is the importer's.
	Vhost           string         `json:"vhost,omitempty"`
	Destination     string         `json:"destination,omitempty"`
	DestinationType string         `json:"destination_type"`
	RoutingKey      string         `json:"routing_key"`
	Arguments       map[string]any `json:"arguments,omitempty"`
}

// UnroutableCounts gives, for each exchange of a vhost, how many of its messages have reached no queue lately.
func (c *Client) UnroutableCounts(ctx context.Context, vhost string) (map[string]int64, error) {
	if !c.Info.has(unroutableKeys) {
		return nil, &RefusedError{fmt.Sprintf("%s %s does not remember which messages reached no queue: bind a queue to an alternate exchange to catch them",
			c.Info.Product, c.Info.Version)}
	}
	var exchanges []struct {
		Name     string `json:"name"`
		Messages int64  `json:"messages_unroutable"`
	}
	if err := c.callVerbatim(ctx, http.MethodGet, path("exchanges", vhost)+"?columns=name,messages_unroutable", nil, &exchanges); err != nil {
		return nil, fmt.Errorf("listing the exchanges in vhost %q: %w", vhost, err)
	}
	counts := map[string]int64{}
	for _, x := range exchanges {
		counts[x.Name] = x.Messages
	}
	return counts, nil
}

// UnroutableKeys asks about one of the exchanges that UnroutableCounts gave.
func (c *Client) UnroutableKeys(ctx context.Context, vhost, exchange string) (found Unroutable, err error) {
	err = c.callVerbatim(ctx, http.MethodGet, path("warren", "exchanges", vhost, exchangeSegment(exchange), "unroutable"), nil, &found)
	return found, err
}
