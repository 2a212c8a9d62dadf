package metrics_test

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestAStreamsOffsetsAndItsNamedConsumersLagAreScraped(t *testing.T) {
	b := brokertest.Start(t)
	b.API().Do(http.MethodPut, "/queues/%2F/log", `{"durable": true, "type": "stream"}`)
	ch := b.Channel()
	for range 3 {
		must(t, ch.Publish("", "log", false, false, amqp.Publishing{}))
	}
	must(t, ch.Qos(1, 0, false))
	_, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": 1, "x-stream-consumer-name": `a"b`})
	must(t, err)
	const stream, consumer = `{queue="log",vhost="/"} `, `{consumer="a\"b",queue="log",vhost="/"} `
	expect(t, b, "/metrics/detailed?family=queue_coarse_metrics", "warren_stream_first_offset"+stream+"0", "warren_stream_next_offset"+stream+"3",
		"warren_stream_consumer_offset"+consumer+"1", "warren_stream_consumer_lag"+consumer+"2", "warren_stream_consumer_running"+consumer+"1",
		"rabbitmq_detailed_queue_messages"+stream+"3")
}
