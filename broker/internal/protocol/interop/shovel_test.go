package interop

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAShovelRunsOnTheLeaderAloneAndGoesOnAfterAFailover(t *testing.T) {
	source := start(t)
	leader, followers := elect(t, startCluster(t))
	publisher := source.bindQueue("a", "#", nil)
	publish := func(first int) {
		for n := range 100 {
			testenv.Must(t, publisher.Publish("", "a", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(first + n))}))
		}
	}
	followers[0].api("PUT", "/parameters/shovel/%2F/s",
		fmt.Sprintf(`{"value": {"src-uri": "amqp://%s", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}}`, source.Addr("amqp")))
	publish(0)
	testenv.Eventually(t, "the shovel has forwarded", func() bool { return followers[1].list("/shovels")[0]["forwarded"] != 0.0 })
	equal(t, "the source's consumers", len(source.list("/consumers")), 1)

	testenv.Must(t, leader.Close())
	publish(100)
	_, followers = elect(t, followers)
	testenv.Eventually(t, "the source is empty", func() bool { return source.list("/queues")[0]["messages"] == 0.0 })
	deliveries, err := followers[0].channel().Consume("b", "", true, false, false, false, nil)
	testenv.Must(t, err)
	for next := 0; next < 200; {
		n, _ := strconv.Atoi(string(testenv.Receive(t, deliveries).Body))
		if n > next {
			t.Fatalf("message %d came before %d", n, next)
		}
		next = max(next, n+1)
	}
}
