package metrics_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestShovelsAreCountedByStateAndOneByOne(t *testing.T) {
	b := brokertest.Start(t)
	api := b.API()
	api.Do(http.MethodPut, "/queues/%2F/a", `{"durable": true}`)
	api.Do(http.MethodPut, "/queues/%2F/b", `{"durable": true, "arguments": {"x-max-length": 1, "x-overflow": "reject-publish"}}`)
	for range 2 {
		api.Do(http.MethodPost, "/exchanges/%2F/amq.default/publish", `{"routing_key": "a", "payload": "", "payload_encoding": "string"}`)
	}
	api.Do(http.MethodPut, "/parameters/shovel/%2F/s", `{"value": {"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}}`)
	testenv.Eventually(t, "the shovel is blocked", func() bool { return strings.Contains(api.Do(http.MethodGet, "/shovels", ""), "is full") })
	expect(t, b, "/metrics", `rabbitmq_shovel_dynamic{status="running"} 1`, `rabbitmq_shovel_dynamic{status="terminated"} 0`, "warren_shovels_blocked 1")
	expect(t, b, "/metrics/detailed?family=shovel_metrics", `warren_shovel_up{shovel="s",vhost="/"} 0`,
		`warren_shovel_messages_forwarded_total{shovel="s",vhost="/"} 1`, `warren_shovel_messages_pending{shovel="s",vhost="/"} 1`)
}
