package management_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestStatusCodesAreRabbitMQs(t *testing.T) {
	t.Parallel()
	const notFound = `{"error": "Object Not Found", "reason": "Not Found"}`
	run(t, brokertest.Start(t).API(),
		step{"PUT /queues/%2F/q", `{"durable": "true", "arguments": []}`, 201, ""},
		step{"PUT /queues/%2f/q/", `{"durable": true}`, 204, ""},
		step{"PUT /queues/%2F/q", `{"durable": false}`, 400, "inequivalent arg 'durable'"},
		step{"PUT /queues/%2F/q", `{"durable": "maybe"}`, 400, "is not true or false"},
		step{"PUT /queues/%2F/q", "{\n\"durable\": true,}", 400, "not JSON, on line 2"},
		step{"PUT /queues/%2F/q", `[]`, 400, "a JSON object is expected"},
		step{"PUT /queues/%2F//", "", 400, "name is empty"},
		step{"PUT /queues/%2F/%FF", "", 400, "not valid UTF-8"},
		step{"PUT /queues/%2F/" + strings.Repeat("n", 256), "", 400, "the limit is 255"},
		step{"PUT /queues/%2F/amq.q", "", 401, "reserved prefix"},
		step{"PUT /queues/missing/q", "", 404, `"error":"not_found"`},
		step{"GET /queues/%2F/missing", "", 404, notFound},
		step{"GET /queues/missing", "", 404, notFound},
		step{"DELETE /exchanges/%2F/missing", "", 404, notFound},
		step{"GET /no/such/route", "", 404, notFound},
		step{"POST /overview", "", 405, "this path takes GET"},
		step{"HEAD /overview", "", 200, ""},
		step{"PUT /exchanges/%2F/x", `{"type": "nonsense"}`, 400, "unknown exchange type"},
		step{"PUT /permissions/%2F/nobody", `{"configure": "", "write": "", "read": ""}`, 400, "user 'nobody' not found"},
		step{"PUT /parameters/federation-upstream/%2F/s", `{"value": {}}`, 400, `\"federation-upstream\" is not supported`},
		step{"POST /exchanges/%2F//publish", publication("q", ""), 200, `{"routed": true}`},
		step{"DELETE /queues/%2F/q?if-empty=true", "", 400, "not empty"},
		step{"DELETE /queues/%2F/q/contents", "", 204, ""},
		step{"DELETE /queues/%2F/q?if-empty=true", "", 204, ""},
	)
}

func TestBindingsAreToldApartByTheirPropertiesKey(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	const between = "/bindings/%2F/e/amq.headers/q/q"
	api.Do(http.MethodPut, "/queues/%2F/q", "")
	bodies := []string{`{}`, `{"arguments": {"a": 1}}`, `{"arguments": {"a": "1"}}`, `{"routing_key": "a b/~%é"}`}
	var locations []string
	for _, body := range bodies {
		response, err := http.DefaultClient.Do(api.Request(http.MethodPost, between, body))
		must(t, err)
		must(t, response.Body.Close())
		locations = append(locations, response.Header.Get("Location"))
	}
	if locations[0] != "q/~" || locations[3] != "q/a%2Bb%252F%257E%2525%25C3%25A9" {
		t.Errorf("the locations are %q", locations)
	}
	for i, location := range locations {
		var left []any
		api.Do(http.MethodDelete, strings.TrimSuffix(between, "q")+location, "")
		if api.Get(between, &left); len(left) != len(bodies)-1-i {
			t.Errorf("deleting %s left %v", location, left)
		}
	}
	run(t, api, step{"GET /queues/%2F/q/bindings?columns=source,routing_key", "", 200, `[{"source": "", "routing_key": "q"}]`})
}

