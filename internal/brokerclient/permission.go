package brokerclient

import (
	"context"
	"net/http"
)

// KindPermission is the Kind of a Permission.
const KindPermission Kind = "permission"

func init() { registerCollection[Permission](KindPermission, "permissions", "") }

// Permission is what one user may do in one vhost.
type Permission struct {
	Vhost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Key implements Object.
func (p Permission) Key() Key { return Key{Kind: KindPermission, Vhost: p.Vhost, Name: p.User} }

func (p Permission) path() string { return path("permissions", p.Vhost, p.User) }

func (p Permission) create(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodPut, p.path(), p)
}

func (p Permission) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, p.path(), nil)
}

// Disconnect ends what a user still has open after losing a permission. Warren does so itself, but RabbitMQ checks
// a consumer's rights only when it starts.
func (c *Client) Disconnect(ctx context.Context, username string) error {
	if c.Info.IsWarren() {
		return nil
	}
	return ignoreNotFound(c.send(ctx, http.MethodDelete, path("connections", "username", username), nil))
}
