package management_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestMarksNameTheirObjectsAloneUntilReplacedOrARestart(t *testing.T) {
	const marks = `{"objects": [
		{"kind": "queue", "vhost": "/", "name": "orders", "managed_by": "Queue shop/orders"},
		{"kind": "exchange", "vhost": "/", "name": "amq.topic", "managed_by": "Exchange shop/topic"},
		{"kind": "exchange", "vhost": "elsewhere", "name": "orders", "managed_by": "Exchange other/orders"},
		{"kind": "binding", "vhost": "/", "source": "orders", "destination": "orders", "destination_type": "queue",
			"arguments": {"pages": 3}, "managed_by": "Binding shop/short"}]}`
	b := brokertest.Start(t)
	api, ch := b.API(), b.Channel()
	api.Do(http.MethodPut, "/queues/%2F/orders", `{"durable": true}`)
	api.Do(http.MethodPut, "/exchanges/%2F/orders", `{"type": "headers", "durable": true}`)
	for _, pages := range []int16{3, 4} {
		testenv.Must(t, ch.QueueBind("orders", "", "orders", false, amqp.Table{"pages": pages}))
	}
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, collection := range []string{"/queues", "/exchanges", "/bindings"} {
			var objects []map[string]any
			api.Get(collection, &objects)
			for _, object := range objects {
				if manager, marked := object["managed_by"]; marked {
					got = append(got, fmt.Sprint(manager))
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("the marks are %q, want %q", got, want)
		}
	}

	api.Do(http.MethodPut, "/warren/marks/shop", marks)
	if status, reply := api.Call(http.MethodPut, "/warren/marks/shop", `{"objects": [{"kind": "user"}]}`); status != http.StatusBadRequest {
		t.Errorf("an unknown kind gives %d %s", status, reply)
	}
	expect("Queue shop/orders", "Exchange shop/topic", "Binding shop/short")
	if got := api.Do(http.MethodGet, "/warren/marks/shop", ""); !strings.Contains(got, fmt.Sprintf("%x", sha256.Sum256([]byte(marks)))) {
		t.Errorf("the digest is %s", got)
	}
	api.Do(http.MethodPut, "/warren/marks/other", `{"objects": [{"kind": "exchange", "vhost": "/", "name": "orders", "managed_by": "Exchange other/o"}]}`)
	api.Do(http.MethodPut, "/warren/marks/shop", `{"objects": []}`)
	expect("Exchange other/o")
	api.Do(http.MethodPut, "/warren/marks/shop", marks)
	b.RestartWithoutHandover()
	expect()
}