func TestListsAreSortedFilteredAndPaged(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	for name, messages := range map[string]int{"a.1": 2, "a.2": 10, "ab1": 0, "B": 1} {
		api.Do(http.MethodPut, "/queues/%2F/"+name, fmt.Sprintf(`{"arguments": {"rank": %d}}`, -messages))
		fill(api, name, messages)
	}
	names := func(list ...string) string { return `[{"name":"` + strings.Join(list, `"},{"name":"`) + `"}]` }
	const list = "GET /queues?columns=name"
	run(t, api,
		step{list, "", 200, names("B", "a.1", "a.2", "ab1")},
		step{list + "&sort=messages&sort_reverse=true", "", 200, names("a.2", "a.1", "B", "ab1")},
		step{list + "&sort=message_stats.publish", "", 200, names("ab1", "B", "a.1", "a.2")},
		step{list + "&sort=arguments.rank", "", 200, names("a.2", "a.1", "B", "ab1")},
		step{list + "&page=2&page_size=3", "", 200,
			`{"items": ` + names("ab1") + `, "item_count": 1, "filtered_count": 4, "total_count": 4, "page": 2, "page_count": 2, "page_size": 3}`},
		step{list + "&page=1&name=A.", "", 200, `"items":` + names("a.1", "a.2")},
		step{list + "&page=1&name=^a.1$&use_regex=true", "", 200, `"items":` + names("a.1", "ab1")},
		step{list + "&page=1&name=none", "", 200, `"items":[]`},
		step{list + "&page=2", "", 400, "page_out_of_range"},
		step{list + "&page=1&page_size=501", "", 400, "invalid_pagination_parameters"},
		step{list + "&page=1&name=(&use_regex=true", "", 400, "missing closing"},
		step{"GET /queues/%2F/B?columns=arguments.rank,message_stats.publish,name.deeper,unknown,policy", "", 200,
			`{"arguments": {"rank": -1}, "message_stats": {"publish": 1}, "name": {}}`},
	)
}

func TestKEDAsQueriesGetExactCountsAndRates(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	api.Do(http.MethodPut, "/queues/%2F/work", "")
	type queue struct {
		Name     string
		Messages int
		Ready    int `json:"messages_ready"`
		Unacked  int `json:"messages_unacknowledged"`
		Stats    struct {
			Publish struct{ Rate float64 } `json:"publish_details"`
			Deliver struct{ Rate float64 } `json:"deliver_get_details"`
		} `json:"message_stats"`
	}
	fill(api, "work", 30)
	ch := b.Channel()
	for range 10 {
		_, _, err := ch.Get("work", false)
		must(t, err)
	}
	var one queue
	var paged struct {
		Items []queue
		Pages int `json:"page_count"`
	}
	api.Get("/queues/%2F/work", &one)
	api.Get("/queues/%2F?page=1&use_regex=true&pagination=false&name=%5Ewo&page_size=100", &paged)
	if paged.Pages != 1 || len(paged.Items) != 1 {
		t.Fatalf("the page is %+v", paged)
	}
	for _, q := range []queue{one, paged.Items[0]} {
		if q.Name != "work" || q.Messages != 30 || q.Ready != 20 || q.Unacked != 10 || q.Stats.Publish.Rate <= 0 || q.Stats.Deliver.Rate <= 0 {
			t.Errorf("the queue is %+v", q)
		}
	}
}

func TestMessagesPassBetweenHTTPAndAMQP(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	get := func(mode string) string { return `{"count": "5", "encoding": "auto", "ackmode": "` + mode + `"}` }
	const properties = `{"delivery_mode": 2, "priority": 1, "timestamp": 5, "message_id": "m", "headers": {"n": 1, "list": ["a"]}}`
	run(t, b.API(),
		step{"PUT /queues/%2F/dead", "", 201, ""},
		step{"PUT /queues/%2F/q", `{"arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-max-length": 1, "x-overflow": "reject-publish"}}`, 201, ""},
		step{"POST /exchanges/%2F/amq.default/publish", `{"routing_key": "q", "payload": "", "payload_encoding": "string", "properties": {"priority": 256}}`, 400, "priority"},
		step{"POST /exchanges/%2F/amq.default/publish", `{"routing_key": "q", "payload": "", "payload_encoding": "string", "properties": {"user_id": "other"}}`, 400, "user_id"},
		step{"POST /exchanges/%2F/amq.default/publish", `{"routing_key": "q", "payload": "/wA=", "payload_encoding": "base64", "properties": ` + properties + `}`, 200, `{"routed": true}`},
		step{"POST /exchanges/%2F/amq.default/publish", publication("q", "one too many"), 400, "full"},
		step{"POST /queues/%2F/q/get", get("ack"), 400, "ackmode"},
		step{"POST /queues/%2F/q/get", get("ack_requeue_true"), 200, `[{"exchange": "", "routing_key": "q", "redelivered": false, "message_count": 0,
			"payload": "/wA=", "payload_bytes": 2, "payload_encoding": "base64", "properties": ` + properties + `}]`},
		step{"POST /queues/%2F/q/get", get("reject_requeue_false"), 200, `"redelivered":true`},
		step{"POST /queues/%2F/q/get", get("ack_requeue_false"), 200, `[]`},
	)
	ch := b.Channel()
	if m, _, err := ch.Get("dead", true); err != nil || string(m.Body) != "\xff\x00" || m.MessageId != "m" || m.Headers["n"] != int64(1) {
		t.Errorf("over AMQP it is %+v, %v", m, err)
	}
	must(t, publish(ch, "", "q", amqp.Table{"odd": math.NaN()}))
	run(t, b.API(),
		step{"POST /queues/%2F/q/get", get("ack_requeue_false"), 200, `"odd":"NaN"`},
		step{"GET /overview?columns=queue_totals.messages", "", 200, `{"queue_totals": {"messages": 0}}`})
}

