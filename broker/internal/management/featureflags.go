package management

import "slices"

type featureFlag struct{ name, description string }

// featureFlags has those of RabbitMQ's flags whose features Warren has. None can be turned off.
var featureFlags = []featureFlag{
	{"detailed_queues_endpoint", "GET /api/queues/detailed"},
	{"drop_unroutable_metric", "Messages that reach no queue are counted"},
	{"empty_basic_get_metric", "Gets from an empty queue are counted"},
	{"implicit_default_bindings", "Each queue is bound to the default exchange"},
	{"quorum_queue", "Quorum queues"},
	// In RabbitMQ this one flag turns on both streams and at-least-once dead-lettering. NServiceBus
	// delays messages with the latter, and does not start without the flag.
	{"stream_queue", "At-least-once dead-lettering from quorum queues. Streams themselves are refused"},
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
