package management_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAMQP10ClientsAreToldRabbitMQsVersionAndTheOperatorWarrens(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	conn, err := amqp10.Dial(t.Context(), "amqp://guest:guest@"+b.Addr("amqp"), nil)
	must(t, err)
	defer conn.Close()
	if p := conn.Properties(); p["product"] != "RabbitMQ" || p["version"] != "4.2.5" || p["warren_version"] != broker.Version {
		t.Errorf("the properties are %v", p)
	}
	run(t, b.API(), step{"GET /overview?disable_stats=true&columns=product_name,product_version,rabbitmq_version", "", 200,
		`{"product_name": "Warren", "product_version": "` + broker.Version + `", "rabbitmq_version": "4.2.5"}`})
}

func quorum(arguments string) string {
	return `{"durable": true, "arguments": {"x-queue-type": "quorum"` + arguments + `}}`
}

func TestNServiceBusPassesItsChecksAndRaisesItsDeliveryLimit(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	const queue = "GET /queues/%2F/Sales.Orders?columns=type,delivery_limit,policy,effective_policy_definition"
	run(t, api,
		step{"GET /overview?columns=disable_stats", "", 200, `{"disable_stats": false}`},
		step{"GET /feature-flags?columns=name,state", "", 200, `"name":"stream_queue","state":"enabled"`},
		step{"PUT /queues/%2F/Sales.Orders", quorum(""), 201, ""},
		step{queue, "", 200, `{"type": "quorum", "delivery_limit": 20, "effective_policy_definition": {}}`},
		step{"PUT /policies/%2F/nsb.Sales.Orders.delivery-limit",
			`{"pattern": "^Sales\\.Orders$", "apply-to": "quorum_queues", "definition": {"delivery-limit": 100000}, "priority": 0}`, 201, ""},
		step{queue, "", 200, `{"type": "quorum", "delivery_limit": 100000, "policy": "nsb.Sales.Orders.delivery-limit",
			"effective_policy_definition": {"delivery-limit": 100000}}`},
	)
}

// This is the feature that the flag stream_queue stands for.
func TestADelayedMessageWaitsUntilItsTargetExists(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	api.Do(http.MethodPut, "/queues/%2F/level", quorum(`, "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		"x-message-ttl": 1, "x-dead-letter-exchange": "amq.topic"`))
	api.Do(http.MethodPost, "/exchanges/%2F/amq.default/publish", publication("level", "later"))
	testenv.Eventually(t, "the message has expired", func() bool {
		return fits(api.Do(http.MethodGet, "/queues/%2F/level?columns=messages_ready", ""), `{"messages_ready": 0}`)
	})
	api.Do(http.MethodPut, "/queues/%2F/endpoint", quorum(""))
	api.Do(http.MethodPost, "/bindings/%2F/e/amq.topic/q/endpoint", `{"routing_key": "#"}`)
	if got := testenv.Receive(t, consume(t, b.Channel(), "endpoint")); string(got.Body) != "later" {
		t.Errorf("got %q", got.Body)
	}
}

func TestOnlyAQuorumQueueHasADeliveryLimitAndReplicas(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	self := quote(nodeName(api))
	run(t, api,
		step{"PUT /queues/%2F/classic", "", 201, ""},
		step{"PUT /queues/%2F/none", quorum(`, "x-delivery-limit": -1`), 201, ""},
		step{"PUT /queues/%2F/seven", quorum(`, "x-delivery-limit": 7`), 201, ""},
		step{"PUT /queues/%2F/zero", quorum(`, "x-delivery-limit": 0`), 201, ""},
		step{"GET /queues?columns=delivery_limit", "", 200, `[{}, {"delivery_limit": "unlimited"}, {"delivery_limit": 7}, {"delivery_limit": 0}]`},
		step{"GET /queues/%2F/zero", "", 200, `"delivery_limit":0,"leader":` + self + `,"members":[` + self + `],"online":[` + self + `]`},
		step{"GET /queues/%2F/classic?columns=leader,members,online", "", 200, `{}`},
		step{"PUT /feature-flags/khepri_db/enable", "", 400, `\"khepri_db\" is not supported`},
	)
}

func filtered(pattern string) string {
	return "GET /queues/%2F?page=1&use_regex=true&pagination=false&page_size=100&columns=name&name=" + url.QueryEscape(pattern)
}

