package metrics_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

var namingPaths = []string{"/metrics/detailed", "/metrics/per-object", "/metrics/detailed?family=queue_coarse_metrics&vhost=ns.shop&vhost=ns.bank"}

func scrapeAs(t *testing.T, b *brokertest.Broker, user, password, target string) (status int, text string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+b.Addr("metrics")+target, nil)
	must(t, err)
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	return brokertest.Send(t, request)
}

// startTenants gives a shop and a bank, each with a vhost, a limit, a user, a queue, an exchange and a channel.
func startTenants(t *testing.T) *brokertest.Broker {
	b := brokertest.Start(t)
	for _, name := range []string{"shop", "bank"} {
		vhost := "ns." + name
		b.API().Do(http.MethodPut, "/vhosts/"+vhost, "")
		b.API().Do(http.MethodPut, "/vhost-limits/"+vhost+"/max-queues", `{"value": 9}`)
		b.API().Do(http.MethodPut, "/queues/"+vhost+"/"+name+"-queue", "")
		b.API().Do(http.MethodPut, "/exchanges/"+vhost+"/"+name+"-exchange", "")
		b.API().AddUser(name, "management", vhost)
		_, err := b.DialAs(name, name, vhost).Channel()
		must(t, err)
	}
	return b
}

func TestWithoutALoginNoPathNamesATenant(t *testing.T) {
	b := startTenants(t)
	b.API().AddUser("untagged", "", "ns.shop")
	for _, target := range []string{"/metrics", "/metrics/memory-breakdown", "/cluster", "/healthz", "/readyz"} {
		if status, text := scrapeAs(t, b, "", "", target); status != http.StatusOK || strings.Contains(text, "shop") {
			t.Errorf("%s gave %d %s", target, status, text)
		}
	}
	for _, target := range namingPaths {
		for _, login := range [][2]string{{}, {"shop", "wrong"}, {"untagged", "untagged"}} {
			if status, text := scrapeAs(t, b, login[0], login[1], target); status != http.StatusUnauthorized || strings.Contains(text, "shop") {
				t.Errorf("%s as %q gave %d %s", target, login, status, text)
			}
		}
	}
}

func TestATenantScrapesItsOwnObjectsAndAMonitorAll(t *testing.T) {
	b := startTenants(t)
	b.API().AddUser("prometheus", "monitoring")
	for _, target := range namingPaths {
		if _, text := scrapeAs(t, b, "shop", "shop", target); !strings.Contains(text, `queue="shop-queue"`) || strings.Contains(text, "bank") {
			t.Errorf("%s gave the shop %s", target, text)
		}
		if _, text := scrapeAs(t, b, "prometheus", "prometheus", target); !strings.Contains(text, `queue="shop-queue"`) || !strings.Contains(text, `queue="bank-queue"`) {
			t.Errorf("%s gave the monitor %s", target, text)
		}
	}

	// As in the management API, a connection in the same vhost shows only to its own user.
	b.API().AddUser("neighbour", "management", "ns.shop")
	client := b.DialAs("neighbour", "neighbour", "ns.shop").LocalAddr().String() + " ->"
	for user, want := range map[string]bool{"neighbour": true, "prometheus": true, "shop": false} {
		if _, text := scrapeAs(t, b, user, user, "/metrics/per-object"); strings.Contains(text, client) != want {
			t.Errorf("whether %s sees the neighbour's connection should be %v", user, want)
		}
	}
}
