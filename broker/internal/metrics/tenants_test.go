package metrics_test

import (
	"net/http"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestImportsAndTheirMessagesAreCounted(t *testing.T) {
	b := brokertest.Start(t)
	const full = `{"durable": true, "arguments": {"x-max-length": 0, "x-overflow": "reject-publish"}}`
	api := b.API()
	api.Do(http.MethodPut, "/vhosts/importer", "")
	for queue, settings := range map[string]string{"roomy": "", "full": full, "warren.parked": full} {
		api.Do(http.MethodPut, "/queues/importer/"+queue, settings)
	}
	for _, queue := range []string{"roomy", "full"} {
		api.Do(http.MethodPost, "/warren/imports/importer", `{"source_vhost": "/", "source": "amq.fanout", "destination": "`+queue+`"}`)
	}
	api.Do(http.MethodPost, "/exchanges/%2F/amq.fanout/publish", `{"routing_key": "", "payload": "", "payload_encoding": "string"}`)
	expect(t, b, "/metrics", "warren_imports 2", "warren_messages_imported_total 2", "warren_imported_messages_dropped_total 1")
	api.Do(http.MethodDelete, "/vhosts/importer", "")
	expect(t, b, "/metrics", "warren_imports 0", "warren_messages_imported_total 2")
}

func TestBlockedVhostsAreCountedAndNotNamed(t *testing.T) {
	b := brokertest.Start(t)
	b.API().Do(http.MethodPut, "/vhosts/hoarder", "")
	expect(t, b, "/metrics", `warren_vhosts_blocked{reason="max-bytes"} 0`)
	b.API().Do(http.MethodPut, "/vhost-limits/hoarder/max-bytes", `{"value": 0}`)
	expect(t, b, "/metrics", `warren_vhosts_blocked{reason="max-bytes"} 1`, `warren_vhosts_blocked{reason="disk"} 0`,
		`warren_vhosts_blocked{reason="memory"} 0`, `warren_vhosts_blocked{reason="importer"} 0`, "rabbitmq_alarms_free_disk_space_watermark 0")
}