func TestKEDAsPatternsAreReadAsPerls(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	for _, name := range []string{"jobs-a", "jobs-dead", "mail_11", "mail_12"} {
		api.Do(http.MethodPut, "/queues/%2F/"+name, "")
	}
	for pattern, want := range map[string]string{
		`^jobs-(?!dead)`:             "jobs-a",
		`^JOBS-(?=D)`:                "jobs-dead",
		`^jobs.*(?<!dead)$`:          "jobs-a",
		`^mail\_(\d)\1`:              "mail_11",
		`^(?!x)[[:alpha:]]+\-a$`:     "jobs-a",
		`^(?P<kind>(?>mail))_1(?!1)`: "mail_12",
	} {
		run(t, api, step{filtered(pattern), "", 200, `"items":[{"name":"` + want + `"}]`})
	}
	run(t, api,
		step{filtered(`(?!a`), "", 400, "missing closing"},
		step{filtered(`(?!a)\h`), "", 400, `\\h is not supported`},
		step{filtered(`(?!a)\\h`), "", 200, `"items":[]`},
		step{filtered(`(((?=j)){1000}){1000}`), "", 400, "repeats its groups"},
	)
}

func TestAPatternThatBacktracksForEverIsEnded(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	const pattern = `^(?=a)(a+)+$`
	endless := func(i int) { api.Do(http.MethodPut, fmt.Sprintf("/queues/%%2F/%s-%d", strings.Repeat("a", 60), i), "") }
	api.Do(http.MethodPut, "/queues/%2F/aa", "")
	endless(0)
	run(t, api, step{filtered(pattern), "", 200, `"items":[{"name":"aa"}]`})
	for i := range 100 {
		endless(i)
	}
	run(t, api, step{filtered(pattern), "", 400, "simplify it"})
}

// The fields that rabbitmqadmin 2 cannot decode an answer without. After the colon is the type:
// s for text, n for a whole number that is not negative, b, o for an object, and l for a list.
const (
	peerFields     = "name:s peer_host:s peer_port:n"
	queueFields    = "name:s vhost:s type:s durable:b auto_delete:b exclusive:b arguments:o"
	nodeFields     = "name:s uptime:n run_queue:n processors:n os_pid:s fd_total:n proc_total:n mem_limit:n mem_alarm:b disk_free_limit:n disk_free_alarm:b rates_mode:s enabled_plugins:l being_drained:b"
	consumerFields = "consumer_tag:s active:b ack_required:b prefetch_count:n exclusive:b arguments:o consumer_timeout:n queue.name:s queue.vhost:s"
	policyFields   = "name:s vhost:s pattern:s apply-to:s priority:n definition:o"
	memoryFields   = "connection_readers:n connection_writers:n connection_channels:n connection_other:n queue_procs:n quorum_queue_procs:n " +
		"stream_queue_procs:n stream_queue_replica_reader_procs:n stream_queue_coordinator_procs:n plugins:n metadata_store:n other_proc:n " +
		"metrics:n mgmt_db:n mnesia:n quorum_ets:n metadata_store_ets:n other_ets:n binary:n msg_index:n code:n atom:n other_system:n " +
		"allocated_unused:n reserved_unallocated:n strategy:s total.rss:n total.allocated:n total.erlang:n"
)

func under(key, fields string) string {
	return " " + key + "." + strings.ReplaceAll(fields, " ", " "+key+".")
}

func kindOf(value any) string {
	switch v := value.(type) {
	case string:
		return "s"
	case bool:
		return "b"
	case map[string]any:
		return "o"
	case []any:
		return "l"
	case json.Number:
		if _, err := strconv.ParseUint(v.String(), 10, 64); err == nil {
			return "n"
		}
	}
	return fmt.Sprint(value)
}

