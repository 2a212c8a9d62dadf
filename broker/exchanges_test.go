package broker_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestEachExchangeTypeRoutesByItsOwnRule(t *testing.T) {
	a := startApp(t)
	type sent struct {
		key     string
		headers amqp.Table
	}
	invoice := amqp.Table{"kind": "invoice", "copies": int16(2)}
	for i, c := range []struct {
		exchange, key string
		match         amqp.Table
		hit, miss     sent
	}{
		{"amq.direct", "eu.*", nil, sent{key: "eu.*"}, sent{key: "eu.fr"}},
		{"amq.topic", "eu.*", nil, sent{key: "eu.fr"}, sent{key: "eu.fr.paris"}},
		{"amq.topic", "#.late", nil, sent{key: "late"}, sent{key: "late.again"}},
		{"amq.headers", "", invoice,
			sent{headers: amqp.Table{"kind": "invoice", "copies": int64(2)}}, sent{headers: amqp.Table{"kind": "invoice", "copies": "2"}}},
		{"amq.match", "", amqp.Table{"x-match": "any", "to": invoice, "x-zone": 1},
			sent{headers: amqp.Table{"to": invoice}}, sent{headers: amqp.Table{"x-zone": 1}}},
		{"amq.match", "", amqp.Table{"x-match": "any-with-x", "a": 1, "x-zone": 1},
			sent{headers: amqp.Table{"x-zone": 1}}, sent{headers: amqp.Table{"x-zone": 2}}},
		{"amq.match", "", amqp.Table{"x-match": "all-with-x", "a": 1, "x-zone": 1},
			sent{headers: amqp.Table{"a": 1, "x-zone": 1}}, sent{headers: amqp.Table{"a": 1}}},
	} {
		queue := fmt.Sprint("row", i)
		a.boundQueue(queue, c.exchange, c.key, c.match)
		a.equal(queue, a.publish(c.exchange, c.hit.key, amqp.Publishing{Headers: c.hit.headers, Body: []byte("hit")}), "ack")
		a.equal(queue, a.publish(c.exchange, c.miss.key, amqp.Publishing{Headers: c.miss.headers}), "returned")
		a.drains(queue, "hit")
		a.must(a.QueueUnbind(queue, c.key, c.exchange, c.match))
		a.equal(queue+" unbound", a.publish(c.exchange, c.hit.key, amqp.Publishing{Headers: c.hit.headers}), "returned")
	}
}

func TestAQueueGetsOneCopyHoweverManyPathsLeadToIt(t *testing.T) {
	a := startApp(t)
	ring := []string{"north", "east", "south"}
	for _, name := range ring {
		a.exchange(name, "fanout", nil)
		a.boundQueue("all", name, "ignored", nil)
	}
	for i, name := range ring {
		a.must(a.ExchangeBind(ring[(i+1)%len(ring)], "", name, false, nil))
	}
	a.boundQueue("far", "south", "", nil)
	a.publish("north", "", persistent("round"))
	a.must(a.ExchangeUnbind("south", "", "east", false, nil))
	a.publish("north", "", persistent("cut"))
	a.drains("all", "round cut")
	a.drains("far", "round")
}

func TestAnAlternateExchangeTakesOnlyWhatNothingMatched(t *testing.T) {
	a := startApp(t)
	a.exchange("orders", "direct", amqp.Table{"alternate-exchange": "strays"})
	a.boundQueue("known", "orders", "known", nil)
	a.equal("while the alternate is missing", a.publish("orders", "odd", persistent("lost")), "returned")
	a.exchange("strays", "fanout", nil)
	a.boundQueue("strays", "strays", "", nil)
	a.publish("orders", "known", persistent("matched"))
	a.publish("orders", "odd", persistent("stray"))
	a.drains("known", "matched")
	a.drains("strays", "stray")
}

func TestCCAndBCCAddKeysAndOnlyCCIsShown(t *testing.T) {
	a := startApp(t)
	for _, name := range []string{"to", "copy", "blind"} {
		a.queue(name)
	}
	a.publish("", "to", amqp.Publishing{Headers: amqp.Table{"CC": []any{"copy", "to"}, "BCC": []any{"blind"}}})
	for _, name := range []string{"to", "copy", "blind"} {
		d := a.take(name)
		a.equal(name, []any{d.RoutingKey, d.Headers, d.MessageCount}, []any{"to", amqp.Table{"CC": []any{"copy", "to"}}, uint32(0)})
	}
	a.post("", "to", amqp.Publishing{Headers: amqp.Table{"CC": "copy"}})
	a.ended(amqp.PreconditionFailed, "CC")
}

func TestAConsistentHashKeepsEachKeyOnOneQueueAcrossARestart(t *testing.T) {
	a := startApp(t)
	a.exchange("shards", "x-consistent-hash", nil)
	a.boundQueue("light", "shards", "1", nil)
	a.boundQueue("heavy", "shards", "4", nil)
	spread := func() (light []string) {
		for i := range 200 {
			a.publish("shards", fmt.Sprint("customer-", i), amqp.Publishing{DeliveryMode: amqp.Transient})
		}
		a.equal("copies", a.ready("light")+a.ready("heavy"), 200)
		for range a.ready("light") {
			light = append(light, a.take("light").RoutingKey)
		}
		return light
	}
	before := spread()
	if len(before) < 15 || len(before) > 70 {
		t.Errorf("a fifth of the weight got %d keys of 200", len(before))
	}
	a.restart()
	a.equal("keys of the light queue", spread(), before)
	a.refused(a.QueueBind("light", "many", "shards", false, nil), amqp.PreconditionFailed, "weight")
}

