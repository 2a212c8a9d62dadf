package controllers_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestQueueLimitsChangeInPlaceAndKeepTheMessages(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", "arguments: {x-message-ttl: 600000, x-max-length: 10}").ready()
	w.fill("q", 5)
	queue.edit("arguments: {x-message-ttl: 900000, x-max-length: null, x-dead-letter-exchange: dead}")
	if onWarren() {
		queue.ready().hasEvent("Normal Updated")
		w.expect("arguments", "map[x-dead-letter-exchange:dead x-message-ttl:900000 x-queue-type:classic]", w.object("queues", "q")["arguments"])
	} else {
		queue.is("Mismatch", "x-message-ttl is 600000, not 900000", "RabbitMQ cannot change")
	}
	w.expect("messages", 5, w.depth("q"))
}

func TestAlternateExchangeChangesInPlaceAndKeepsTheBindings(t *testing.T) {
	w := newWorld(t)
	exchange := w.create("Exchange", "e", "")
	w.create("Queue", "q", "")
	w.create("Binding", "b", "source: e, destination: q, routingKey: k").ready()
	exchange.ready().edit("arguments: {alternate-exchange: rest}")
	if onWarren() {
		exchange.ready()
		w.expect("alternate", "rest", w.argument("exchanges", "e", "alternate-exchange"))
	} else {
		exchange.is("Mismatch", "alternate-exchange")
	}
	w.expect("bindings", "e k q", w.bindings())
}

func TestWhatCannotChangeIsAMismatchAndNeverARecreation(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", "").ready()
	w.fill("q", 5)
	queue.edit("arguments: {x-max-priority: 5, x-max-length: 1}").is("Mismatch", "x-max-priority is unset, not 5")
	queue.edit("arguments: null, autoDelete: true").is("Mismatch", "autoDelete")
	w.expect("messages", 5, w.depth("q"))
	queue.edit("autoDelete: false").ready()

	queue.edit("autoDelete: true, deleteIfEmpty: false").is("Mismatch").delete().gone()
	w.expect("the queue that it made is left", false, w.has("queues", "q"))
}

func TestBindingIsSwappedUnderLoadWithNoMessageLostOrDoubled(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"left", "right"} {
		w.create("Queue", name, "").ready()
	}
	binding := w.create("Binding", "b", "source: amq.topic, destination: left, routingKey: 'order.*'").ready()

	var sent atomic.Int64
	var stop atomic.Bool
	var publisher sync.WaitGroup
	c := w.channel()
	publisher.Go(func() {
		for !stop.Load() {
			c.publish("amq.topic", "order.new", strconv.FormatInt(sent.Add(1), 10), nil)
		}
	})
	finish := func() { stop.Store(true); publisher.Wait() }
	defer finish()
	edits := []string{"routingKey: '#'", "arguments: {note: 1}", "routingKey: '*.new'"}
	if onWarren() { // on RabbitMQ, both queues get what is sent during the swap
		edits = append(edits, "destination: right", "destination: left, routingKey: order.new", "destination: right", "destination: left, routingKey: '*.new'")
	}
	for _, edit := range edits {
		mark := sent.Load()
		w.await("messages flow", true, func() any { return sent.Load() > mark+5 })
		binding.edit("%s", edit).ready()
	}
	finish()

	w.expect("bindings", "amq.topic *.new left", w.bindings())
	received := append(w.drain("left"), w.drain("right")...)
	w.expect("messages received", sent.Load(), len(received))
	slices.Sort(received)
	w.expect("different messages", sent.Load(), len(slices.Compact(received)))
}

func TestEditedBindingStaysUntilItsNewEndExists(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "old", "")
	binding := w.create("Binding", "b", "source: amq.direct, destination: old, routingKey: k").ready()
	binding.edit("destination: new").is("WaitingForDependency", `queue "new"`)
	w.expect("bindings", "amq.direct k old", w.bindings())
	w.create("Queue", "new", "")
	binding.ready()
	w.expect("bindings", "amq.direct k new", w.bindings())

	binding.edit("destination: never").is("WaitingForDependency").delete().gone()
	w.expect("bindings", "", w.bindings())
}

func TestVhostAndPolicyEditsAreApplied(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("team"))
	state := func() string {
		vhost, limits := w.get("vhosts/%s", w.vhost), any(nil)
		for _, entry := range w.list("vhost-limits/%s", w.vhost) {
			limits = entry["value"]
		}
		return fmt.Sprint(vhost["default_queue_type"], vhost["tags"], limits)
	}
	vhost := w.create("Vhost", w.vhost, "tags: [a], limits: {connections: 10, queues: 5}").ready()
	w.expect("vhost", "classic[a] map[max-connections:10 max-queues:5]", state())
	vhost.edit("defaultQueueType: quorum, tags: null, limits: {connections: -1, queues: 6}").ready()
	w.expect("vhost", "quorum[] map[max-queues:6]", state())
	vhost.edit("tracing: true").ready()
	w.expect("tracing", true, w.get("vhosts/%s", w.vhost)["tracing"])
	vhost.edit("tracing: null").ready()
	w.expect("tracing", false, w.get("vhosts/%s", w.vhost)["tracing"])
	w.create("Queue", "q", "arguments: {x-delivery-limit: 3}").ready()
	w.expect("queue type", "quorum", w.object("queues", "q")["type"])

	policy := w.create("Policy", "p", "pattern: ^q, definition: {max-length: 5}").ready()
	policy.edit("priority: 3, applyTo: queues, definition: {max-length: null, message-ttl: 7}").ready()
	p := w.object("policies", "p")
	w.expect("policy", "[^q queues 3 map[message-ttl:7]]", []any{p["pattern"], p["apply-to"], p["priority"], p["definition"]})
	policy.delete().gone()
	w.expect("policy left", false, w.has("policies", "p"))
}