func TestEveryAnswerHasTheFieldsThatTypedClientsRequire(t *testing.T) {
	t.Parallel()
	w := &tenant{Broker: brokertest.Start(t), t: t, name: "v"}
	w.reset()
	must(t, channel(t, w.conn).Confirm(false))
	self := nodeName(w.API())
	for target, fields := range map[string]string{
		"/overview": "cluster_name:s node:s erlang_version:s erlang_full_version:s rabbitmq_version:s product_name:s product_version:s " +
			"statistics_db_event_queue:n churn_rates:o queue_totals.messages:n object_totals.queues:n message_stats:o listeners:l cluster_tags:o",
		"/nodes": nodeFields, "/nodes/" + self: nodeFields, "/nodes/" + self + "/memory": under("memory", memoryFields),
		"/connections": "name:s node:s protocol:s user:s vhost:s connected_at:n client_properties:o channels:n",
		"/channels": "number:n name:s vhost:s state:s consumer_count:n confirm:b prefetch_count:n messages_unacknowledged:n messages_unconfirmed:n" +
			under("connection_details", peerFields),
		"/consumers": consumerFields + under("channel_details", peerFields+" number:n connection_name:s node:s user:s"),
		"/queues":    queueFields, "/queues/detailed": queueFields,
		"/exchanges": "name:s vhost:s type:s durable:b auto_delete:b arguments:o",
		"/bindings":  "vhost:s source:s destination:s destination_type:s routing_key:s arguments:o properties_key:s",
		"/policies":  policyFields, "/operator-policies": policyFields,
		"/feature-flags": "name:s state:s desc:s doc_url:s stability:s provided_by:s",
		"/parameters":    "name:s vhost:s component:s value:o", "/global-parameters": "name:s",
		"/users": "name:s tags:l password_hash:s", "/whoami": "name:s tags:l", "/user-limits": "user:s value:o",
		"/vhosts": "name:s tags:l metadata.tags:l", "/vhost-limits": "vhost:s value:o",
		"/permissions": "user:s vhost:s configure:s read:s write:s", "/topic-permissions": "user:s vhost:s exchange:s read:s write:s",
		"/definitions": "users:l vhosts:l permissions:l parameters:l policies:l queues:l exchanges:l bindings:l",
	} {
		decoder := json.NewDecoder(strings.NewReader(w.API().Do(http.MethodGet, target, "")))
		decoder.UseNumber()
		var answer any
		must(t, decoder.Decode(&answer))
		items, isList := answer.([]any)
		if !isList {
			items = []any{answer}
		} else if len(items) == 0 {
			t.Errorf("%s is empty", target)
		}
		for _, item := range items {
			for field := range strings.FieldsSeq(fields) {
				keys, want, _ := strings.Cut(field, ":")
				value := item
				for key := range strings.SplitSeq(keys, ".") {
					parent, _ := value.(map[string]any)
					value = parent[key]
				}
				if got := kindOf(value); got != want {
					t.Errorf("%s: %s is %s, want %s", target, keys, got, want)
				}
			}
		}
	}
}

func TestTelegrafGetsMemoryThatAddsUpAndNoFederationLinks(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	var answer struct{ Memory map[string]json.RawMessage }
	api.Get("/nodes/"+nodeName(api)+"/memory", &answer)
	var total struct{ RSS, Allocated, Erlang uint64 }
	must(t, json.Unmarshal(answer.Memory["total"], &total))
	var sum uint64
	for _, value := range answer.Memory {
		bytes, _ := strconv.ParseUint(string(value), 10, 64) // zero for the total and the strategy
		sum += bytes
	}
	if total.Erlang == 0 || total.Allocated < total.Erlang || sum != max(total.RSS, total.Allocated) || total.Allocated > 1<<40 {
		t.Errorf("the parts come to %d of %+v", sum, total)
	}
	run(t, api,
		step{"GET /nodes/" + nodeName(api) + "/memory/relative?columns=memory.total,memory.mnesia", "", 200, `{"memory": {"total": 100, "mnesia": 0}}`},
		step{"GET /nodes/" + nodeName(api) + "?memory=true&columns=memory.strategy", "", 200, `{"memory": {"strategy": "rss"}}`},
		step{"GET /nodes/warren@nobody/memory", "", 404, ""},
		step{"GET /federation-links", "", 200, "[]"},
		step{"GET /federation-links/missing", "", 404, ""},
	)
}

func TestANodeListsItsProcessAndThePluginsThatItsListenersStandFor(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t, func(c *broker.Config) { c.MQTT = "" }).API()
	var self struct {
		PID        string   `json:"os_pid"`
		Goroutines int      `json:"proc_used"`
		Plugins    []string `json:"enabled_plugins"`
	}
	api.Get("/nodes/"+nodeName(api), &self)
	if self.PID != strconv.Itoa(os.Getpid()) || self.Goroutines == 0 ||
		!slices.Contains(self.Plugins, "rabbitmq_management") || slices.Contains(self.Plugins, "rabbitmq_mqtt") {
		t.Errorf("the node is %+v", self)
	}
}

func TestAHashFromTheBrokerLogsItsUserIn(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	var hash struct{ OK string }
	b.API().Get(path("auth", "hash_password", "s3/cret"), &hash)
	b.API().Do(http.MethodPut, "/users/u", `{"tags": "", "password_hash": `+quote(hash.OK)+`}`)
	b.API().Do(http.MethodPut, "/permissions/%2F/u", `{"configure": "", "write": "", "read": ""}`)
	conn, err := amqp.DialConfig("amqp://"+b.Addr("amqp"), amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "u", Password: "s3/cret"}}})
	must(t, err)
	must(t, conn.Close())
}
