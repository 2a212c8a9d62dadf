package controllers_test

import (
	"net/http"
	"testing"
)

// misdirected is the spec of a queue whose every message becomes a dead letter with nowhere to go.
const misdirected = "type: classic, arguments: {x-max-length: 0, x-dead-letter-exchange: missing}"

func TestQueueStatusCountsItsParkedMessages(t *testing.T) {
	w := newRefreshedWorld(t)
	orders, mail := w.create("Queue", "orders", misdirected).ready(), w.create("Queue", "mail", misdirected).ready()
	parked := func() any { return []any{orders.field("status", "parked"), mail.field("status", "parked")} }
	if !onWarren() {
		w.expect("parked", "[<nil> <nil>]", parked())
		return
	}
	w.expect("parked", "[0 0]", parked())
	applied := orders.field("status", "applied")
	w.fill("orders", 3)
	w.fill("mail", 1)
	w.await("parked", "[3 1]", parked)
	w.expect("the record", applied, orders.field("status", "applied"))

	orders.edit("arguments: {x-max-length: null}").ready()
	w.change(t, http.MethodPost, `{"to": {"origin": true}}`, "warren/queues/%s/warren.parked/move", w.vhost)
	w.await("parked", "[0 1]", parked)
	w.expect("messages", "[0 1 2]", w.drain("orders"))
}

func newParkingWorld(t *testing.T, vhostSpec string) (w *world, vhost *resource) {
	if !onWarren() {
		t.Skip("RabbitMQ parks nothing")
	}
	w = newWorld(t)
	w = w.in(w.unique("team"))
	return w, w.create("Vhost", w.vhost, "%s", vhostSpec).ready()
}

func TestParkedMessagesOutlastTheirQueueAndHoldTheirVhost(t *testing.T) {
	w, vhost := newParkingWorld(t, "limits: {queues: 1}")
	orders := w.create("Queue", "orders", misdirected).ready()
	w.fill("orders", 2)
	vhost.delete().is("DeletionBlocked", `"orders" is declared`, `"warren.parked" holds 2`, "warren peek warren.parked")
	orders.delete().gone()
	vhost.is("DeletionBlocked", `"warren.parked" holds 2 messages (2 ready`, "warren peek warren.parked")
	w.remove("queues/%s/warren.parked/contents", w.vhost)
	vhost.gone()
}

func TestAQueueAdoptsOrMakesTheParkedQueue(t *testing.T) {
	w, _ := newParkingWorld(t, "defaultQueueType: quorum")
	w.create("Queue", "orders", misdirected).ready()
	w.fill("orders", 2)
	parked := w.create("Queue", "warren.parked", "").ready().hasEvent("Normal Adopted")
	w.expect("messages", 2, parked.field("status", "messages"))
	parked.delete().is("DeletionBlocked", "2 messages").edit("deleteIfEmpty: false").gone()

	parked = w.create("Queue", "warren.parked", "durable: false").is("Rejected", "it holds parked messages")
	parked.edit("durable: true, arguments: {x-max-priority: 3}").ready() // which a quorum queue could not have
	w.fill("orders", 1)
	w.expect("messages", 1, w.depth("warren.parked"))
}

func TestOnlyAPolicyWithTheExactPatternLimitsTheParkedQueue(t *testing.T) {
	w, _ := newParkingWorld(t, "")
	w.create("Queue", "orders", misdirected).ready()
	w.create("Policy", "all", `pattern: ".*", priority: 9, definition: {max-length: 0}`).ready()
	limit := w.create("Policy", "limit", `pattern: "^warren.parked$", definition: {max-length: 1}`).is("Ready", `write exactly ^warren\.parked$`)
	w.fill("orders", 3)
	w.expect("messages", 3, w.depth("warren.parked"))
	limit.edit(`pattern: '^warren\.parked$'`).ready()
	w.await("messages", 1, func() any { return w.depth("warren.parked") })
}
