package amqp10_test

import (
	"math"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const offsetSpec, valueFilter, matchUnfiltered = "rabbitmq:stream-offset-spec", "rabbitmq:stream-filter", "rabbitmq:stream-match-unfiltered"

func filter(name string, value any) amqp.LinkFilter { return amqp.NewLinkFilter(name, 0, value) }

func (a *app) tryReader(queue string, properties object, filters ...amqp.LinkFilter) (*amqp.Receiver, error) {
	return a.session.NewReceiver(a.ctx, "/queues/"+queue, &amqp.ReceiverOptions{Credit: 10, Filters: filters, Properties: properties})
}

func (a *app) reader(queue string, properties object, filters ...amqp.LinkFilter) *amqp.Receiver {
	a.t.Helper()
	receiver, err := a.tryReader(queue, properties, filters...)
	a.must(err)
	return receiver
}

func annotated(body string, annotations amqp.Annotations) *amqp.Message {
	return &amqp.Message{Data: [][]byte{[]byte(body)}, Annotations: annotations}
}

func TestAStreamIsReadFromAnOffsetWithFilters(t *testing.T) {
	a := startApp(t)
	m := a.manager()
	declared := m.expect("201", "PUT /queues/log", object{"arguments": object{"x-queue-type": "stream", "x-max-age": "1D"}})
	a.equal("type", declared.(object)["type"], "stream")
	m.expect("400", "DELETE /queues/log/messages", nil)
	a.send("/queues/log", annotated("a", nil), annotated("b", amqp.Annotations{"x-stream-filter-value": "red", "x-stream-offset": int64(99)}))
	between := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	testenv.Eventually(t, "the clock moves on", func() bool { return time.Now().After(between) })
	a.send("/queues/log", annotated("c", amqp.Annotations{"x-stream-filter-value": "blue"}))
	a.publish091("log", amqp091.Publishing{Body: []byte("d"), Headers: amqp091.Table{"x-stream-filter-value": "red"}})
	first := filter(offsetSpec, "first")
	type filters = []amqp.LinkFilter
	for _, row := range []struct {
		want string
		filters
	}{
		{"abcd", filters{first}}, {"abcd", filters{filter(offsetSpec, "1h")}}, {"d", filters{filter(offsetSpec, amqp.Symbol("last"))}},
		{"bcd", filters{filter(offsetSpec, uint64(1))}}, {"cd", filters{filter(offsetSpec, int32(2))}}, {"cd", filters{filter(offsetSpec, between)}},
		{"bd", filters{first, filter(valueFilter, "red")}}, {"bcd", filters{first, filter(valueFilter, []string{"red", "blue"})}},
		{"ac", filters{first, filter(valueFilter, []any{"blue"}), filter(matchUnfiltered, true)}},
	} {
		receiver := a.reader("log", nil, row.filters...)
		for _, body := range row.want {
			a.equal("offset", a.receives(receiver, string(body)).Annotations["x-stream-offset"], int64(body-'a'))
		}
		a.must(receiver.Close(a.ctx))
	}
	farOff, next := a.reader("log", nil, filter(offsetSpec, uint64(math.MaxUint64))), a.reader("log", nil)
	a.send("/queues/log", texts("e")...)
	a.receives(next, "e")
	a.equal("before a far offset", farOff.Prefetched(), (*amqp.Message)(nil))
}

func TestASourceHasOnlyTheFiltersThatAreInForce(t *testing.T) {
	a := startApp(t)
	a.queue("log", "x-queue-type", "stream")
	a.queue("plain")
	const selector = "apache.org:selector-filter:string"
	for queue, want := range map[string][]any{"log": {"first", "red", nil}, "plain": {nil, nil, nil}} {
		r := a.reader(queue, nil, filter(offsetSpec, "first"), filter(valueFilter, "red"), amqp.NewSelectorFilter("n > 1"))
		a.equal(queue, []any{r.LinkSourceFilterValue(offsetSpec), r.LinkSourceFilterValue(valueFilter), r.LinkSourceFilterValue(selector)}, want)
	}
	for want, refused := range map[string][]amqp.LinkFilter{
		"amqp:not-implemented": {
			amqp.NewLinkFilter("any-key", 0x120, "n > 1"), filter("amqp:properties-filter", object{"subject": "a"}), filter("amqp:application-properties-filter", object{"n": 1}),
		},
		"amqp:precondition-failed": {filter(offsetSpec, "soon"), filter(offsetSpec, true), filter(valueFilter, []any{1}), filter(matchUnfiltered, "yes"), filter(valueFilter, make([]string, 1025))},
	} {
		for _, f := range refused {
			_, err := a.tryReader("log", nil, f)
			a.equal("condition", conditionOf(err), want)
		}
	}
	_, err := a.tryReader("plain", object{"x-stream-consumer-name": "n"})
	a.equal("a name on a queue", conditionOf(err), "amqp:precondition-failed")
}

func TestANamedLinkResumesAfterWhatItAccepted(t *testing.T) {
	a := startApp(t)
	a.queue("log", "x-queue-type", "stream")
	a.send("/queues/log", texts("a b c")...)
	attach := func() *amqp.Receiver {
		return a.reader("log", object{"x-stream-consumer-name": "billing"}, filter(offsetSpec, "first"))
	}
	receiver := attach()
	a.must(receiver.AcceptMessage(a.ctx, a.receives(receiver, "a")))
	a.must(receiver.ReleaseMessage(a.ctx, a.receives(receiver, "b")))
	a.receives(receiver, "c b")
	a.must(receiver.Close(a.ctx))
	receiver = attach()
	a.must(receiver.AcceptMessage(a.ctx, a.receives(receiver, "b")))
	a.must(receiver.Close(a.ctx))
	a.restart()
	a.receives(attach(), "c")
}

func TestADrainOfAStreamEndsAtItsEnd(t *testing.T) {
	a := startApp(t)
	a.queue("log", "x-queue-type", "stream")
	a.send("/queues/log", annotated("a", nil), annotated("b", amqp.Annotations{"x-stream-filter-value": "red"}), annotated("c", nil))
	receiver, err := a.session.NewReceiver(a.ctx, "/queues/log", &amqp.ReceiverOptions{Credit: manual, Filters: []amqp.LinkFilter{filter(offsetSpec, "first"), filter(valueFilter, "red")}})
	a.must(err)
	a.must(receiver.IssueCredit(10))
	a.receives(receiver, "b")
	a.must(receiver.DrainCredit(a.ctx, nil))
}
