package broker_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

type vhostView struct {
	Bytes   int `json:"message_bytes"`
	Blocked bool
	Reason  string `json:"blocked_reason"`
}

func (a *app) viewVhost() (view vhostView) {
	a.t.Helper()
	a.broker.API().Get(brokertest.Path("vhosts", a.vhost()), &view)
	return view
}

func (a *app) limitBytes(bytes string) {
	a.t.Helper()
	a.broker.API().Do(http.MethodPut, brokertest.Path("vhost-limits", a.vhost(), "max-bytes"), `{"value": `+bytes+`}`)
}

func TestAVhostAtItsLimitOfBytesBlocksOnlyItsOwnPublishersUntilAFifthIsDrained(t *testing.T) {
	const reason = "vhost 'hoarder' has reached its limit of 10 bytes (max-bytes)"
	a := startApp(t)
	hoarder := a.in("hoarder")
	hoarder.queue("q")
	hoarder.limitBytes("10")
	hoarder.send("q", "0 1 2 3 4 5 6 7 8")
	a.equal("below the limit", hoarder.viewVhost(), vhostView{Bytes: 9})
	hoarder.send("q", "9")
	a.restart()
	hoarder, consumer := a.in("hoarder"), a.in("hoarder")
	a.equal("at the limit", hoarder.viewVhost(), vhostView{10, true, reason})

	notices := hoarder.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	confirm := hoarder.post("", "q", persistent("a"))
	a.equal("notice", testenv.Receive(t, notices), amqp.Blocking{Active: true, Reason: reason})
	status, reply := a.broker.API().Call(http.MethodPost, "/exchanges/hoarder/amq.default/publish", `{"routing_key": "q", "payload": "b", "payload_encoding": "string"}`)
	a.equal("an HTTP publish gives "+reply, status == http.StatusServiceUnavailable && strings.Contains(reply, reason), true)
	a.queue("q")
	a.equal("another vhost's publish", a.send("q", "fine"), "ack")
	a.broker.API().Do(http.MethodGet, "/health/checks/alarms", "")

	first, second := consumer.take("q"), consumer.take("q")
	a.must(first.Ack(false))
	consumer.sync()
	a.equal("just below the limit, with one unacknowledged", consumer.viewVhost(), vhostView{9, true, reason})
	a.must(second.Ack(false))
	a.equal("still blocked", testenv.Receive(t, notices).Active, false)
	a.equal("the blocked message is confirmed", a.acked(confirm), true)
	consumer.drains("q", "2 3 4 5 6 7 8 9 a")
}

func TestAChangedLimitOfBytesActsAtOnce(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "0123456789")
	for _, step := range []struct {
		limit   string
		blocked bool
	}{{"10", true}, {"11", false}, {"0", true}, {"-1", false}, {"5", true}} {
		a.limitBytes(step.limit)
		a.equal("blocked with the limit "+step.limit, a.viewVhost().Blocked, step.blocked)
	}
	a.callAPI(http.MethodDelete, "vhost-limits/%2F/max-bytes", "")
	a.equal("without a limit", a.send("q", "more"), "ack")
}

func TestTheReasonOfABlockFitsAFrameWhateverTheVhostsName(t *testing.T) {
	a := startApp(t).in("v" + strings.Repeat("я", 127))
	a.limitBytes("0")
	notices := a.conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	a.post("", "q", persistent("blocked"))
	reason := testenv.Receive(t, notices).Reason
	a.equal(reason, strings.HasSuffix(reason, "я' has reached its limit of 0 bytes (max-bytes)"), true)
}

func TestAnImporterAtItsLimitOfBytesHasItsMessagesParkedAndCanMoveThemBack(t *testing.T) {
	orders, billing := startTeams(t, "direct", nil)
	billing.importing("invoices", orders, "")
	billing.importing("latest", orders, "latest", amqp.Table{"x-max-length": 1})
	billing.importing("consumed", orders, "consumed")
	deliveries := billing.subscribe("consumed", nil)
	billing.limitBytes("3")
	orders.announce("latest", "a")
	orders.equal("outcomes", orders.announce("", "1 2 3 4 5 6 7"), "ack ack ack ack ack ack ack")
	billing.equal("queued and parked", []int{billing.ready("invoices"), billing.ready(parked)}, []int{2, 5})
	orders.announce("latest", "b")
	orders.announce("consumed", "c")
	billing.must(billing.receives(deliveries, "c").Ack(false))
	billing.drains("latest", "b")

	billing.drains("invoices", "1 2")
	orders.announce("", "8")
	billing.drains("invoices", "8")
	billing.equal("what is parked blocks the importer, and the exporter", []bool{billing.viewVhost().Blocked, orders.viewVhost().Blocked}, []bool{true, false})
	status, _ := billing.broker.API().Call(http.MethodPost, "/warren/queues/billing/warren.parked/copy", `{"to": {"origin": true}}`)
	billing.equal("a copy", status, http.StatusServiceUnavailable)
	billing.callAPI(http.MethodPost, "warren/queues/billing/warren.parked/move", `{"to": {"origin": true}}`)
	billing.drains("invoices", "3 4 5 6 7")
	billing.equal("drained", billing.viewVhost(), vhostView{})
}
