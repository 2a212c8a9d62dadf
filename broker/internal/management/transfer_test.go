package management_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// transferRig has the queue "from" with numbered messages, and the empty queue "to".
type transferRig struct {
	*brokertest.Broker
	t  *testing.T
	ch *amqp.Channel
}

func newTransferRig(t *testing.T, messages int, to amqp.Table) *transferRig {
	r := &transferRig{Broker: brokertest.Start(t), t: t}
	r.ch = r.Channel()
	for name, arguments := range map[string]amqp.Table{"from": nil, "to": to} {
		_, err := r.ch.QueueDeclare(name, true, false, false, false, arguments)
		testenv.Must(t, err)
	}
	r.fill(messages)
	return r
}

func (r *transferRig) fill(messages int) {
	for i := range messages {
		testenv.Must(r.t, r.ch.Publish("", "from", false, false, amqp.Publishing{Body: fmt.Append(nil, i), Headers: amqp.Table{"a": 1, "b": 2, "c": 3}}))
	}
	r.depth("from")
}

func (r *transferRig) depth(queue string) int {
	state, err := r.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	testenv.Must(r.t, err)
	return state.Messages
}

// begin gives the body of a new transfer's requests.
func (r *transferRig) begin(more string) string {
	id := strings.Trim(r.API().Do(http.MethodPost, "/warren/transfers", ""), "{}\n")
	return `{"to": {"queue": "to"}, "headers": {"c": 3, "a": 1, "b": 2}, ` + more + id + `}`
}

type transferTotals struct {
	Sent, Refused int
	Next          string
}

// round sends a request until its reply has no next.
func (r *transferRig) round(verb, body string) transferTotals {
	for {
		var totals transferTotals
		testenv.Must(r.t, json.Unmarshal([]byte(r.API().Do(http.MethodPost, "/warren/queues/%2F/from/"+verb, body)), &totals))
		if totals.Next == "" {
			return totals
		}
	}
}

func TestATransferThatIsSentAgainDoesNothingTwice(t *testing.T) {
	for verb, left := range map[string]int{"copy": 3010, "move": 510} {
		r := newTransferRig(t, 3000, nil)
		body := r.begin(`"limit": 2500, `)
		var repeats sync.WaitGroup
		for range 4 {
			repeats.Go(func() { r.round(verb, body) })
		}
		repeats.Wait()
		r.fill(10)
		if got := r.round(verb, body); got.Sent != 2500 || r.depth("to") != 2500 || r.depth("from") != left {
			t.Errorf("a %s gave %+v, and left %d and %d", verb, got, r.depth("from"), r.depth("to"))
		}
	}
}

func TestACopyGoesOnWithWhatWasRefused(t *testing.T) {
	const messages, room = 2500, 700
	r := newTransferRig(t, messages, amqp.Table{"x-max-length": room})
	body, next := r.begin(""), 0
	for _, want := range []transferTotals{{700, 1000, ""}, {1400, 1000, ""}, {2100, 400, ""}, {2500, 0, ""}} {
		if got, again := r.round("copy", body), r.round("copy", body); got != want || again != want {
			t.Fatalf("got %+v and then %+v, want %+v", got, again, want)
		}
		for ; next < want.Sent; next++ {
			if got, _, _ := r.ch.Get("to", true); string(got.Body) != fmt.Sprint(next) {
				t.Fatalf("copy %d is %q", next, got.Body)
			}
		}
	}
	if r.round("copy", body); r.depth("to") != 0 {
		t.Errorf("%d were copied twice", r.depth("to"))
	}
}

func TestATransferThatTheBrokerCannotVouchForIsRefused(t *testing.T) {
	r := newTransferRig(t, 1, nil)
	r.API().AddUser("other", "management", "/")
	body := r.begin("")
	expect := func(api brokertest.API, verb, body string, status int, reason string) {
		t.Helper()
		if got, reply := api.Call(http.MethodPost, "/warren/queues/%2F/from/"+verb, body); got != status || !strings.Contains(reply, reason) {
			t.Errorf("got %d %s, want %d %s", got, reply, status, reason)
		}
	}
	expect(r.API(), "copy", strings.Replace(body, `"to"}`, `"mistyped"}`, 1), http.StatusNotFound, "no queue")
	expect(r.API(), "copy", body, http.StatusOK, `"sent":1`)
	expect(r.API(), "move", body, http.StatusBadRequest, "begun with another")
	expect(r.API(), "copy", `{"cursor": "x", `+body[1:], http.StatusBadRequest, "leave the cursor out")
	expect(r.APIAs("other", "other"), "copy", body, http.StatusGone, "unknown_transfer")
	r.Restart()
	expect(r.API(), "copy", body, http.StatusGone, "restart or a failover")
	body = r.begin("")
	for range 100 {
		r.begin("")
	}
	expect(r.API(), "copy", body, http.StatusGone, "unknown_transfer")
}

func TestTheBrokerDoesNotKeepTheSelectionsOfTransfers(t *testing.T) {
	const transfers, size = 16, 1_000_000
	heap := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	r := newTransferRig(t, 1, nil)
	before := heap()
	for range transfers {
		r.round("copy", r.begin(`"contains": "`+strings.Repeat("x", size)+`", `))
	}
	if kept := heap() - before; kept > transfers*size/2 {
		t.Errorf("%d transfers take %d bytes", transfers, kept)
	}
}
