package brokerclient

import (
	"context"
	"net/http"
)

// KindPolicy is the Kind of a Policy.
const KindPolicy Kind = "policy"

func init() { registerCollection[Policy](KindPolicy, "policies", "") }

// Policy is a policy on a broker.
type Policy struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Priority   int64  `json:"priority"`
	Definition Table  `json:"definition"`
}

// Key implements Object.
func (p Policy) Key() Key { return PolicyKey(p.Vhost, p.Name) }

// PolicyKey identifies a policy.
func PolicyKey(vhost, name string) Key { return Key{Kind: KindPolicy, Vhost: vhost, Name: name} }

func (p Policy) create(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodPut, path("policies", p.Vhost, p.Name), p)
}

func (p Policy) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, path("policies", p.Vhost, p.Name), nil)
}
