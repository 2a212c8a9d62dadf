package broker_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestAMessageOverTheSizeLimitIsRefused(t *testing.T) {
	for configured, limit := range map[int64]int{0: 16 << 20, 1000: 1000} {
		a := connectApp(t, brokertest.Start(t, func(c *broker.Config) { c.MaxMessageSize = configured })).confirming()
		a.queue("q")
		a.equal("at the limit", a.publish("", "q", amqp.Publishing{Body: make([]byte, limit)}), "ack")
		publisher := a.sibling()
		publisher.post("", "q", amqp.Publishing{Body: make([]byte, limit+1)})
		publisher.ended(amqp.PreconditionFailed, "--max-message-size")
		a.equal("size", len(a.take("q").Body), limit)
		a.equal("ready", a.ready("q"), 0)
	}
}

func TestAConnectionOverTheLimitIsRefusedUntilAnotherEnds(t *testing.T) {
	a := startApp(t, func(c *broker.Config) { c.MaxConnections = 2 })
	second := a.stranger()
	if conn, err := amqp.Dial(a.broker.URL("guest", "guest", "/")); err == nil {
		a.must(conn.Close())
		t.Fatal("a third connection was admitted")
	}
	a.must(second.conn.Close())
	a.stranger().sync()
}

func TestTablesNestSixtyFourDeep(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	table := amqp.Table{}
	for range 63 {
		table = amqp.Table{"in": table}
	}
	a.equal("at the limit", a.publish("", "q", amqp.Publishing{Headers: table}), "ack")
	table = amqp.Table{"in": table}
	a.refused(a.stranger().tryQueue("deep", table), amqp.FrameError, "64")
	a.post("", "q", amqp.Publishing{Headers: table})
	a.ended(amqp.FrameError, "64")
}

func TestATransactionHoldsAQuarterOfTheMemoryLimit(t *testing.T) {
	a := connectApp(t, brokertest.Start(t, func(c *broker.Config) { c.MemoryLimit = 128 << 20 }))
	a.queue("q")
	worker, m := a.sibling().transactional(), amqp.Publishing{Body: make([]byte, 1<<20)}
	for range 31 {
		worker.post("", "q", m)
	}
	worker.sync()
	for range 3 {
		_ = worker.Publish("", "q", false, false, m) // the channel may be closed by now
	}
	worker.ended(amqp.PreconditionFailed, "commit more often")
	a.equal("ready", a.ready("q"), 0)
}

func TestALimitThatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	for cause, config := range map[string]broker.Config{
		"--data-dir":         {},
		"--max-message-size": {DataDir: t.TempDir(), MaxMessageSize: 513 << 20},
		"negative":           {DataDir: t.TempDir(), MaxConnections: -1},
		"--amqp":             {DataDir: t.TempDir(), AMQP: "no port"},
	} {
		if _, err := broker.Open(config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that names %s", err, cause)
		}
	}
}
