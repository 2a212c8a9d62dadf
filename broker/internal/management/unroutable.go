package management

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/routing"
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
	routing.Match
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
	hop := hops[max(0, slices.IndexFunc(hops, func(h routing.Hop) bool { return len(h.Matched) == 0 }))]
	if misses := slices.Concat(hop.Misses, hop.ImportMisses); len(misses) > 0 {
		v.Nearest, v.Reason = &nearestView{hop.Exchange, hop.Type, misses[0].Match}, misses[0].Reason
	} else if v.Reason = strings.Join(hop.Notes, " "); hop.Exchange != hops[0].Exchange {
		v.Reason = "It gets as far as the exchange '" + hop.Exchange + "'. " + v.Reason
	}
	return v
}
