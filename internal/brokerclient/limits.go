package brokerclient

import (
	"context"
	"net/http"
)

// The names of limits.
const (
	MaxConnections = "max-connections"
	MaxQueues      = "max-queues"
	MaxChannels    = "max-channels"
	// MaxBytes needs Info.LimitsBytes.
	MaxBytes = "max-bytes"
)

// Limits are the limits of a vhost or a user, by name. One that is absent or negative is no limit.
type Limits map[string]int64

// limitsEntry is an item of the lists under /api/vhost-limits and /api/user-limits.
type limitsEntry struct {
	Vhost string `json:"vhost"`
	Value Limits `json:"value"`
}

func (c *Client) readLimits(ctx context.Context, route string) (Limits, error) {
	var entries []limitsEntry
	if err := c.get(ctx, route, &entries); err != nil || len(entries) == 0 {
		return nil, ignoreNotFound(err)
	}
	return entries[0].Value, nil
}

func (c *Client) setLimits(ctx context.Context, route string, wanted Limits) error {
	current, err := c.readLimits(ctx, route)
	if err != nil {
		return err
	}
	for name, value := range wanted {
		if was, set := current[name]; !set || was != value {
			if err := c.send(ctx, http.MethodPut, route+path(name), map[string]int64{"value": value}); err != nil {
				return err
			}
		}
	}
	for name := range current {
		if _, keep := wanted[name]; !keep {
			if err := c.send(ctx, http.MethodDelete, route+path(name), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetVhostLimits changes a vhost's limits, and nothing else of it.
func (c *Client) SetVhostLimits(ctx context.Context, vhost string, wanted Limits) error {
	return c.setLimits(ctx, path("vhost-limits", vhost), wanted)
}
