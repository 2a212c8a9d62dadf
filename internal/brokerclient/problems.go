package brokerclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// problemsAndHolders is the extension that says what is unwell, and who holds the unacknowledged messages.
const problemsAndHolders = "problems"

// Problem is something that is unwell now. Critical says that messages cannot flow, or are less safe than they should be.
type Problem struct {
	Critical bool   `json:"critical"`
	Kind     string `json:"kind"`
	Vhost    string `json:"vhost,omitempty"`
	Name     string `json:"name,omitempty"`
	Text     string `json:"text"`
}

// Status is a broker's health, with the totals of the vhosts that the client's user may see.
type Status struct {
	Name     string    `json:"cluster_name"`
	Version  string    `json:"product_version"`
	Members  []Member  `json:"members"`
	Problems []Problem `json:"problems"`
	Messages Depth     `json:"queue_totals"`
	Objects  struct {
		Queues      int64 `json:"queues"`
		Connections int64 `json:"connections"`
		Consumers   int64 `json:"consumers"`
	} `json:"object_totals"`
}

// Depth counts the messages of a queue, or of many.
type Depth struct {
	Ready   int64 `json:"messages_ready"`
	Unacked int64 `json:"messages_unacknowledged"`
	Delayed int64 `json:"messages_delayed"`
	Parked  int64 `json:"messages_parked"`
}

// QueueLoad is what a queue holds, and who consumes it.
type QueueLoad struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Depth
	Consumers int64  `json:"consumers"`
	ManagedBy string `json:"managed_by,omitempty"`
	// Holders has who has held a message longest first.
	Holders []Holder `json:"holders"`
}

// Holder has unacknowledged messages of a queue. With no Tag it is a channel that used basic.get.
type Holder struct {
	Queue     string `json:"queue"`
	Tag       string `json:"consumer_tag,omitempty"`
	Cancelled bool   `json:"cancelled,omitempty"`
	Messages  int64  `json:"messages"`
	// HeldFor is how long it has had the oldest, in milliseconds.
	HeldFor int64 `json:"held_for"`
	Channel struct {
		Host      string `json:"peer_host"`
		Port      int    `json:"peer_port"`
		Number    int    `json:"number"`
		User      string `json:"user"`
		GivenName string `json:"user_provided_name,omitempty"`
	} `json:"channel_details"`
}

func (c *Client) needProblems() error {
	if c.Info.has(problemsAndHolders) {
		return nil
	}
	return &RefusedError{fmt.Sprintf("%s %s does not say what is unwell, or who holds which messages", c.Info.Product, c.Info.Version)}
}

// nameMissingVhost is for the API's bare "Not Found", which it has from RabbitMQ.
func nameMissingVhost(err error, vhost string) error {
	if refusal, refused := errors.AsType[*RefusedError](err); refused && refusal.Reason == http.StatusText(http.StatusNotFound) {
		return &RefusedError{fmt.Sprintf("there is no vhost %q", vhost)}
	}
	return err
}

// Status asks about one vhost or, with none named, about all.
func (c *Client) Status(ctx context.Context, vhost string) (s Status, err error) {
	overview, problems := path("overview"), path("warren", "problems")
	if vhost != "" {
		overview, problems = path("warren", "overview", vhost), path("warren", "problems", vhost)
	}
	if err := c.needProblems(); err != nil {
		return s, err
	}
	for route, into := range map[string]any{overview: &s, path("warren", "cluster"): &s, problems: &s.Problems} {
		if err := c.callVerbatim(ctx, http.MethodGet, route, nil, into); err != nil {
			return s, nameMissingVhost(err, vhost)
		}
	}
	return s, nil
}

// QueueLoads gives those of a vhost, by name.
func (c *Client) QueueLoads(ctx context.Context, vhost string) (queues []QueueLoad, err error) {
	const columns = "?columns=name,type,messages_ready,messages_unacknowledged,messages_delayed,messages_parked,consumers,managed_by"
	var holders []Holder
	if err := c.needProblems(); err != nil {
		return nil, err
	} else if err := c.callVerbatim(ctx, http.MethodGet, path("queues", vhost)+columns, nil, &queues); err != nil {
		return nil, nameMissingVhost(err, vhost)
	} else if err := c.callVerbatim(ctx, http.MethodGet, path("warren", "holders", vhost), nil, &holders); err != nil {
		return nil, err
	}
	byQueue := map[string][]Holder{}
	for _, h := range holders {
		byQueue[h.Queue] = append(byQueue[h.Queue], h)
	}
	for i := range queues {
		queues[i].Holders = append([]Holder{}, byQueue[queues[i].Name]...)
	}
	return queues, nil
}