func TestClientsAreListedWithWhatTheyHold(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.API().AddUser("u", "management", "/")
	b.API().Do(http.MethodPut, "/queues/%2F/q", `{"arguments": {"x-single-active-consumer": true}}`)
	fill(b.API(), "q", 3)
	conn := b.DialAs("u", "u", "/")
	ch := channel(t, conn)
	must(t, ch.Qos(2, 0, false))
	consume(t, ch, "q")
	consume(t, b.Channel(), "q")
	run(t, b.API(), step{"GET /queues/%2F/q?columns=consumer_details.activity_status,consumer_details.channel_details.user", "", 200,
		`{"consumer_details": [{"activity_status": "single_active", "channel_details": {"user": "u"}}, {"activity_status": "waiting", "channel_details": {"user": "guest"}}]}`})
	own := b.APIAs("u", "u")
	run(t, own,
		step{"GET /connections?columns=user,channels,protocol,ssl", "", 200, `[{"user": "u", "channels": 1, "protocol": "AMQP 0-9-1", "ssl": false}]`},
		step{"GET /channels?columns=prefetch_count,messages_unacknowledged,consumer_count", "", 200, `[{"prefetch_count": 2, "messages_unacknowledged": 2, "consumer_count": 1}]`},
		step{"GET /consumers?columns=queue,ack_required", "", 200, `[{"queue": {"name": "q", "vhost": "/"}, "ack_required": true}]`},
		step{"GET /overview?columns=object_totals.connections,listeners", "", 200, `{"object_totals": {"connections": 1}}`})
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	request := own.Request(http.MethodDelete, path("connections", conn.LocalAddr().String()+" -> "+b.Addr("amqp")), "")
	request.Header.Set("X-Reason", "time to go")
	brokertest.Send(t, request)
	if err := testenv.Receive(t, closed); !strings.Contains(err.Reason, "time to go") {
		t.Errorf("the connection ended with %v", err)
	}
}

func TestBodiesHaveALimit(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t, func(c *broker.Config) { c.MaxMessageSize = 2 << 20 }).API()
	padded := `{"description": "` + strings.Repeat("x", 1<<20) + `"}`
	run(t, api,
		step{"PUT /vhosts/v", padded, 400, "over the limit of 1048576 bytes"},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("", strings.Repeat("x", 2<<20)), 200, ""},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("", strings.Repeat("x", 2<<20+1)), 400, "--max-message-size"})
	chunked := api.Request(http.MethodPut, "/vhosts/v", "")
	chunked.Body, chunked.GetBody, chunked.ContentLength = io.NopCloser(strings.NewReader(padded)), nil, -1
	if status, reply := brokertest.Send(t, chunked); !strings.Contains(reply, "over the limit") {
		t.Errorf("a body of unknown length gave %d %s", status, reply)
	}
}

func TestOtherSitesCannotWrite(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	for _, c := range []struct {
		header, value string
		status        int
	}{{"Sec-Fetch-Site", "cross-site", 403}, {"Origin", "https://example.com", 403}, {"Sec-Fetch-Site", "same-origin", 201}} {
		request := api.Request(http.MethodPut, "/vhosts/v", "")
		request.Header.Set(c.header, c.value)
		if status, reply := brokertest.Send(t, request); status != c.status {
			t.Errorf("%s: %s gave %d %s", c.header, c.value, status, reply)
		}
	}
}

func TestHealthChecksFailWhenTheyShould(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(c *broker.Config) { c.DiskFreeLimit, c.MaxConnections = math.MaxInt64, 1 })
	b.Dial()
	run(t, b.API(),
		step{"GET /health/checks/alarms", "", 503, `"resource":"disk"`},
		step{"GET /nodes?columns=disk_free_alarm,mem_alarm", "", 200, `[{"disk_free_alarm": true, "mem_alarm": false}]`},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("", ""), 503, "low on disk"},
		step{"GET /health/checks/port-listener/1", "", 503, `"missing":1`},
		step{"GET /health/checks/protocol-listener/amqp,amqps", "", 503, `"missing":["amqps"]`},
		step{"GET /health/checks/below-node-connection-limit", "", 503, "--max-connections"},
	)
}
