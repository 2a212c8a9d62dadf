package chart

import (
	"strings"
	"testing"
)

type alert struct{ Alert, Expr string }

func alerts(t *testing.T) (all []alert) {
	t.Helper()
	var file struct {
		Groups []struct{ Rules []alert }
	}
	read(t, "charts/warren/alerts.yaml", &file)
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("alerts.yaml has no rule")
	}
	return all
}

func TestBrokerServesEveryMetricThatAnAlertUses(t *testing.T) {
	served := brokerMetrics(t)
	for _, rule := range alerts(t) {
		expectServed(t, served, rule.Expr)
	}
}

func TestAlertsFireAndEndAsTheCasesSay(t *testing.T) {
	promtool(t, "test", "rules", "alert-cases.yaml")
}

func TestEveryAlertHasAFiringAndAQuietCase(t *testing.T) {
	var cases struct {
		Tests []struct {
			Checks []struct {
				Expr    string
				Samples []any `json:"exp_samples"`
			} `json:"promql_expr_test"`
		}
	}
	read(t, "test/chart/alert-cases.yaml", &cases)
	named := map[string]bool{}
	for _, rule := range alerts(t) {
		if named[rule.Alert] {
			t.Errorf("%s is defined twice", rule.Alert)
		}
		named[rule.Alert] = true
		var fires, quiet bool
		for _, test := range cases.Tests {
			for _, check := range test.Checks {
				if strings.Contains(check.Expr, `ALERTS{alertname="`+rule.Alert+`"`) {
					fires = fires || len(check.Samples) > 0 && strings.Contains(check.Expr, `alertstate="firing"`)
					quiet = quiet || len(check.Samples) == 0
				}
			}
		}
		if !fires || !quiet {
			t.Errorf("%s has a case in which it fires: %t; one in which it is quiet: %t", rule.Alert, fires, quiet)
		}
	}
}
