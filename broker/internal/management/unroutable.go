package management

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
)

type unroutableView struct {
	Exchange string              `json:"exchange"`
	Messages int64               `json:"messages"`
	Minutes  int                 `json:"minutes"`
	Keys     []unroutableKeyView `json:"keys"`
}

type unroutableKeyView struct {
	RoutingKey string `json:"routing_key"`
	Messages   int64  `json:"messages"`
	LastAt     int64  `json:"last_at"`
	// Routable says that the last of them would reach a queue now. It then has no nearest binding and no reason.
	Routable bool         `json:"routable"`
	Nearest  *nearestView `json:"nearest,omitempty"`
	Reason   string       `json:"reason,omitempty"`
}

// nearestView is a binding, perhaps of an exchange further on.
type nearestView struct {
	Source     string `json:"source"`
	SourceType string `json:"source_type"`
	// Vhost is set for an import, and is the importer's.
	Vhost           string         `json:"vhost,omitempty"`
	Destination     string         `json:"destination,omitempty"`
	DestinationType string         `json:"destination_type"`
	RoutingKey      string         `json:"routing_key"`
	Arguments       map[string]any `json:"arguments,omitempty"`
}

func (r *request) getUnroutable() (any, error) {
	messages, keys, err := r.connection.Unroutable(r.exchange())
	maySee := r.maySee()
	return unroutableView{r.exchange(), messages, engine.UnroutableMinutes, mapSlice(keys, func(k *engine.UnroutableKey) unroutableKeyView {
		k.Explanation.Conceal(maySee)
		return viewUnroutableKey(k)
	})}, err
}

func viewUnroutableKey(k *engine.UnroutableKey) unroutableKeyView {
	v := unroutableKeyView{RoutingKey: k.RoutingKey, Messages: k.Messages, LastAt: k.LastAt.UnixMilli()}
	if v.Routable = len(k.Explanation.Queues)+len(k.Explanation.Imports) > 0; v.Routable {
		return v
	}
	// The message is lost where nothing matches, which may be past a binding to another exchange.
	hops := k.Explanation.Hops
	hop := hops[0]
	for _, further := range hops[1:] {
		if len(hop.Matched) > 0 && len(further.Matched) == 0 {
			hop = further
		}
	}
	if misses := slices.Concat(hop.Misses, hop.ImportMisses); len(misses) > 0 {
		m := misses[0]
		v.Nearest, v.Reason = &nearestView{hop.Exchange, hop.Type, m.Vhost, m.Destination, m.DestinationType, m.Key, m.Arguments}, m.Reason
	} else if v.Reason = strings.Join(hop.Notes, " "); hop.Exchange != hops[0].Exchange {
		v.Reason = "It gets as far as the exchange '" + hop.Exchange + "'. " + v.Reason
	}
	return v
}
