package brokerclient

import (
	"context"
	"net/http"
)

// KindTopicPermission is the Kind of a TopicPermission.
const KindTopicPermission Kind = "topicpermission"

func init() {
	readers[KindTopicPermission] = reader{
		read: func(ctx context.Context, c *Client, key Key) ([]Object, error) {
			return readAll[TopicPermission](ctx, c, path("topic-permissions", key.Vhost, key.Name))
		},
		list: func(ctx context.Context, c *Client) ([]Object, error) {
			return readAll[TopicPermission](ctx, c, path("topic-permissions"))
		},
		unmarshal: unmarshal[TopicPermission],
	}
}

// TopicPermission is which keys one user may use on one topic exchange.
type TopicPermission struct {
	Vhost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// Key implements Object.
func (p TopicPermission) Key() Key {
	return Key{Kind: KindTopicPermission, Vhost: p.Vhost, Name: p.User, Exchange: p.Exchange}
}

func (p TopicPermission) create(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodPut, path("topic-permissions", p.Vhost, p.User), p)
}

func (p TopicPermission) remove(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodDelete, path("topic-permissions", p.Vhost, p.User, p.Exchange), nil)
}
