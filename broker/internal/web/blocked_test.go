package web_test

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAVhostsBytesItsLimitAndItsBlockAreShown(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "backlog", nil)
	p.publish(ch, "backlog", amqp.Publishing{Body: make([]byte, 4096)})
	p.api.Do(http.MethodPut, "/vhosts/calm", "")
	p.api.Do(http.MethodPut, "/vhosts/watched", `{"tracing": true}`)
	p.api.Do(http.MethodPut, "/vhost-limits/%2F/max-bytes", `{"value": 2048}`)

	p.open("overview")
	p.lists("[aria-label='All your vhosts'] td", "/", "4 KiB", "2 KiB", "blocked", "calm", "0 B", "none", "", "watched", "0 B", "none", "traced")
	p.sees(".banners", "publishers are blocked", "max-bytes")
	p.visit("queues?vhost=calm")
	p.lists(".banners .notice")

	p.expected = []string{"/copy"}
	p.visit("queue?vhost=%2F&name=backlog")
	p.sees(".banners", "max-bytes")
	p.click("main button", "Copy all")
	p.fill("queue", "backlog")
	p.isRefused("max-bytes")
	p.until("the outcome is in no doubt", `!document.querySelector("dialog").textContent.includes("may have been sent")`)
	p.api.Do(http.MethodDelete, "/queues/%2F/backlog/contents", "")
	p.lists(".banners .notice")
}
