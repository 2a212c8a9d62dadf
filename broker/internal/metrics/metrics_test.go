package metrics_test

import (
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/metrics"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/internal/testenv"
)

var must = testenv.Must

func scrape(t *testing.T, b *brokertest.Broker, target string) (status int, text string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+b.Addr("metrics")+target, nil)
	must(t, err)
	request.SetBasicAuth("guest", "guest")
	return brokertest.Send(t, request)
}

func expect(t *testing.T, b *brokertest.Broker, target string, lines ...string) {
	t.Helper()
	_, text := scrape(t, b, target)
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("%s lacks %s", target, line)
		}
	}
	if t.Failed() {
		t.Fatal(text)
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	b := brokertest.Start(t)
	const name = "odd \"name\"\\é"
	b.API().Do(http.MethodPut, "/vhosts/v", "")
	b.API().Do(http.MethodPut, brokertest.Path("queues", "v", name), "")
	ch, err := b.DialAs("guest", "guest", "v").Channel()
	must(t, err)
	for key, sizes := range map[string][]int{name: {100, 100, 101}, "nowhere": {5000}} {
		for _, size := range sizes {
			must(t, ch.Publish("", key, false, false, amqp.Publishing{Body: make([]byte, size)}))
		}
	}
	_, _, err = ch.Get(name, false)
	must(t, err)
	totals := []string{
		"rabbitmq_global_messages_received_total 4", "rabbitmq_global_messages_routed_total 3",
		"rabbitmq_global_messages_unroutable_dropped_total 1", "rabbitmq_global_messages_delivered_get_manual_ack_total 1",
		`rabbitmq_message_size_bytes_bucket{le="100"} 2`, `rabbitmq_message_size_bytes_bucket{le="1000"} 3`, "rabbitmq_message_size_bytes_sum 5301",
		"rabbitmq_queues_created_total 1", "rabbitmq_connections_opened_total 1",
	}
	expect(t, b, "/metrics", append(totals, "rabbitmq_queue_messages_ready 2", "rabbitmq_queue_messages_unacked 1", "rabbitmq_queues 1",
		"rabbitmq_connections 1", "rabbitmq_channels 1", "rabbitmq_global_publishers 1", "rabbitmq_alarms_free_disk_space_watermark 0")...)
	const labels = `{queue="odd \"name\"\\é",vhost="v"}`
	expect(t, b, "/metrics/detailed?family=queue_coarse_metrics&family=ra_metrics", "rabbitmq_detailed_queue_messages"+labels+" 3")
	expect(t, b, "/metrics/detailed?vhost=v", "rabbitmq_detailed_queue_consumers"+labels+" 0", "rabbitmq_detailed_queue_get_ack_total"+labels+" 1")
	for _, target := range []string{"/metrics", "/metrics/detailed?vhost=other"} {
		if _, text := scrape(t, b, target); strings.Contains(text, "odd") {
			t.Errorf("%s names the queue", target)
		}
	}
	if status, _ := scrape(t, b, "/metrics/detailed?family=misspelt"); status != http.StatusBadRequest {
		t.Errorf("an unknown family gave %d", status)
	}

	b.API().Do(http.MethodDelete, "/vhosts/v", "")
	expect(t, b, "/metrics", append(totals, "rabbitmq_queue_messages 0", "rabbitmq_queues_deleted_total 1")...)
}

