package broker_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/testenv"
)

// watcher reads a tail only when it is asked to.
type watcher struct {
	*app
	response *http.Response
	lines    *json.Decoder
}

func tailPath(exchange string) string {
	return brokertest.Path("warren", "exchanges", "/", cmp.Or(exchange, "amq.default"), "tail")
}

// tail returns once the broker watches. A user's password is its name.
func (a *app) tail(user, exchange, options string) *watcher {
	a.t.Helper()
	client := http.Client{Timeout: 2 * testenv.Timeout}
	response, err := client.Do(a.broker.APIAs(user, user).Request(http.MethodPost, tailPath(exchange), options))
	a.must(err)
	a.t.Cleanup(func() { _ = response.Body.Close() })
	a.equal("status", response.StatusCode, http.StatusOK)
	return &watcher{a, response, json.NewDecoder(response.Body)}
}

func (w *watcher) next() (line brokerclient.TailLine) {
	w.t.Helper()
	for line == (brokerclient.TailLine{}) {
		w.must(w.lines.Decode(&line))
	}
	return line
}

// sees takes messages as "body user-or-queue outcome [queues]".
func (w *watcher) sees(messages ...string) {
	w.t.Helper()
	for _, want := range messages {
		m := cmp.Or(w.next().Message, &brokerclient.Sighting{})
		w.equal("the tail", fmt.Sprint(m.Payload, " ", cmp.Or(m.User, m.DeadLetterOf, "-"), " ", m.Outcome, " ", m.Queues), want)
	}
}

func (w *watcher) endsWith(cause string) {
	w.t.Helper()
	if line := w.next(); !strings.Contains(line.Ended, cause) {
		w.t.Fatalf("got %+v, want an end with %q", line, cause)
	}
}

func TestATailShowsWhereEachMessageWentAndChangesNothing(t *testing.T) {
	a := startApp(t)
	a.exchange("events", "topic", nil)
	a.boundQueue("paid", "events", "order.paid", nil)
	a.queue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	a.must(a.QueueBind("full", "order.big", "events", false, nil))
	a.must(a.ExchangeBind("events", "", "amq.fanout", false, nil))
	a.queue("mortal", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "events", "x-dead-letter-routing-key": "order.paid"})
	w := a.tail("guest", "events", `{"pattern": "order.*", "truncate": 8}`)
	a.equal("outcomes", []string{
		a.publish("events", "order.paid", persistent("a")), a.publish("events", "order.lost", persistent("b")), a.publish("events", "order.big", persistent("c")),
		a.publish("events", "other", persistent("unseen")), a.publish("amq.topic", "order.paid", persistent("unseen")),
		a.publish("amq.fanout", "order.paid", persistent("more-than-eight")), a.send("mortal", "e"),
	}, []string{"ack", "returned", "nack", "returned", "returned", "ack", "ack"})
	w.sees("a guest queued [paid]", "b guest unroutable []", "c guest refused [full]", "more-tha guest queued [paid]", "e mortal queued [paid]")
	a.sibling().transactional().publish("events", "order.paid", persistent("f"))
	w.sees("f guest uncommitted [paid]")
	a.drains("paid", "a more-than-eight e")
	a.must(a.ExchangeDelete("events", false, false))
	w.endsWith("has been deleted")
}

func TestAStalledTailHoldsUpNoPublisherAndCountsWhatItMissed(t *testing.T) {
	a := startApp(t)
	a.boundQueue("q", "amq.fanout", "", nil)
	w := a.tail("guest", "amq.fanout", `{"truncate": 65536}`)
	const sent = 600 // far more than the sockets hold
	for range sent {
		a.equal("outcome", a.publish("amq.fanout", "", amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte(strings.Repeat("x", 64<<10))}), "ack")
	}
	var seen, lost int64
	for seen+lost < sent {
		line := w.next()
		if lost += line.Lost; line.Message != nil {
			seen++
		}
	}
	a.equal("accounted for, some lost, queued", []any{seen + lost, lost > 0, a.ready("q")}, []any{int64(sent), true, sent})
	a.publish("amq.fanout", "", persistent("again"))
	w.sees("again guest queued [q]")
	a.broker.Restart()
	w.endsWith("shut")
}

func TestATailShowsOnlyWhatItsUserMayRead(t *testing.T) {
	a := startApp(t)
	api := a.broker.API()
	api.AddUser("dev", "management")
	api.Do(http.MethodPut, "/permissions/%2F/dev", `{"configure": "", "write": "", "read": "^(amq.topic|amq.default|amq.rabbitmq.*|own.*)$"}`)
	api.Do(http.MethodPut, "/topic-permissions/%2F/dev", `{"exchange": "amq.topic", "write": "", "read": "^public"}`)
	for exchange, want := range map[string]int{"amq.direct": 401, "missing": 401, "own-missing": 404, "amq.rabbitmq.event": 400, traceExchange: 400} {
		status, _ := a.broker.APIAs("dev", "dev").Call(http.MethodPost, tailPath(exchange), `{"duration": 1}`)
		a.equal("status for "+exchange, status, want)
	}
	a.queue("own")
	a.queue("theirs")
	_, err := a.QueueDeclare("own-exclusive", false, false, true, false, nil)
	a.must(err)
	topics, direct := a.tail("dev", "amq.topic", ""), a.tail("dev", "", "")
	a.publish("amq.topic", "secret", persistent("unseen"))
	a.publish("amq.topic", "public", persistent("a"))
	topics.sees("a - unroutable []")
	a.send("theirs", "unseen")
	a.send("own-exclusive", "unseen")
	a.send("own", "b")
	direct.sees("b - queued [own]")
	api.Do(http.MethodDelete, "/permissions/%2F/dev", "")
	a.publish("amq.topic", "public", persistent("unseen"))
	topics.endsWith("refused")
}

func TestAVhostHasOnlySoManyTailsAndOneThatLeavesMakesRoom(t *testing.T) {
	a := startApp(t)
	try := func(options string) int {
		status, _ := a.broker.API().Call(http.MethodPost, tailPath("amq.topic"), options)
		return status
	}
	for _, bad := range []string{`{"truncate": 65537}`, `{"duration": -1}`, `{"patern": "a"}`, `{"pattern": "` + strings.Repeat("a", 256) + `"}`} {
		a.equal(bad, try(bad), http.StatusBadRequest)
	}
	var last *watcher
	for range 8 {
		last = a.tail("guest", "amq.topic", "")
	}
	a.equal("one more", try(`{"duration": 1}`), http.StatusBadRequest)
	a.must(last.response.Body.Close())
	testenv.Eventually(t, "there is room", func() bool { return try(`{"duration": 1}`) == http.StatusOK })
}
