// Package samples knows where messages must go in the topology of config/samples, and checks a broker against that.
package samples

import amqp "github.com/rabbitmq/amqp091-go"

// route is a message, and the only queues that it must reach.
type route struct {
	exchange, key string
	headers       amqp.Table
	queues        []string
}

func to(queues ...string) []string { return queues }

var routes = []route{
	{exchange: "billing", key: "CreditCard", queues: to("card-payments")},
	{exchange: "billing", key: "WireTransfer", queues: to("wire-transfers")},
	{exchange: "billing", key: "creditcard"},
	{exchange: "settings", key: "my.*.value", queues: to("literal-key")},
	{exchange: "settings", key: "my.routing.value"},
	{exchange: "settings", key: "value1", queues: to("either-value")},
	{exchange: "settings", key: "value2", queues: to("either-value")},
	{exchange: "settings", key: "value3"},

	{exchange: "announcements", key: "anything", queues: to("email-notices", "sms-notices")},

	{exchange: "events", key: "billing.error", queues: to("errors")},
	{exchange: "events", key: "billing.info"},
	{exchange: "events", key: "a.b.error"},
	{exchange: "events", key: "aaa.bbb", queues: to("one-more-word")},
	{exchange: "events", key: "aaa"},
	{exchange: "events", key: "aaa.bbb.ccc"},
	{exchange: "events", key: "lazy", queues: to("lazy-animals")},
	{exchange: "events", key: "lazy.orange.elephant", queues: to("lazy-animals")},
	{exchange: "events", key: "quick.lazy"},
	{exchange: "events", key: "my.foo.value", queues: to("exact-key")},
	{exchange: "events", key: "my.*.value"},
	{exchange: "events", key: "USA.TEXAS.AUSTIN.TEMPERATURE", queues: to("temperatures")},
	{exchange: "events", key: "USA.TEXAS.TEMPERATURE"},

	{exchange: "documents", headers: amqp.Table{"format": "pdf", "pages": 3}, queues: to("pdfs-or-three-pages", "three-page-pdfs")},
	{exchange: "documents", headers: amqp.Table{"format": "pdf", "pages": "3"}, queues: to("pdfs-or-three-pages")},
	{exchange: "documents", headers: amqp.Table{"format": "pdf"}, queues: to("pdfs-or-three-pages")},
	{exchange: "documents", headers: amqp.Table{"pages": 3}, queues: to("pdfs-or-three-pages")},
	{exchange: "documents", headers: amqp.Table{"format": "zip", "pages": 4}},
	{exchange: "documents", headers: amqp.Table{"x-match": "any"}},
	{exchange: "documents", headers: amqp.Table{"owner": amqp.Table{"team": "ops"}}, queues: to("ops-documents")},
	{exchange: "documents", headers: amqp.Table{"owner": amqp.Table{"team": "dev"}}},

	{exchange: "", key: "tasks", queues: to("tasks")},
	{exchange: "orders", key: "order.paid", queues: to("analytics", "shipping")},
	{exchange: "web-signups", queues: to("signups")},
	{exchange: "app-signups", queues: to("signups")},
}
