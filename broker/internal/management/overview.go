package management

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	productName = "Warren"
	ratesMode   = "basic"
)

// object is a reply that is made once for a request, and so needs no type of its own.
type object = map[string]any

func exchangeTypes() []object {
	return mapSlice(engine.ExchangeTypes(), func(name *string) object {
		return object{"name": *name, "description": *name + " exchange", "enabled": true}
	})
}

// overview sums up the vhost in the path or else all that the user may see, and the connections that it may see there.
func (r *request) overview() (any, error) {
	vhosts, err := r.vhosts()
	if err != nil {
		return nil, err
	}
	var sum engine.Summary
	for i := range vhosts {
		sum.Add(&vhosts[i].Summary)
	}
	clients := r.Engine.CountClients(func(o engine.ClientInfo) bool {
		return (o.User == r.user.Name || r.user.SeesEveryVhost()) && r.pathMatches("vhost", o.Vhost)
	})
	if _, ofOne := r.parameters["vhost"]; ofOne {
		sum.Consumers = int64(clients.Consumers) // as many as the user's listing has
	}
	view := object{
		"product_name": productName, "product_version": r.Node.Version, "warren_extensions": extensions, "warren_queue_types": arguments.QueueTypes(),
		"rabbitmq_version": engine.RabbitMQVersion, "management_version": engine.RabbitMQVersion,
		"cluster_name": r.clusterName(), "rates_mode": ratesMode, "default_queue_type": arguments.Classic, "exchange_types": exchangeTypes(),
		// Statistics are always given, straight from the engine. Typed clients require the rest, empty or not.
		"disable_stats": false, "enable_queue_totals": false, "statistics_db_event_queue": 0, "is_op_policy_updating_enabled": true,
		"erlang_version": "", "erlang_full_version": "", "cluster_tags": r.clusterTags(), "node_tags": object{},
		"message_stats": viewClientStats(&sum.Traffic),
		"queue_totals":  r.viewSummary(&sum),
		"object_totals": object{"queues": sum.Queues, "exchanges": sum.Exchanges, "consumers": sum.Consumers,
			"connections": clients.Connections, "channels": clients.Channels},
	}
	if r.user.SeesEveryVhost() {
		view["node"], view["churn_rates"] = r.Node.Name, viewChurn(r.Engine.Churn())
		view["listeners"] = mapSlice(r.Node.Listeners, func(l *node.Listener) object {
			return object{"node": r.Node.Name, "protocol": l.Protocol, "ip_address": l.Address.Addr().String(), "port": l.Address.Port(),
				"tls": strings.HasPrefix(l.Protocol, "https") || strings.HasSuffix(l.Protocol, "/ssl")}
		})
	}
	return view, nil
}

func viewChurn(c *stats.Churn) object {
	return object{
		"connection_created": c.ConnectionsOpened.Load(), "connection_closed": c.ConnectionsClosed.Load(),
		"channel_created": c.ChannelsOpened.Load(), "channel_closed": c.ChannelsClosed.Load(),
		"queue_declared": c.QueuesDeclared.Load(), "queue_created": c.QueuesCreated.Load(), "queue_deleted": c.QueuesDeleted.Load(),
	}
}

func (r *request) version() (any, error) { return engine.RabbitMQVersion, nil }

// listNothing answers for what Warren has none of, as a RabbitMQ that has none would.
func (r *request) listNothing() (any, error) {
	_, err := r.vhosts()
	return []object{}, err
}

func (r *request) getAuth() (any, error) { return object{"oauth_enabled": false}, nil }

// extensions names, in the overview, what Warren can do and RabbitMQ cannot. Their routes lie
// under /api/warren, so that RabbitMQ never takes a guarded delete for a plain one.
var extensions = []string{
	"edit-arguments", "delete-if-drained", "replace-binding", "explain-route", "browse-messages", "move-messages", "mark-managed", "imports", "max-bytes",
	"delay", "retry", "consumer-timeout", "deduplication", "unroutable-keys", "backup", "streams", "tail", "transfers", "problems",
}

type featureFlag struct{ name, description string }

// featureFlags has those of RabbitMQ's flags whose features Warren has. None can be turned off.
var featureFlags = []featureFlag{
	{"detailed_queues_endpoint", "GET /api/queues/detailed"},
	{"drop_unroutable_metric", "Messages that reach no queue are counted"},
	{"empty_basic_get_metric", "Gets from an empty queue are counted"},
	{"implicit_default_bindings", "Each queue is bound to the default exchange"},
	{"quorum_queue", "Quorum queues"},
	{"stream_filtering", "A stream's consumer can ask for only some messages"},
	{"stream_queue", "Streams, and at-least-once dead-lettering from quorum queues"},
	{"user_limits", "Limits on a user's connections and channels"},
	{"virtual_host_metadata", "A vhost's description, tags and default queue type"},
}

func (r *request) listFeatureFlags() (any, error) {
	return mapSlice(featureFlags, func(f *featureFlag) object {
		return object{"name": f.name, "desc": f.description, "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "warren"}
	}), nil
}

func (r *request) enableFeatureFlag() (any, error) {
	if !slices.ContainsFunc(featureFlags, func(f featureFlag) bool { return f.name == r.name() }) {
		return nil, badRequest("the feature flag %q is not supported", r.name())
	}
	return nil, nil
}
