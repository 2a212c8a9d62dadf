package amqp10_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

type object = map[string]any

// manager is a link pair to the management node, attached as RabbitMQ's libraries attach it.
type manager struct {
	*app
	requests  *amqp.Sender
	responses *amqp.Receiver
}

func (a *app) manager() *manager {
	a.t.Helper()
	paired, settled := object{"paired": true}, amqp.SenderSettleModeSettled.Ptr()
	requests, err := a.session.NewSender(a.ctx, "/management", &amqp.SenderOptions{Name: "pair", Properties: paired, SettlementMode: settled})
	a.must(err)
	responses, err := a.session.NewReceiver(a.ctx, "/management", &amqp.ReceiverOptions{Name: "pair", Properties: paired, RequestedSenderSettleMode: settled})
	a.must(err)
	return &manager{a, requests, responses}
}

// try gives the status, or else the condition of the error that came in its place.
func (m *manager) try(line string, body any) (status string, value any) {
	m.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	if body == nil {
		body = amqp.Null{}
	}
	properties := &amqp.MessageProperties{MessageID: line, To: &path, Subject: &method, ReplyTo: new("$me")}
	m.must(m.requests.Send(m.ctx, &amqp.Message{Properties: properties, Value: body}, nil))
	response, err := m.responses.Receive(m.ctx, nil)
	if err != nil {
		return conditionOf(err), nil
	}
	m.equal("correlation-id", response.Properties.CorrelationID, line)
	return *response.Properties.Subject, response.Value
}

func (m *manager) expect(want, line string, body any) any {
	m.t.Helper()
	status, value := m.try(line, body)
	m.equal(fmt.Sprintf("%.80s %.80v gave %.200v", line, body, value), status, want)
	return value
}

func binding(source, queue, key string, arguments object) object {
	return object{"source": source, "destination_queue": queue, "binding_key": key, "arguments": arguments}
}

func TestTheManagementNodeDeclaresBindsPurgesAndDeletes(t *testing.T) {
	a := startApp(t)
	m := a.manager()
	const path = "/queues/a%2Fb%20c+d"
	arguments := object{"x-queue-type": "quorum", "x-max-length": int64(5)}
	m.expect("201", "PUT "+path, object{"arguments": arguments})
	m.expect("204", "PUT /exchanges/x", object{"type": "topic"})
	m.expect("204", "POST /bindings", binding("x", "a/b c+d", "a;#.*", object{}))
	m.expect("204", "POST /bindings", binding("x", "a/b c+d", "a;#.*", object{"n": int64(1)}))
	m.expect("204", "POST /bindings", object{"source": "amq.topic", "destination_exchange": "x", "binding_key": "#"})

	a.restart()
	m = a.manager()
	a.send("/exchanges/amq.topic/a;%23.b", texts("1 2 3")...)
	receiver := a.receiver(path, manual)
	node := a.conn.Properties()["node"].(string)
	want := object{"name": "a/b c+d", "vhost": "/", "type": "quorum", "durable": true, "auto_delete": false, "exclusive": false, "arguments": arguments,
		"message_count": uint64(3), "consumer_count": uint32(1), "leader": node, "replicas": []string{node}}
	a.equal("got", m.expect("200", "GET "+path, nil), want)
	a.equal("declared again", m.expect("200", "PUT "+path, object{"arguments": arguments}), want)

	// Responses and deliveries share the session's ids, so this must settle the message and no other.
	a.must(receiver.IssueCredit(1))
	first := a.receives(receiver, "1")
	m.expect("200", "GET "+path, nil)
	a.must(receiver.AcceptMessage(a.ctx, first))
	a.must(receiver.Close(a.ctx))
	a.equal("purged", m.expect("200", "DELETE "+path+"/messages", nil), object{"message_count": uint64(2)})

	const query = "GET /bindings?src=x&dstq=a%2Fb+c%2Bd&key=a%3B%23.*"
	for left := 2; left > 0; left-- {
		found := m.expect("200", query, nil).([]any)
		a.equal("bindings", len(found), left)
		m.expect("204", "DELETE "+found[left-1].(object)["location"].(string), nil)
	}
	a.equal("unbound", a.outcome(a.sender("/exchanges/x/a;%23.b"), texts("4")[0]), &amqp.StateReleased{})
	a.send(path, texts("5")...)
	a.equal("deleted", m.expect("200", "DELETE "+path, nil), object{"message_count": uint64(1)})
	m.expect("404", "GET "+path, nil)
	m.expect("204", "DELETE /exchanges/x", nil)
	a.equal("bindings of a deleted exchange", len(m.expect("200", "GET /bindings?src=amq.topic&dste=x&key=%23", nil).([]any)), 0)
}

