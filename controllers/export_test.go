package controllers_test

import (
	"fmt"
	"slices"
	"testing"
)

// newExport gives two teams. The first has the Exchange "events", and the second the Queue "invoices".
func newExport(t *testing.T) (platform, orders, billing *world, exchange *resource) {
	if !onWarren() {
		t.Skip("RabbitMQ does not route across vhosts")
	}
	platform, orders, billing = newTeams(t)
	billing.create("Queue", "invoices", "")
	return platform, orders, billing, orders.create("Exchange", "events", "name: order-events, type: topic, exportTo: [%s]", billing.namespace)
}

func (w *world) importFrom(exporter *world, name, more string) *resource {
	return w.create("Binding", name, "sourceRef: {namespace: %s, name: events}, destination: invoices, routingKey: order.%s, %s", exporter.namespace, name, more)
}

func (w *world) imports() any {
	var keys []string
	for _, b := range w.list("warren/imports/%s", w.vhost) {
		keys = append(keys, b["routing_key"].(string))
	}
	slices.Sort(keys)
	return keys
}

func (r *resource) importedBy() any { return r.field("status", "importedBy") }

func TestExportedExchangeFeedsAnotherTeamsQueueWithNoRightsInItsVhost(t *testing.T) {
	platform, orders, billing, exchange := newExport(t)
	binding := billing.importFrom(orders, "paid", "").ready()
	orders.await("importers", []string{billing.namespace}, exchange.importedBy)
	for _, w := range []*world{orders, billing} {
		w.create("User", "app", "")
		w.create("Permission", "p", "userReference: {name: app}, "+allRights).ready()
	}
	publisher := orders.application("app")
	publisher.publish("order-events", "order.paid", "paid", nil)
	publisher.publish("order-events", "order.shipped", "missed", nil)
	binding.edit("routingKey: order.shipped").ready()
	publisher.publish("order-events", "order.shipped", "shipped", nil)
	billing.expect("messages", []string{"paid", "shipped"}, billing.drain("invoices"))
	login := billing.readSecret("app-user-credentials")
	orders.expect("billing can log in to orders", false, orders.canLogIn(login["username"], login["password"]))

	third := platform.team()
	third.create("Queue", "invoices", "")
	refused := third.importFrom(orders, "paid", "").is("NotAllowed", "exportTo")
	exchange.edit("exportTo: ['*']")
	refused.ready()
	binding.delete().gone()
	orders.await("importers", []string{third.namespace}, exchange.importedBy)
}

func TestWithdrawingAGrantUnbindsWhateverBecameOfTheBindingAndDeletesNoMessage(t *testing.T) {
	t.Parallel()
	for name, withdraw := range map[string]func(platform, orders, billing *world, exchange *resource){
		"edited":           func(_, _, _ *world, exchange *resource) { exchange.edit("exportTo: [somebody-else]") },
		"retained":         func(_, _, _ *world, exchange *resource) { exchange.edit("deletionPolicy: retain").delete() },
		"exporter evicted": func(platform, orders, _ *world, _ *resource) { platform.evict(orders.namespace) },
		"importer evicted": func(platform, _, billing *world, _ *resource) { platform.evict(billing.namespace) },
	} {
		t.Run(name, func(t *testing.T) {
			platform, orders, billing, exchange := newExport(t)
			plain := billing.importFrom(orders, "plain", "").ready()
			suspended := billing.importFrom(orders, "suspended", "").ready().edit("suspend: true").ready()
			billing.importFrom(orders, "retained", "deletionPolicy: retain").ready().delete().gone()
			billing.importFrom(orders, "abandoned", "").ready().abandon()
			billing.importFrom(orders, "moving", "").ready().edit("destination: missing").is("WaitingForDependency")
			billing.expect("imports", "[order.abandoned order.moving order.plain order.retained order.suspended]", billing.imports())
			orders.channel().publish("order-events", "order.plain", "before", nil)

			withdraw(platform, orders, billing, exchange)
			billing.await("imports", "[]", billing.imports)
			plain.is("NotAllowed").hasEvent("Warning Revoked")
			suspended.is("NotAllowed")
			orders.channel().publish("order-events", "order.plain", "after", nil)
			billing.expect("messages", []string{"before"}, billing.drain("invoices"))
		})
	}
}

func TestImportReturnsWithItsGrantAndIsRepaired(t *testing.T) {
	_, orders, billing, exchange := newExport(t)
	binding := billing.importFrom(orders, "paid", "").ready()
	exchange.edit("exportTo: null")
	binding.is("NotAllowed")
	orders.await("importers", nil, exchange.importedBy)
	exchange.edit("exportTo: [%s]", billing.namespace)
	binding.ready()
	orders.remove("exchanges/%s/order-events", orders.vhost)
	binding.hasEvent("Warning Repaired").ready()
	billing.expect("imports", "[order.paid]", billing.imports())
}

func TestEditToAnExchangeThatIsNotExportedKeepsTheOldImport(t *testing.T) {
	_, orders, billing, _ := newExport(t)
	orders.create("Exchange", "private", "").ready()
	binding := billing.importFrom(orders, "paid", "").ready()
	for _, name := range []string{"private", "missing"} {
		binding.edit("sourceRef: {name: %s}", name).is("NotAllowed", name+" is not exported")
	}
	billing.expect("imports", "[order.paid]", billing.imports())
	binding.edit("sourceRef: null, source: amq.topic").ready()
	billing.expect("imports and bindings", "[] amq.topic order.paid invoices", fmt.Sprint(billing.imports(), " ", billing.bindings()))
}

func TestNamespaceNeedsNoGrantForItsOwnExchange(t *testing.T) {
	_, _, w, _ := newExport(t)
	binding := w.create("Binding", "b", "sourceRef: {name: own}, destination: invoices").is("WaitingForDependency", "Exchange "+w.namespace+"/own")
	w.create("Exchange", "own", "type: fanout")
	binding.ready()
	w.channel().publish("own", "", "mine", nil)
	w.expect("messages", []string{"mine"}, w.drain("invoices"))
}

func TestSourceRefIsRejectedOnRabbitMQ(t *testing.T) {
	if onWarren() {
		t.Skip("needs " + rabbitVariable)
	}
	_, orders, billing := newTeams(t)
	orders.create("Exchange", "events", "exportTo: ['*']").ready()
	billing.importFrom(orders, "paid", "").is("Rejected", "RabbitMQ", "cannot route from one vhost to another")
}
