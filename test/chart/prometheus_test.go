package chart

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// notAMetric matches the parts of a query that name no metric: matchers, ranges, lists of labels, functions and keywords.
var notAMetric = regexp.MustCompile(`\{[^}]*\}|\[[^]]*\]|\b(\w+ by|on) \([^)]*\)|\w+\(|\b(and|or|unless|offset \w+)\b`)

// expectServed checks that a scrape has every metric of a query. Prometheus makes the series "up" itself, and
// kube-state-metrics those of Kubernetes.
func expectServed(t *testing.T, scraped, query string) {
	t.Helper()
	names := regexp.MustCompile(`[a-z]\w+`).FindAllString(notAMetric.ReplaceAllString(query, " "), -1)
	if len(names) == 0 {
		t.Errorf("found no metric in %s", query)
	}
	for _, name := range names {
		if name != "up" && !strings.HasPrefix(name, "kube_") && !regexp.MustCompile(`(?m)^`+name+`[ {]`).MatchString(scraped) {
			t.Errorf("%s is not served, and is used in %s", name, query)
		}
	}
}

// brokerMetrics is what the chart's ServiceMonitors scrape from a real broker.
func brokerMetrics(t *testing.T) string {
	t.Helper()
	metrics := "http://guest:guest@" + brokerWithAQueue(t).Addr("metrics") + "/metrics"
	return scrape(t, metrics) + scrape(t, metrics+"/detailed?family=queue_coarse_metrics&family=queue_consumer_count")
}

func brokerWithAQueue(t *testing.T) *broker.Broker {
	t.Helper()
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: "127.0.0.1:0", Metrics: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	connection, err := amqp.Dial("amqp://guest:guest@" + b.Addr("amqp"))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		t.Fatal(err)
	}
	// A stream with a named consumer has every metric that a queue can have.
	_, declared := channel.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	limited := channel.Qos(1, 0, false)
	_, consumed := channel.Consume("orders", "", false, false, false, false, amqp.Table{"x-stream-consumer-name": "audit"})
	if err := errors.Join(declared, limited, consumed); err != nil {
		t.Fatal(err)
	}
	return b
}

func scrape(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s (error: %v)", url, response.Status, err)
	}
	return string(body)
}