func TestTheManagementNodeRefusesWithAStatusAndGoesOn(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	_, err := a.ch.QueueDeclare("theirs", false, false, true, false, nil)
	a.must(err)
	a.broker.API().Do("PUT", "/vhost-limits/%2F/max-queues", `{"value": 2}`)
	m := a.manager()
	for _, c := range []struct {
		status, request string
		body            any
	}{
		{"409", "PUT /queues/q", object{"durable": false}},
		{"409", "PUT /queues/new", object{"arguments": object{"x-max-length": "a"}}},
		{"403", "PUT /queues/new", object{}},
		{"400", "PUT /queues/new", object{"colour": "red"}},
		{"400", "PUT /queues/new", object{"durable": 1}},
		{"400", "PUT /queues/new", object{"arguments": map[any]any{1: 1}}},
		{"400", "PUT /queues/new", nil},
		{"400", "PUT /queues/", object{}},
		{"400", "PUT /queues/a%0Ab", object{}},
		{"400", "PUT /queues/%zz", object{}},
		{"400", "PUT /queues/" + strings.Repeat("n", 256), object{}},
		{"403", "PUT /queues/amq.q", object{}},
		{"200", "GET /queues/theirs", nil},
		{"400", "PUT /queues/theirs", object{"exclusive": true}},
		{"400", "DELETE /queues/theirs", nil},
		{"400", "DELETE /queues/theirs/messages", nil},
		{"200", "DELETE /queues/none", nil},
		{"404", "DELETE /queues/none/messages", nil},
		{"204", "PUT /exchanges/amq.direct", object{}},
		{"409", "PUT /exchanges/amq.topic", object{}},
		{"400", "PUT /exchanges/x", object{"type": "none"}},
		{"403", "PUT /exchanges/", object{}},
		{"403", "PUT /exchanges/amq.x", object{}},
		{"403", "DELETE /exchanges/amq.direct", nil},
		{"204", "DELETE /exchanges/none", nil},
		{"400", "POST /bindings", binding("none", "q", "", nil)},
		{"403", "POST /bindings", binding("", "q", "", nil)},
		{"400", "POST /bindings", binding("amq.match", "q", "", object{"x-match": "none"})},
		{"400", "POST /bindings", object{"source": "amq.direct"}},
		{"400", "GET /bindings?src=x&key=", nil},
		{"204", "DELETE /bindings/src=none;dstq=none;key=;args=", nil},
		{"400", "DELETE /bindings/junk", nil},
		{"404", "GET /exchanges/amq.direct", nil},
		{"501", "PUT /auth/tokens", []byte("token")},
	} {
		m.expect(c.status, c.request, c.body)
	}
}

func TestAMissingPermissionEndsTheManagementSession(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1")...)
	a.broker.API().Do("PUT", "/users/team", `{"password": "secret", "tags": ""}`)
	a.broker.API().Do("PUT", "/permissions/%2F/team", `{"configure": "^own", "write": "^own", "read": "^own"}`)
	for request, body := range map[string]any{
		"PUT /queues/q": object{}, "DELETE /queues/q": nil, "DELETE /queues/q/messages": nil, "PUT /exchanges/x": object{}, "DELETE /exchanges/x": nil,
		"PUT /queues/own": object{"arguments": object{"x-dead-letter-exchange": "x"}},
		"POST /bindings":  binding("amq.direct", "q", "", nil), "DELETE /bindings/src=amq.direct;dstq=q;key=;args=": nil,
	} {
		a.login(amqp.ConnOptions{SASLType: amqp.SASLTypePlain("team", "secret")})
		a.manager().expect("amqp:unauthorized-access", request, body)
	}
	a.equal("ready", a.ready("q"), 1)
}

