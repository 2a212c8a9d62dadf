package cluster

import (
	"fmt"
	"io"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// backlogOf declares a queue and fills it with numbers, of which only each tenth is persistent.
func backlogOf(t *testing.T, connection *amqp.Connection, queue string, durable bool, count int) *amqp.Channel {
	t.Helper()
	ch, err := connection.Channel()
	testenv.Must(t, err)
	_, err = ch.QueueDeclare(queue, durable, false, false, false, nil)
	testenv.Must(t, err)
	for number := range count {
		m := amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte(strconv.Itoa(number))}
		if number%10 == 0 {
			m.DeliveryMode = amqp.Persistent
		}
		testenv.Must(t, ch.Publish("", queue, false, false, m))
	}
	_, _, err = ch.Get(queue, false)
	testenv.Must(t, err)
	return ch
}

// expectNumbers checks that a queue has each step-th number below count, in order, and that so many of the first are flagged.
func expectNumbers(t *testing.T, connection *amqp.Connection, queue string, count, step, flagged int) {
	t.Helper()
	ch, err := connection.Channel()
	testenv.Must(t, err)
	deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
	testenv.Must(t, err)
	for number := 0; number < count; number += step {
		if d := testenv.Receive(t, deliveries); string(d.Body) != strconv.Itoa(number) || d.Redelivered != (number < flagged) {
			t.Fatalf("%s has %s, redelivered %t, in place of %d", queue, d.Body, d.Redelivered, number)
		}
	}
}

func TestARollingRestartKeepsTransientMessagesAndFlagsOnlyWhatWasDelivered(t *testing.T) {
	t.Parallel()
	const count = 20_000
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	backlogOf(t, c.dial(leader), "durable", true, count)
	backlogOf(t, c.dial((leader+1)%3), "passing", false, count)
	for range 3 {
		c.stop(leader)
		c.start(leader)
		leader = c.settle()
	}
	expectNumbers(t, c.dial(leader), "durable", count, 1, 1)
	expectNumbers(t, c.dial(leader), "passing", count, 1, 1)
}

func TestStoppingAllNodesAtOnceKeepsTransientMessages(t *testing.T) {
	t.Parallel()
	const count = 1000
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	backlogOf(t, c.dial(leader), "q", true, count)
	c.stopAll()
	c.start(0, 1, 2)
	expectNumbers(t, c.dial(c.settle()), "q", count, 1, 1)
}

func TestARecoveredSurvivorFlagsEveryMessage(t *testing.T) {
	t.Parallel()
	const count = 20_000
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	backlogOf(t, c.dial(leader), "q", true, count)
	c.stop(leader, (leader+1)%3, (leader+2)%3)
	testenv.Must(t, broker.Recover(c.configs[leader].DataDir, io.Discard))
	c.configs[leader] = c.alone(leader)
	c.start(leader)
	expectNumbers(t, c.dial(leader), "q", count, 10, count)
}

func TestAClusterRecoveredByItsFlagFlagsEveryMessage(t *testing.T) {
	t.Parallel()
	const count = 5_000
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	backlogOf(t, c.dial(leader), "q", true, count)
	c.stop(leader, (leader+1)%3, (leader+2)%3)
	for node := range 3 {
		if c.configs[node].RecoverFrom = fmt.Sprint(leader, ":1"); node != leader {
			c.configs[node].DataDir = t.TempDir()
		}
	}
	c.start(0, 1, 2)
	expectNumbers(t, c.dial(c.settle()), "q", count, 10, count)
}
