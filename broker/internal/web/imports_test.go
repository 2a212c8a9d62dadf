package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
)

// newImport has billing's queue invoices bound to the exchange events of orders, and logs one of the teams in.
func newImport(t *testing.T, team string) *page {
	p := newPage(t)
	for _, name := range []string{"orders", "billing"} {
		p.api.Do(http.MethodPut, "/vhosts/ns."+name, "")
		p.api.AddUser(name, "management", "ns."+name)
	}
	p.api.Do(http.MethodPut, "/exchanges/ns.orders/events", `{"type": "topic", "durable": true}`)
	p.api.Do(http.MethodPut, "/queues/ns.orders/audit", `{"durable": true}`)
	p.api.Do(http.MethodPost, "/bindings/ns.orders/e/events/q/audit", `{"routing_key": "audit.#"}`)
	p.api.Do(http.MethodPut, "/queues/ns.billing/invoices", `{"durable": true}`)
	p.api.Do(http.MethodPost, "/warren/imports/ns.billing", `{"source_vhost": "ns.orders", "source": "events", "destination": "invoices", "routing_key": "order.paid"}`)
	p.do(chromedp.Navigate("http://" + p.broker.Addr("http")))
	p.logIn(team, team)
	p.sees("main", "Overview")
	return p
}

func (p *page) hides(text string) {
	p.t.Helper()
	p.until("the page does not have "+text, `!document.body.innerHTML.includes(%s)`, text)
}

func TestAnExporterSeesWhichVhostListensAndNotItsQueue(t *testing.T) {
	p := newImport(t, "orders")
	p.visit("exchange?name=events")
	p.sees("[aria-label='Imported by'] tbody tr", "ns.billing", "order.paid")
	p.hides("invoices")

	p.visit("topology?exchange=events&key=order.paid")
	p.lists(litNodes, "events", "ns.billing")
	p.sees("[aria-label=Route]", "It reaches 1 queue, 1 by import")
	p.sees(".hit", "ns.billing", "order.paid")
	p.hides("invoices")
	p.fill("key", "order.pad")
	p.lists(litNodes, "events")
	p.sees(".miss", "ns.billing", "pad")
	p.hides("invoices")
}

func TestAnImporterSeesItsImportAndNothingElseOfTheExporter(t *testing.T) {
	p := newImport(t, "billing")
	p.visit("queue?name=invoices")
	p.sees("[aria-label=Imports] tbody tr", "events in the vhost ns.orders", "order.paid")
	p.visit("bindings")
	p.sees("[aria-label='Across vhosts'] tbody tr", "events", "invoices")
	p.visit("topology")
	p.lists(".graph .node strong", "events", "invoices")
	p.click(".graph .foreign", "in ns.orders")
	p.sees("aside", "from which this vhost imports")
	p.hides("audit")

	p.visit("queue?name=invoices")
	p.sees("[aria-label=Imports] tbody tr")
	p.api.Do(http.MethodDelete, "/exchanges/ns.orders/events", "")
	p.until("the card has gone with the import", `!document.querySelector("[aria-label=Imports]").checkVisibility()`)
}