func TestAnAutoDeleteExchangeGoesWithItsLastBinding(t *testing.T) {
	a := startApp(t)
	for _, name := range []string{"upstream", "downstream"} {
		a.must(a.ExchangeDeclare(name, "fanout", false, true, false, false, nil))
	}
	a.must(a.ExchangeBind("downstream", "", "upstream", false, nil))
	a.boundQueue("one", "downstream", "", nil)
	a.boundQueue("two", "downstream", "", nil)
	a.must(a.QueueUnbind("one", "", "downstream", nil))
	a.equal("with a binding left", a.hasExchange("downstream"), true)
	_, err := a.QueueDelete("two", false, false, false)
	a.must(err)
	a.equal("with none", []bool{a.hasExchange("downstream"), a.hasExchange("upstream")}, []bool{false, false})
}

func TestExchangeMistakesCloseOnlyTheirChannel(t *testing.T) {
	a := startApp(t)
	a.exchange("x", "topic", nil)
	a.boundQueue("q", "x", "#", nil)
	declare := func(name, kind string, durable bool, arguments amqp.Table) error {
		return a.sibling().ExchangeDeclare(name, kind, durable, false, false, false, arguments)
	}
	a.refused(declare("x", "direct", true, nil), amqp.PreconditionFailed, "'type'")
	a.refused(declare("x", "topic", false, nil), amqp.PreconditionFailed, "'durable'")
	a.refused(declare("x", "topic", true, amqp.Table{"alternate-exchange": "y"}), amqp.PreconditionFailed, "alternate-exchange")
	a.refused(declare("y", "sideways", true, nil), amqp.PreconditionFailed, "sideways")
	a.refused(declare("amq.mine", "topic", true, nil), amqp.AccessRefused, "amq.")
	a.refused(declare("", "direct", true, nil), amqp.AccessRefused, "default exchange")
	a.refused(a.sibling().ExchangeDelete("amq.topic", false, false), amqp.AccessRefused, "amq.topic")
	a.refused(a.sibling().ExchangeDelete("x", true, false), amqp.PreconditionFailed, "in use")
	a.refused(a.sibling().QueueBind("q", "k", "", false, nil), amqp.AccessRefused, "default exchange")
	a.refused(a.sibling().QueueBind("q", "k", "absent", false, nil), amqp.NotFound, "absent")
	a.refused(a.sibling().QueueBind("q", "", "amq.match", false, amqp.Table{"x-match": "most"}), amqp.PreconditionFailed, "x-match")

	a.must(a.ExchangeDeclare("inner", "fanout", true, false, true, false, nil))
	for exchange, code := range map[string]int{"inner": amqp.AccessRefused, "absent": amqp.NotFound} {
		publisher := a.sibling()
		publisher.post(exchange, "", amqp.Publishing{})
		publisher.ended(code, exchange)
	}
	a.must(a.ExchangeDelete("absent", false, false))
	a.equal("the first channel", a.publish("x", "k", amqp.Publishing{}), "ack")
}

func TestRebindingWhileMessagesFlowLosesAndDoublesNone(t *testing.T) {
	a := startApp(t)
	patterns := []string{"pay.*", "*.card", "#"}
	a.boundQueue("q", "amq.topic", patterns[0], nil)
	binder, publisher := a.stranger(), a.stranger().confirming()
	rebound := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = errors.Join(
				binder.QueueBind("q", patterns[(i+1)%len(patterns)], "amq.topic", false, nil),
				binder.QueueUnbind("q", patterns[i%len(patterns)], "amq.topic", nil))
		}
		rebound <- err
	}()
	deliveries := a.subscribe("q", nil)
	for next := 0; next == 0 || len(rebound) == 0; next += 50 {
		for i := range 50 {
			publisher.post("amq.topic", "pay.card", persistent(strconv.Itoa(next+i)))
		}
		for i := range 50 {
			a.must(a.receives(deliveries, strconv.Itoa(next+i)).Ack(false))
		}
	}
	a.must(<-rebound)
	publisher.send("q", "end")
	a.receives(deliveries, "end")
}

func TestAnExchangeThatPicksGivesEachMessageToOneQueue(t *testing.T) {
	a := startApp(t)
	a.exchange("x-modulus-hash", "x-modulus-hash", nil)
	a.exchange("x-local-random", "x-local-random", nil)
	a.refused(a.sibling().ExchangeBind("amq.fanout", "key", "x-local-random", false, nil), amqp.PreconditionFailed, "takes no routing key")
	// A duplicate makes the engine route its message twice.
	a.exchange("once", "x-message-deduplication", amqp.Table{"x-cache-size": 1})
	for _, kind := range []string{"x-modulus-hash", "x-local-random"} {
		a.boundQueue(kind+"1", kind, "", nil)
		a.boundQueue(kind+"2", kind, "", nil)
		a.must(a.ExchangeBind(kind, "", "amq.fanout", false, nil))
	}
	a.must(a.ExchangeBind("once", "", "amq.fanout", false, nil))
	a.restart()
	for i := range 60 {
		a.publish("amq.fanout", strconv.Itoa(i), amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": "same"}})
	}
	for _, kind := range []string{"x-modulus-hash", "x-local-random"} {
		first, second := a.ready(kind+"1"), a.ready(kind+"2")
		a.equal(kind+" spreads all", []any{first + second, min(first, second) > 0}, []any{60, true})
	}
}
