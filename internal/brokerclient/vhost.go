package brokerclient

import (
	"context"
	"net/http"
)

// Vhost is a virtual host on a broker.
type Vhost struct {
	Name string `json:"name"`
	// DefaultQueueType and Description, if empty, are left as the broker has them.
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Description      string   `json:"description,omitempty"`
	Tags             []string `json:"tags,omitempty"`
	Limits           Limits   `json:"limits,omitempty"`
}

// Key implements Object.
func (v Vhost) Key() Key { return VhostKey(v.Name) }

func (v Vhost) create(ctx context.Context, c *Client) error {
	// RabbitMQ resets whatever a PUT leaves out.
	var body struct {
		DefaultQueueType string   `json:"default_queue_type,omitempty"`
		Description      string   `json:"description"`
		Tracing          bool     `json:"tracing"`
		Tags             []string `json:"tags"`
	}
	if err := c.get(ctx, path("vhosts", v.Name), &body); ignoreNotFound(err) != nil {
		return err
	}
	if v.DefaultQueueType != "" || body.DefaultQueueType == "undefined" {
		body.DefaultQueueType = v.DefaultQueueType
	}
	if v.Description != "" {
		body.Description = v.Description
	}
	body.Tags = append([]string{}, v.Tags...)
	if err := c.send(ctx, http.MethodPut, path("vhosts", v.Name), body); err != nil {
		return err
	}
	return c.SetVhostLimits(ctx, v.Name, v.Limits)
}

func (v Vhost) remove(ctx context.Context, c *Client) error {
	c.closeIdleConnection(v.Name)
	return c.send(ctx, http.MethodDelete, path("vhosts", v.Name), nil)
}
