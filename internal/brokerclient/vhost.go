package brokerclient

import (
	"context"
	"net/http"
)

// KindVhost is the Kind of a Vhost.
const KindVhost Kind = "vhost"

func init() {
	readers[KindVhost] = reader{read: readVhost, list: listVhosts, unmarshal: unmarshal[Vhost]}
}

// Vhost is a virtual host on a broker.
type Vhost struct {
	Name string `json:"name"`
	// DefaultQueueType and Description, if empty, are left as the broker has them.
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Description      string   `json:"description,omitempty"`
	Tags             []string `json:"tags,omitempty"`
	Limits           Limits   `json:"limits,omitempty"`
	// Tracing, if nil, is left as the broker has it.
	Tracing *bool `json:"tracing,omitempty"`
}

// IsTraced takes a Tracing that is not set for off.
func (v Vhost) IsTraced() bool { return v.Tracing != nil && *v.Tracing }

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
	if v.Tracing != nil {
		body.Tracing = *v.Tracing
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

func readVhost(ctx context.Context, c *Client, key Key) ([]Object, error) {
	var vhost Vhost
	err := c.get(ctx, path("vhosts", key.Name), &vhost)
	if err == nil {
		vhost.Limits, err = c.readLimits(ctx, path("vhost-limits", key.Name))
	}
	if err != nil {
		return nil, err
	}
	return []Object{vhost}, nil
}

func listVhosts(ctx context.Context, c *Client) ([]Object, error) {
	var entries []limitsEntry
	if err := c.get(ctx, path("vhost-limits"), &entries); err != nil {
		return nil, err
	}
	limits := map[string]Limits{}
	for _, entry := range entries {
		limits[entry.Vhost] = entry.Value
	}
	vhosts, err := readAll[Vhost](ctx, c, path("vhosts"))
	for i, object := range vhosts {
		vhost := object.(Vhost)
		vhost.Limits = limits[vhost.Name]
		vhosts[i] = vhost
	}
	return vhosts, err
}