func TestPerObjectHasASeriesForEachObjectInPlaceOfTheirSum(t *testing.T) {
	b := brokertest.Start(t)
	b.API().Do(http.MethodPut, "/queues/%2F/idle", `{"durable": true, "type": "quorum"}`)
	b.API().Do(http.MethodPut, "/queues/%2F/busy", "")
	b.API().Do(http.MethodPost, "/bindings/%2F/e/amq.direct/q/busy", `{"routing_key": "k"}`)
	conn := b.Dial()
	ch, err := conn.Channel()
	must(t, err)
	for _, key := range []string{"k", "k", "k", "nowhere"} {
		must(t, ch.Publish("amq.direct", key, false, false, amqp.Publishing{Body: []byte("body")}))
	}
	must(t, ch.Qos(2, 0, false))
	deliveries, err := ch.Consume("busy", "", false, false, false, false, nil)
	must(t, err)
	testenv.Receive(t, deliveries)
	testenv.Receive(t, deliveries)

	const busy = `{queue="busy",vhost="/"}`
	client := conn.LocalAddr().String() + " -> " + b.Addr("amqp")
	channel := `{channel="` + client + ` (1)",vhost="/"}`
	expect(t, b, "/metrics/per-object",
		"# TYPE rabbitmq_queue_messages_ready gauge", "# TYPE rabbitmq_channel_messages_published_total counter",
		"rabbitmq_queue_messages_ready"+busy+" 1", "rabbitmq_queue_messages_unacked"+busy+" 2", "rabbitmq_queue_messages_bytes"+busy+" 12",
		"rabbitmq_queue_consumers"+busy+" 1", `rabbitmq_queue_messages{queue="idle",vhost="/"} 0`,
		`rabbitmq_queue_info{membership="leader",queue="idle",queue_type="rabbit_quorum_queue",vhost="/"} 1`,
		`rabbitmq_exchange_messages_published_total{exchange="amq.direct",vhost="/"} 4`,
		"rabbitmq_consumer_prefetch"+channel+" 2", "rabbitmq_channel_messages_unroutable_dropped_total"+channel+" 1",
		`rabbitmq_connection_channels{channel="`+client+`",vhost="/"} 1`,
		"rabbitmq_queues 2", "rabbitmq_global_messages_received_total 4", "rabbitmq_unreachable_cluster_peers_count 0")
	expect(t, b, "/metrics/detailed?family=vhost_status&family=exchange_bindings&family=connection_churn_metrics&family=channel_metrics",
		`rabbitmq_cluster_vhost_status{vhost="/"} 1`, `rabbitmq_cluster_exchange_bindings{exchange="amq.direct",type="direct",vhost="/"} 1`,
		"rabbitmq_detailed_queues_created_total 2", "rabbitmq_detailed_channel_messages_unacked"+channel+" 2")

	// Prometheus refuses a scrape in which a name is described twice, and a sum beside its parts would be counted twice.
	for _, target := range []string{"/metrics", "/metrics/per-object", "/metrics/detailed", "/metrics/memory-breakdown"} {
		_, text := scrape(t, b, target)
		described := map[string]bool{}
		for _, found := range regexp.MustCompile(`(?m)^# TYPE (\w+)`).FindAllStringSubmatch(text, -1) {
			if described[found[1]] {
				t.Errorf("%s has %s twice", target, found[1])
			}
			described[found[1]] = true
		}
		if !described["rabbitmq_identity_info"] {
			t.Errorf("%s gave %s", target, text)
		}
	}
}

func TestAnAlarmShowsAndLeavesTheBrokerReadyForConsumers(t *testing.T) {
	b := brokertest.Start(t, func(c *broker.Config) { c.DiskFreeLimit = math.MaxInt64 })
	expect(t, b, "/metrics", "rabbitmq_alarms_free_disk_space_watermark 1", "rabbitmq_alarms_memory_used_watermark 0")
	if status, text := scrape(t, b, "/readyz"); status != http.StatusOK {
		t.Error(status, text)
	}
}

func TestAlertRulesNameOnlyMetricsThatExist(t *testing.T) {
	b := brokertest.Start(t)
	ch := b.Channel()
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	must(t, errors.Join(err, ch.Qos(1, 0, false)))
	_, err = ch.Consume("q", "", false, false, false, false, amqp.Table{"x-stream-consumer-name": "audit"})
	must(t, err)
	_, aggregated := scrape(t, b, "/metrics")
	_, detailed := scrape(t, b, "/metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count")
	rules, err := os.ReadFile("../../../charts/warren/alerts.yaml")
	must(t, err)
	names := regexp.MustCompile(`\b(rabbitmq|warren)_\w+`).FindAllString(string(rules), -1)
	if len(names) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range names {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(aggregated + detailed) {
			t.Errorf("an alert rule names %s, which does not exist", name)
		}
	}
}

func TestANodeWithoutAnEngineIsAliveAndIdentifiesItself(t *testing.T) {
	handler := metrics.Handler(metrics.Source{
		Node: &node.Node{
			Name: "warren@n", DiskFree: func() int64 { return 1 }, CertificateExpiry: func() time.Time { return time.Time{} },
			Cluster: func() node.Cluster { return node.Cluster{Peers: []string{"n"}} },
		},
		Engine: func() *engine.Engine { return nil },
		Ready:  func() error { return errors.New("no leader") },
	})
	for target, want := range map[string]struct {
		status int
		text   string
	}{
		"/healthz":                  {200, "ok"},
		"/readyz":                   {503, "no leader"},
		"/metrics":                  {200, `rabbitmq_identity_info{rabbitmq_cluster="warren@n",rabbitmq_endpoint="aggregated",rabbitmq_node="warren@n"} 1`},
		"/metrics/per-object":       {200, `rabbitmq_endpoint="per-object"`},
		"/metrics/memory-breakdown": {200, "\nrabbitmq_memory_other_erlang_process_bytes "},
		"/metrics/detailed":         {200, `rabbitmq_endpoint="detailed"`},
	} {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, target, nil))
		if recorder.Code != want.status || !strings.Contains(recorder.Body.String(), want.text) {
			t.Errorf("%s gave %d %s", target, recorder.Code, recorder.Body)
		}
	}
}
