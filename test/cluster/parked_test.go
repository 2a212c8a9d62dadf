package cluster

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestParkedMessagesAndALargeTransactionOutliveTheirLeader(t *testing.T) {
	t.Parallel()
	const rejected, published = 5, 40
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	ch := c.channel(leader)
	fill(t, ch, "payments", false, amqp.Table{"x-dead-letter-exchange": "missing"}, rejected)

	ch = c.channel(leader)
	testenv.Must(t, ch.Tx())
	for range rejected {
		d, _, err := ch.Get("payments", false)
		testenv.Must(t, errors.Join(err, d.Reject(false)))
	}
	for range published {
		testenv.Must(t, ch.Publish("", "payments", false, false, amqp.Publishing{Body: make([]byte, 128<<10)}))
	}
	testenv.Must(t, ch.TxCommit())

	c.stop(leader)
	var payments, parked struct {
		Messages int
		Parked   int `json:"messages_parked"`
	}
	testenv.Eventually(t, "another node has them all", func() bool {
		fetch(c.api((leader+1)%3)+"/api/queues/%2F/payments", &payments)
		fetch(c.api((leader+1)%3)+"/api/queues/%2F/warren.parked", &parked)
		return payments.Messages == published && payments.Parked == rejected && parked.Messages == rejected
	})
}
