package management

import "net/http"

const (
	get    = http.MethodGet
	put    = http.MethodPut
	post   = http.MethodPost
	remove = http.MethodDelete
)

// routes is the whole API. The first that matches is taken. A user must have access to the {vhost} in a path: see accessRule.
var routes = []route{
	{get, "overview", managementOrMonitoring, (*request).overview},
	{get, "whoami", managementUsers, (*request).whoami},
	{get, "version", managementUsers, (*request).version},
	{get, "nodes", monitoringUsers, (*request).listNodes},
	{get, "nodes/{node}", monitoringUsers, (*request).getNode},
	{get, "nodes/{node}/memory", monitoringUsers, (*request).getMemory},
	{get, "nodes/{node}/memory/relative", monitoringUsers, (*request).getRelativeMemory},
	{get, "cluster-name", managementUsers, (*request).getClusterName},
	{put, "cluster-name", admins, (*request).putClusterName},
	{get, "feature-flags", managementUsers, (*request).listFeatureFlags},
	{put, "feature-flags/{name}/enable", admins, (*request).enableFeatureFlag},
	{get, "deprecated-features", managementUsers, (*request).listNothing},
	{get, "deprecated-features/used", managementUsers, (*request).listNothing},
	{get, "extensions", managementUsers, (*request).listNothing},
	{get, "auth", managementUsers, (*request).getAuth},
	{get, "auth/hash_password/{password}", admins, (*request).hashPassword},

	{get, "health/checks/alarms", managementUsers, (*request).checkAlarms},
	{get, "health/checks/local-alarms", managementUsers, (*request).checkAlarms},
	{get, "health/checks/certificate-expiration/{within}/{unit}", managementUsers, (*request).checkCertificate},
	{get, "health/checks/port-listener/{port}", managementUsers, (*request).checkPort},
	{get, "health/checks/protocol-listener/{protocols}", managementUsers, (*request).checkProtocols},
	{get, "health/checks/below-node-connection-limit", managementUsers, (*request).checkConnectionLimit},
	{get, "health/checks/ready-to-serve-clients", managementUsers, (*request).checkConnectionLimit},
	{get, "health/checks/is-in-service", managementUsers, (*request).checkInService},
	{get, "health/checks/virtual-hosts", managementUsers, (*request).checkInService},
	{get, "health/checks/node-is-quorum-critical", managementUsers, (*request).checkQuorum},
	{get, "health/checks/reached-target-cluster-size", managementUsers, (*request).checkClusterSize},
	{get, "health/checks/metadata-store/initialized", managementUsers, (*request).checkInService},
	{get, "health/checks/metadata-store/initialized/with-data", managementUsers, (*request).checkInService},
	{get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts", managementUsers, (*request).checkLeader},
	{get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}", managementUsers, (*request).checkLeader},
	{get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", managementUsers, (*request).checkLeader},
	{get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}", managementUsers, (*request).checkLeader},
	{get, "healthchecks/node", managementUsers, (*request).checkInService},
	{get, "healthchecks/node/{node}", monitoringUsers, (*request).checkNode},
	{get, "aliveness-test/{vhost}", vhostUsers, (*request).checkInService},

	{get, "vhosts", managementOrMonitoring, list((*request).vhostViews)},
	{get, "vhosts/{vhost}", admins, one((*request).vhostViews)},
	{put, "vhosts/{vhost}", admins, (*request).putVhost},
	{remove, "vhosts/{vhost}", admins, (*request).deleteVhost},
	{post, "vhosts/{vhost}/deletion/protection", admins, (*request).protectVhost},
	{remove, "vhosts/{vhost}/deletion/protection", admins, (*request).protectVhost},
	{post, "vhosts/{vhost}/start/{node}", admins, (*request).startVhost},
	{get, "vhosts/{vhost}/permissions", admins, list((*request).permissions)},
	{get, "vhosts/{vhost}/topic-permissions", admins, list((*request).topicPermissions)},
	{get, "vhosts/{vhost}/connections", managementOrMonitoring, list((*request).connections)},
	{get, "vhosts/{vhost}/channels", managementOrMonitoring, list((*request).channels)},
	{get, "vhost-limits", managementOrMonitoring, list((*request).vhostLimits)},
	{get, "vhost-limits/{vhost}", managementOrMonitoring, list((*request).vhostLimits)},
	{put, "vhost-limits/{vhost}/{name}", admins, (*request).setVhostLimit},
	{remove, "vhost-limits/{vhost}/{name}", admins, (*request).setVhostLimit},

	{get, "users", admins, (*request).listUsers},
	{get, "users/without-permissions", admins, (*request).listUsersWithoutPermissions},
	{post, "users/bulk-delete", admins, (*request).deleteUsers},
	{get, "users/{user}", admins, (*request).getUser},
	{put, "users/{user}", admins, (*request).putUser},
	{remove, "users/{user}", admins, (*request).deleteUser},
	{get, "users/{user}/permissions", admins, list((*request).permissions)},
	{get, "users/{user}/topic-permissions", admins, list((*request).topicPermissions)},
	{get, "user-limits", managementUsers, (*request).listUserLimits},
	{get, "user-limits/{user}", managementUsers, (*request).listUserLimits},
	{put, "user-limits/{user}/{name}", admins, (*request).setUserLimit},
	{remove, "user-limits/{user}/{name}", admins, (*request).setUserLimit},

	{get, "permissions", admins, list((*request).permissions)},
	{get, "permissions/{vhost}/{user}", admins, one((*request).permissions)},
	{put, "permissions/{vhost}/{user}", admins, (*request).putPermission},
	{remove, "permissions/{vhost}/{user}", admins, (*request).deletePermission},
	{get, "topic-permissions", admins, list((*request).topicPermissions)},
	{get, "topic-permissions/{vhost}/{user}", admins, (*request).getTopicPermissions},
	{put, "topic-permissions/{vhost}/{user}", admins, (*request).putTopicPermission},
	{remove, "topic-permissions/{vhost}/{user}", admins, (*request).deleteTopicPermissions},
	{get, "topic-permissions/{vhost}/{user}/{exchange}", admins, (*request).getTopicPermissions},
	{remove, "topic-permissions/{vhost}/{user}/{exchange}", admins, (*request).deleteTopicPermissions},

	{get, "policies", managementUsers, list(regularPolicies.read)},
	{get, "policies/{vhost}", managementUsers, list(regularPolicies.read)},
	{get, "policies/{vhost}/{name}", policymakers, one(regularPolicies.read)},
	{put, "policies/{vhost}/{name}", policymakers, regularPolicies.put},
	{remove, "policies/{vhost}/{name}", policymakers, regularPolicies.delete},
	{get, "operator-policies", managementUsers, list(operatorPolicies.read)},
	{get, "operator-policies/{vhost}", managementUsers, list(operatorPolicies.read)},
	{get, "operator-policies/{vhost}/{name}", admins, one(operatorPolicies.read)},
	{put, "operator-policies/{vhost}/{name}", admins, operatorPolicies.put},
	{remove, "operator-policies/{vhost}/{name}", admins, operatorPolicies.delete},

	{get, "parameters", policymakers, list((*request).runtimeParameters)},
	{get, "parameters/{component}", policymakers, list((*request).runtimeParameters)},
	{get, "parameters/{component}/{vhost}", policymakers, list((*request).runtimeParameters)},
	{get, "parameters/{component}/{vhost}/{name}", policymakers, one((*request).runtimeParameters)},
	{put, "parameters/{component}/{vhost}/{name}", policymakers, (*request).changeParameter},
	{remove, "parameters/{component}/{vhost}/{name}", policymakers, (*request).changeParameter},
	{get, "global-parameters", globalPolicymakers, list((*request).globalParameters)},
	{get, "global-parameters/{name}", globalPolicymakers, one((*request).globalParameters)},
	{put, "global-parameters/{name}", globalPolicymakers, (*request).putGlobalParameter},
	{remove, "global-parameters/{name}", globalPolicymakers, (*request).deleteGlobalParameter},

	{get, "exchanges", managementUsers, (*request).listExchanges},
	{get, "exchanges/{vhost}", managementUsers, (*request).listExchanges},
	{get, "exchanges/{vhost}/{exchange}", managementUsers, (*request).getExchange},
	{put, "exchanges/{vhost}/{exchange}", vhostUsers, (*request).putExchange},
	{remove, "exchanges/{vhost}/{exchange}", vhostUsers, (*request).deleteExchange},
	{post, "exchanges/{vhost}/{exchange}/publish", vhostUsers, (*request).publish},
	{get, "exchanges/{vhost}/{exchange}/bindings/source", managementUsers, (*request).listBindingsFromExchange},
	{get, "exchanges/{vhost}/{exchange}/bindings/destination", managementUsers, (*request).listBindingsToExchange},

	{get, "queues", managementUsers, (*request).listQueues},
	{get, "queues/detailed", managementUsers, (*request).listQueues},
	{get, "queues/{vhost}", managementUsers, (*request).listQueues},
	{get, "queues/{vhost}/{name}", managementUsers, (*request).getQueue},
	{put, "queues/{vhost}/{name}", vhostUsers, (*request).putQueue},
	{remove, "queues/{vhost}/{name}", vhostUsers, (*request).deleteQueue},
	{remove, "queues/{vhost}/{name}/contents", vhostUsers, (*request).purgeQueue},
	{post, "queues/{vhost}/{name}/get", vhostUsers, (*request).getMessages},
	{get, "queues/{vhost}/{name}/bindings", managementUsers, (*request).listBindingsToQueue},

	{get, "bindings", managementUsers, (*request).listBindings},
	{get, "bindings/{vhost}", managementUsers, (*request).listBindings},
	{get, "bindings/{vhost}/e/{exchange}/{kind}/{name}", managementUsers, (*request).listBindingsBetween},
	{post, "bindings/{vhost}/e/{exchange}/{kind}/{name}", vhostUsers, (*request).postBinding},
	{get, "bindings/{vhost}/e/{exchange}/{kind}/{name}/{properties}", managementUsers, (*request).getBinding},
	{remove, "bindings/{vhost}/e/{exchange}/{kind}/{name}/{properties}", vhostUsers, (*request).deleteBinding},

	{get, "connections", managementUsers, list((*request).connections)},
	{get, "connections/username/{user}", managementUsers, list((*request).connections)},
	{remove, "connections/username/{user}", managementUsers, (*request).closeConnections},
	{get, "connections/{connection}", managementUsers, one((*request).connections)},
	{remove, "connections/{connection}", managementUsers, (*request).closeConnections},
	{get, "connections/{connection}/channels", managementUsers, list((*request).channels)},
	{get, "channels", managementUsers, list((*request).channels)},
	{get, "channels/{name}", managementUsers, (*request).getChannel},
	{get, "consumers", managementUsers, list((*request).consumers)},
	{get, "consumers/{vhost}", managementOrMonitoring, list((*request).consumers)},

	{get, "definitions", admins, (*request).exportDefinitions},
	{get, "definitions/{vhost}", admins, (*request).exportDefinitions},
	{post, "definitions", admins, (*request).importDefinitions},
	{post, "definitions/{vhost}", admins, (*request).importDefinitions},
	{get, "all-configuration", admins, (*request).exportDefinitions},
	{post, "all-configuration", admins, (*request).importDefinitions},

	{get, "shovels", managementOrMonitoring, list((*request).shovelViews)},
	{get, "shovels/{vhost}", managementOrMonitoring, list((*request).shovelViews)},
	{get, "shovels/vhost/{vhost}/{name}", managementOrMonitoring, (*request).getShovel},
	{remove, "shovels/vhost/{vhost}/{name}", policymakers, (*request).deleteShovel},
	{remove, "shovels/vhost/{vhost}/{name}/restart", policymakers, (*request).restartShovel},

	{get, "federation-links", managementOrMonitoring, (*request).listNothing},
	{get, "federation-links/{vhost}", managementOrMonitoring, (*request).listNothing},
	{get, "stream/connections", managementOrMonitoring, (*request).listNothing},
	{get, "stream/connections/{vhost}", managementOrMonitoring, (*request).listNothing},
	{get, "stream/publishers", managementOrMonitoring, (*request).listNothing},
	{get, "stream/publishers/{vhost}", managementOrMonitoring, (*request).listNothing},
	{get, "stream/consumers", managementOrMonitoring, (*request).listNothing},
	{get, "stream/consumers/{vhost}", managementOrMonitoring, (*request).listNothing},

	{post, "warren/ticket", managementUsers, (*request).issueTicket},
	{remove, "warren/ticket", managementUsers, (*request).endTicket},
	{get, "warren/cluster", managementUsers, (*request).getCluster},
	{get, "warren/problems", managementOrMonitoring, (*request).listProblems},
	{get, "warren/problems/{vhost}", managementOrMonitoring, (*request).listProblems},
	{get, "warren/overview/{vhost}", managementOrMonitoring, (*request).overview},
	{get, "warren/history/{vhost}", managementOrMonitoring, (*request).getHistory},
	{get, "warren/history/{vhost}/{name}", managementUsers, (*request).getHistory},
	{get, "warren/holders/{vhost}", managementOrMonitoring, list((*request).holders)},
	{get, "warren/holders/{vhost}/{name}", managementOrMonitoring, list((*request).holders)},
	{get, "warren/routes/{vhost}", managementUsers, (*request).getRoutes},
	{post, "warren/transfers", managementUsers, (*request).beginTransfer},
	{get, "warren/backup", admins, (*request).backUp},
	{post, "warren/restore", admins, (*request).restore},
	{get, "warren/marks/{name}", admins, (*request).getMarks},
	{put, "warren/marks/{name}", admins, (*request).putMarks},
	{put, "warren/queues/{vhost}/{name}/arguments", vhostUsers, (*request).editQueue},
	{put, "warren/exchanges/{vhost}/{exchange}/arguments", vhostUsers, (*request).editExchange},
	{remove, "warren/queues/{vhost}/{name}", vhostUsers, (*request).deleteDrainedQueue},
	{remove, "warren/vhosts/{vhost}", admins, (*request).deleteDrainedVhost},
	{post, "warren/bindings/{vhost}/replace", managementUsers, (*request).replaceBinding},
	{get, "warren/imports", managementUsers, (*request).listImports},
	{get, "warren/imports/{vhost}", managementUsers, (*request).listImports},
	{post, "warren/imports/{vhost}", admins, (*request).postImport},
	{post, "warren/imports/{vhost}/remove", admins, (*request).removeImport},
	{post, "warren/exchanges/{vhost}/{exchange}/explain", managementUsers, (*request).explainRoute},
	{get, "warren/exchanges/{vhost}/{exchange}/unroutable", vhostUsers, (*request).getUnroutable},
	{post, "warren/exchanges/{vhost}/{exchange}/tail", vhostUsers, (*request).tailExchange},
	{post, "warren/queues/{vhost}/{name}/browse", vhostUsers, (*request).browseMessages},
	{post, "warren/queues/{vhost}/{name}/count", vhostUsers, (*request).countMessages},
	{post, "warren/queues/{vhost}/{name}/move", vhostUsers, (*request).moveMessages},
	{post, "warren/queues/{vhost}/{name}/copy", vhostUsers, (*request).copyMessages},
	{post, "warren/queues/{vhost}/{name}/release", vhostUsers, (*request).releaseDelayed},
	{remove, "warren/queues/{vhost}/{name}/delayed", vhostUsers, (*request).purgeDelayed},
	{remove, "warren/queues/{vhost}/{name}/consumers/{consumer}", vhostUsers, (*request).forgetStreamConsumer},
}

const (
	noErlang   = "Warren does not run on Erlang"
	oneLog     = "every queue is on every node, and one node leads them all; see /api/warren/cluster"
	noSamples  = "the last hour of samples is in memory, and cannot be reset"
	noAttempts = "logins are not counted; a refused one is logged, and sent to amq.rabbitmq.event"
	noStreams  = "streams are read over AMQP and STOMP, and the stream protocol is not served"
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
