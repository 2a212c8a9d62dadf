package chart

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/testenv"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

type dashboard struct {
	Templating struct {
		List []struct{ Query string }
	}
	Panels []struct {
		Targets []struct{ Expr string }
	}
}

// dashboardQueries gives the queries of the panels and of the variables, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var d dashboard
	read(t, "charts/warren/dashboard.json", &d)
	for _, variable := range d.Templating.List {
		if match := regexp.MustCompile(`^label_values\((.*), \w+\)$`).FindStringSubmatch(variable.Query); match != nil {
			queries = append(queries, match[1])
		}
	}
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "2m"))
		}
	}
	if len(queries) == 0 {
		t.Fatal("dashboard.json has no query")
	}
	return queries
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testenv.Must(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "check", "rules", file)
}

func TestEveryMetricOfTheDashboardIsServed(t *testing.T) {
	ofBroker, ofOperator := brokerMetrics(t), operatorMetrics(t)
	for _, query := range dashboardQueries(t) {
		if strings.Contains(query, `job="warren-operator"`) {
			expectServed(t, ofOperator, query)
		} else {
			expectServed(t, ofBroker, query)
		}
	}
}

// operatorMetrics is what a real operator serves once it has had some work.
func operatorMetrics(t *testing.T) string {
	t.Helper()
	server, err := apiserver.Start(t.Context())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, server.Stop()) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	address := listener.Addr().String()
	listener.Close()

	controllerlog.SetLogger(logr.Discard())
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- controllers.Run(ctx, server.Config, controllers.Options{MetricsAddress: address, ProbeAddress: "0"})
	}()
	defer func() {
		stop()
		testenv.Must(t, testenv.Receive(t, ended))
	}()

	queue := &v1beta1.Queue{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "orders"}}
	testenv.Must(t, server.Client.Create(ctx, queue))
	testenv.Eventually(t, "the operator has seen the Queue", func() bool {
		return server.Client.Get(ctx, client.ObjectKeyFromObject(queue), queue) == nil && len(queue.Status.Conditions) > 0
	})
	return scrape(t, "http://"+address+"/metrics")
}

func TestDashboardIsAConfigMapForGrafanasSidecar(t *testing.T) {
	for _, off := range []string{"", "monitoring: {dashboard: null}"} {
		if found := objectsOf[corev1.ConfigMap](t, render(t, off), "ConfigMap"); len(found) > 0 {
			t.Errorf("the values %q give the ConfigMap %s", off, found[0].Name)
		}
	}
	for values, label := range map[string]string{
		"monitoring: {dashboard: {enabled: true}}":                     "grafana_dashboard",
		`monitoring: {dashboard: {enabled: true, labels: {own: "1"}}}`: "own",
	} {
		found := objectsOf[corev1.ConfigMap](t, render(t, values), "ConfigMap")
		if len(found) != 1 || found[0].Labels[label] != "1" {
			t.Fatalf("the values %q give %d ConfigMaps, want one with the label %s", values, len(found), label)
		}
		var d dashboard
		if err := json.Unmarshal([]byte(found[0].Data["warren.json"]), &d); err != nil || len(d.Panels) == 0 {
			t.Errorf("the ConfigMap has %d panels (error: %v)", len(d.Panels), err)
		}
	}
}
