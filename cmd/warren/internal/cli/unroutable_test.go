package cli_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestUnroutableShowsTheLastKeysWithTheirNearestBinding(t *testing.T) {
	b := startBroker(t)
	b.queue("payments", nil)
	must(t, b.QueueBind("payments", "payment.#", "amq.topic", false, nil))
	b.warren("unroutable").exits(0).prints("No message has been unroutable lately.\n")
	b.warren("unroutable", "amq.topic", "-o", "json").exits(0).prints("[]\n")
	for _, to := range [][2]string{{"amq.topic", "payments.card"}, {"amq.topic", "payments.card"}, {"amq.fanout", "\x1b[2J"}, {"", "paymnets"}} {
		b.send(to[0], to[1], amqp.Publishing{})
	}
	b.warren("unroutable").exits(0,
		"exchange amq.topic: 2 messages reached no queue in the last 10 minutes\n  key payments.card: 2 messages, the last ",
		"    ✗ payment.# → queue payments\n        word 1 is \"payments\" where the binding has \"payment\"\n",
		`key "\x1b[2J"`, "Nothing is bound")
	b.warren("unroutable", "").exits(0, "key paymnets", "✗ payments → queue payments")
	b.warren("unroutable", "missing").exits(2, `there is no exchange "missing"`)

	must(t, b.QueueBind("payments", "payments.*", "amq.topic", false, nil))
	b.call(http.MethodPut, "users/u", `{"password": "p", "tags": "management"}`)
	b.call(http.MethodPut, "permissions/%2F/u", `{"configure": "", "write": "", "read": "^amq\\.topic$"}`)
	asUser := strings.Replace(b.url, "://", "://u:p@", 1)
	warren(t, "unroutable", "--url", asUser).exits(0, "it would reach a queue now", "exchange amq.fanout has had unroutable messages, and is left out")
	warren(t, "unroutable", "amq.fanout", "--url", asUser).exits(2, "read access")
}
