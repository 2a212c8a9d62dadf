package chart

import (
	"io"
	"log/slog"
	"net/http"
	"os/exec"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func TestBrokerServesEveryMetricThatAnAlertUses(t *testing.T) {
	metrics := "http://guest:guest@" + brokerWithAQueue(t).Addr("metrics") + "/metrics"
	served := scrape(t, metrics) + scrape(t, metrics+"/detailed?family=queue_coarse_metrics&family=queue_consumer_count")

	var alerts struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	read(t, "charts/warren/alerts.yaml", &alerts)
	checked, named := 0, map[string]bool{}
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			if named[rule.Alert] {
				t.Errorf("%s is defined twice", rule.Alert)
			}
			named[rule.Alert] = true
			for _, name := range regexp.MustCompile(`(rabbitmq|warren)_\w+`).FindAllString(rule.Expr, -1) {
				checked++
				if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(served) {
					t.Errorf("%s uses %s, which the broker does not serve", rule.Alert, name)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("alerts.yaml names no metric")
	}
}

func TestAlertsFireAndEndAsTheCasesSay(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "alert-cases.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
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
	if _, err := channel.QueueDeclare("orders", true, false, false, false, nil); err != nil {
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