func TestTheManagementNodeSaysWhetherARequesterIsStillThere(t *testing.T) {
	a := startApp(t)
	replies, err := a.session.NewReceiver(a.ctx, "", &amqp.ReceiverOptions{DynamicAddress: true,
		SourceCapabilities: []string{"rabbitmq:volatile-queue"}, RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr()})
	a.must(err)
	m := a.manager()
	a.equal("consumers", m.expect("200", "GET "+replies.Address(), nil).(object)["consumer_count"], uint32(1))
	a.must(replies.Close(a.ctx))
	m.expect("404", "GET "+replies.Address(), nil)
}

func TestAQueueCanBePurgedByAConnectionWhosePublishesAreBlocked(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2")...)
	a.broker.Config.DiskFreeLimit = math.MaxInt64
	a.restart()
	_, err := a.sender("/queues/q").SendWithReceipt(a.ctx, texts("held")[0], nil)
	a.must(err)
	a.equal("purged", a.manager().expect("200", "DELETE /queues/q/messages", nil), object{"message_count": uint64(2)})
}

// attachHalf attaches the link for requests with handle 0, or that for responses with handle 1.
func attachHalf(receiver bool) []byte {
	handle, address := uint32(0), fields{}.String("/management")
	if receiver {
		handle = 1
	}
	return frame(codec.Attach, fields{}.String("pair").Uint(handle).Bool(receiver).Nulls(2).Composite(codec.Source, address).Composite(codec.Target, address).
		Nulls(2).Uint(0).Nulls(3).Map(fields{}.Symbol("paired").Bool(true)))
}

func request(id uint32, method, path string, body fields) []byte {
	properties := fields{}.Ulong(uint64(id)).Null().String(path).String(method).String("$me")
	return transfer(0, id, false, fields{}.Composite(codec.Properties, properties).Describe(codec.AMQPValue).Value(body))
}

func (a *app) pairedWire() *wire {
	w := a.wire().write(attachHalf(false), attachHalf(true))
	w.expect(codec.Attach, codec.Flow, codec.Attach)
	return w
}

func TestResponsesWaitForCreditAndTheWindowUpToALimit(t *testing.T) {
	a := startApp(t)
	a.queue("q", "note", strings.Repeat("x", 100<<10))
	w := a.pairedWire().write(request(0, "GET", "/queues/none", nil), request(1, "GET", "/queues/q", nil))
	w.expect(codec.Disposition, codec.Disposition)
	w.expectQuiet(window(0, 1))
	a.equal("first id", w.write(frame(codec.Flow, window(0, 1).Uint(1).Uint(0).Uint(2))).expect(codec.Transfer).number(1), uint64(0))
	w.expectQuiet(window(1, 0))
	a.equal("second id", w.write(frame(codec.Flow, window(1, 9))).expect(codec.Transfer).number(1), uint64(1))
	a.equal("count after a drain", w.write(credit(1, 2, 3, true)).expect(codec.Flow).number(5), uint64(5))

	for id := range uint32(11) {
		w.write(request(2+id, "GET", "/queues/q", nil)).expect(codec.Disposition)
	}
	a.equal("too many wait", w.write(request(13, "GET", "/queues/q", nil)).expect(codec.End).condition(), "amqp:resource-limit-exceeded")
}

func TestABadRequestEndsItsLinkOrSession(t *testing.T) {
	a := startApp(t)
	halfOpen := a.wire().write(attachHalf(false), request(0, "PUT", "/queues/q", fields{}.Map(nil)))
	a.equal("half open", halfOpen.expect(codec.Attach, codec.Flow, codec.End).condition(), "amqp:precondition-failed")
	a.equal("malformed", a.pairedWire().write(transfer(0, 0, false, []byte{0xc1, 9})).expect(codec.Detach).condition(), "amqp:decode-error")
	large := slices.Repeat(transfer(0, 0, true, make([]byte, 65<<10)), 2)
	a.equal("too large", a.pairedWire().write(large).expect(codec.Detach).condition(), "amqp:link:message-size-exceeded")
	a.manager().expect("404", "GET /queues/q", nil)
}
