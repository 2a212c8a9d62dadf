package management

import "net/http"

const (
	noErlang   = "Warren does not run on Erlang"
	oneLog     = "every queue is on every node, and one node leads them all; see /api/warren/cluster"
	noSamples  = "no samples are stored, so there are none to reset"
	noAttempts = "logins are not counted; a refused one is logged, and sent to amq.rabbitmq.event"
	noStreams  = "there are no streams"
)

// unsupportedRoutes has the routes of RabbitMQ that Warren leaves out, each with the reason that its 404 gives.
var unsupportedRoutes = []struct{ path, reason string }{
	{"auth/attempts/{node}", noAttempts},
	{"auth/attempts/{node}/source", noAttempts},
	{"config/effective", "the configuration is the broker's flags, and not Erlang's application environment"},
	{"connections/{name}/sessions", "an AMQP 1.0 session is listed as a channel"},
	{"login", "there are no login sessions; send basic authentication with each request"},
	{"nodes/{node}/memory/ets", noErlang},
	{"nodes/{node}/memory/ets/{filter}", noErlang},
	{"nodes/{node}/memory/ets/{filter}/relative", noErlang},
	{"queues/{vhost}/{name}/actions", "a queue has no actions, in RabbitMQ either"},
	{"queues/quorum/{vhost}/{name}/status", oneLog},
	{"queues/quorum/{vhost}/{name}/replicas/add", oneLog},
	{"queues/quorum/{vhost}/{name}/replicas/delete", oneLog},
	{"queues/quorum/replicas/on/{node}/grow", oneLog},
	{"queues/quorum/replicas/on/{node}/shrink", oneLog},
	{"rebalance/queues", oneLog},
	{"reset", noSamples},
	{"reset/{node}", noSamples},
	{"stream/connections/{vhost}/{name}", noStreams},
	{"stream/connections/{vhost}/{name}/publishers", noStreams},
	{"stream/connections/{vhost}/{name}/consumers", noStreams},
	{"stream/publishers/{vhost}/{name}", noStreams},
}

// notFoundError is the answer to a path that no route has.
func notFoundError(segments []string) error {
	for _, o := range unsupportedRoutes {
		if _, ok := (&route{path: o.path}).match(segments); ok {
			return refuse(http.StatusNotFound, errNotFound.Code, "Warren leaves this route out: %s", o.reason)
		}
	}
	return errNotFound
}
