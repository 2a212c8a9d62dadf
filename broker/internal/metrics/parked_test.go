package metrics_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestParkedMessagesAreCountedByReasonAndShownWhileTheyWait(t *testing.T) {
	b := brokertest.Start(t)
	expect(t, b, "/metrics", "warren_parked_messages 0", `warren_messages_parked_total{reason="no-route"} 0`, "warren_panics_total 0")
	ch := b.Channel()
	for queue, exchange := range map[string]string{"orders": "amq.direct", "mail": "missing"} {
		_, err := ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-max-length": 0, "x-dead-letter-exchange": exchange})
		must(t, err)
	}
	for _, queue := range []string{"orders", "mail", "orders"} {
		must(t, ch.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	}
	must(t, ch.Close())
	byOrigin := []string{`warren_queue_messages_parked{queue="orders",vhost="/"} 2`, `warren_queue_messages_parked{queue="mail",vhost="/"} 1`}
	expect(t, b, "/metrics", "warren_parked_messages 3", "# TYPE warren_messages_parked_total counter",
		`warren_messages_parked_total{reason="no-route"} 2`, `warren_messages_parked_total{reason="no-exchange"} 1`,
		`warren_messages_parked_total{reason="cycle"} 0`)
	expect(t, b, "/metrics/per-object", byOrigin...)

	b.RestartWithoutHandover()
	expect(t, b, "/metrics", "warren_parked_messages 3")
	expect(t, b, "/metrics/detailed?family=queue_coarse_metrics", byOrigin...)
	b.API().Do(http.MethodDelete, "/queues/%2F/warren.parked/contents", "")
	expect(t, b, "/metrics", "warren_parked_messages 0")
}

func TestDamageShowsAcrossRestartsUntilItsFileIsDeleted(t *testing.T) {
	b := brokertest.Start(t)
	b.API().Do(http.MethodPut, "/queues/%2F/q", `{"durable": true}`)
	b.API().Do(http.MethodPut, "/queues/%2F/brief", `{"durable": true, "arguments": {"x-max-length": 1}}`)
	ch := b.Channel()
	// More than the log holds, and half of it dropped, so that the first ones are copied to a backlog file.
	for i := range 80 {
		must(t, ch.Publish("", []string{"brief", "q"}[i%2], false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: fmt.Appendf(make([]byte, 1<<20), "parcel %d.", i)}))
	}
	must(t, ch.Close())
	testenv.Eventually(t, "the log's first segment is gone", func() bool { return !strings.HasSuffix(filesLike(t, b, "*.log")[0], "0000001.log") })
	expect(t, b, "/metrics", "warren_messages_damaged_total 0", "warren_store_damaged_files 0")
	must(t, b.Close())
	for _, file := range filesLike(t, b, "*.backlog") {
		data, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, bytes.Replace(data, []byte("parcel 1."), []byte("parcel ?."), 1), 0o600))
	}

	b.RestartWithoutHandover()
	ch = b.Channel()
	for range 3 {
		_, _, err := ch.Get("q", true)
		must(t, err)
	}
	expect(t, b, "/metrics", "warren_messages_damaged_total 1", "warren_store_damaged_files 1")
	b.RestartWithoutHandover()
	expect(t, b, "/metrics", "warren_messages_damaged_total 0", "warren_store_damaged_files 1")
	if _, problems := b.API().Call(http.MethodGet, "/warren/problems", ""); !strings.Contains(problems, "1 file that it set aside as damaged") {
		t.Errorf("the problems are %s", problems)
	}
	must(t, os.Remove(filesLike(t, b, "*.damaged")[0]))
	expect(t, b, "/metrics", "warren_store_damaged_files 0")
}

func filesLike(t *testing.T, b *brokertest.Broker, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(b.Config.DataDir, pattern))
	if len(files) == 0 {
		t.Fatalf("the data folder has no %s (%v)", pattern, err)
	}
	return files
}
