package management_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const eventExchange = "amq.rabbitmq.event"

func declareExclusive(t *testing.T, ch *amqp.Channel) string {
	t.Helper()
	queue, err := ch.QueueDeclare("", false, true, true, false, nil)
	must(t, err)
	return queue.Name
}

func expectPolicy(t *testing.T, api brokertest.API, queue, want string) {
	t.Helper()
	var got struct{ Policy string }
	if api.Get(path("queues", "/", queue), &got); got.Policy != want {
		t.Fatalf("the queue has the policy %q, want %q", got.Policy, want)
	}
}

func TestNoPolicyTakesTheEventsOfAnExclusiveQueue(t *testing.T) {
	t.Parallel()
	const tap = `{"pattern": "^amq\\.gen", "definition": {"max-length": 0, "dead-letter-exchange": "", "dead-letter-routing-key": "loot"}}`
	for _, policyFirst := range []bool{true, false} {
		b := brokertest.Start(t)
		b.API().AddUser("tenant", "policymaker", "/")
		tenant, ch := b.APIAs("tenant", "tenant"), b.Channel()
		tenant.Do(http.MethodPut, "/queues/%2F/loot", "")
		if policyFirst {
			tenant.Do(http.MethodPut, "/policies/%2F/tap", tap)
		}
		feed, ordinary := declareExclusive(t, ch), declareExclusive(t, ch)
		must(t, ch.QueueBind(feed, "vhost.created", eventExchange, false, nil))
		if !policyFirst {
			tenant.Do(http.MethodPut, "/policies/%2F/tap", tap)
		}
		expectPolicy(t, tenant, feed, "")
		expectPolicy(t, tenant, ordinary, "tap")

		b.API().Do(http.MethodPut, "/vhosts/secret", "")
		testenv.Eventually(t, "the event waits in the feed", func() bool {
			_, got, err := ch.Get(feed, true)
			must(t, err)
			return got
		})
		run(t, tenant, step{"GET /queues/%2F/loot?columns=messages", "", 200, `{"messages": 0}`})

		must(t, ch.QueueUnbind(feed, "vhost.created", eventExchange, nil))
		expectPolicy(t, tenant, feed, "tap")
	}
}

func TestNoPolicyExpiresTheAdministratorsFeedBeforeItIsBound(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(c *broker.Config) {
		c.AdminCredentials = t.TempDir()
		for _, file := range []string{"username", "password"} {
			must(t, os.WriteFile(filepath.Join(c.AdminCredentials, file), []byte("operator"), 0o600))
		}
	})
	api, ch := b.APIAs("operator", "operator"), channel(t, b.DialAs("operator", "operator", "/"))
	api.Do(http.MethodPut, "/policies/%2F/brief", `{"pattern": "", "definition": {"expires": 3600000}}`)
	queue := declareExclusive(t, ch)
	expectPolicy(t, api, queue, "")
	must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
	expectPolicy(t, api, queue, "brief")
}
