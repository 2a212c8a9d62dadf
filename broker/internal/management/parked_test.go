package management_test

import (
	"net/http"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

// startWithParked gives a broker whose vhost "shop" has parked two messages from "orders" and one from "mail".
func startWithParked(t *testing.T) *brokertest.Broker {
	const misdirected = `{"durable": true, "arguments": {"x-max-length": 0, "x-dead-letter-exchange": "missing"}, "type": "classic"}`
	b := brokertest.Start(t)
	run(t, b.API(),
		step{"PUT /vhosts/shop", `{"default_queue_type": "quorum"}`, 201, ""},
		step{"PUT /queues/shop/orders", misdirected, 201, ""},
		step{"PUT /queues/shop/mail", misdirected, 201, ""},
		step{"POST /exchanges/shop/amq.default/publish", publication("orders", "1"), 200, ""},
		step{"POST /exchanges/shop/amq.default/publish", publication("mail", "2"), 200, ""},
		step{"POST /exchanges/shop/amq.default/publish", publication("orders", "3"), 200, ""})
	return b
}

func TestParkedMessagesAreCountedByOriginVhostAndBroker(t *testing.T) {
	b := startWithParked(t)
	b.API().AddUser("outsider", "management", "/")
	b.RestartWithoutHandover()
	run(t, b.APIAs("outsider", "outsider"), step{"GET /overview?columns=queue_totals.messages_parked", "", 200, `{"queue_totals": {"messages_parked": 0}}`})
	run(t, b.API(),
		step{"GET /queues/shop/orders", "", 200, `"messages_parked":2`},
		step{"GET /queues/shop?columns=name,messages,messages_parked&sort=messages_parked", "", 200, `[
			{"name": "warren.parked", "messages": 3, "messages_parked": 0},
			{"name": "mail", "messages": 0, "messages_parked": 1},
			{"name": "orders", "messages": 0, "messages_parked": 2}]`},
		step{"GET /vhosts?columns=name,messages_parked", "", 200, `[{"name": "/", "messages_parked": 0}, {"name": "shop", "messages_parked": 3}]`},
		step{"GET /overview?columns=queue_totals.messages_parked,queue_totals.messages", "", 200, `{"queue_totals": {"messages": 3, "messages_parked": 3}}`},

		step{"POST /queues/shop/warren.parked/get", `{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}`, 200, `"x-parked-reason":"no-exchange"`},
		step{"GET /queues/shop/orders?columns=messages_parked", "", 200, `{"messages_parked": 1}`},
		step{"DELETE /queues/shop/warren.parked/contents", "", 204, ""},
		step{"GET /queues/shop/mail?columns=messages_parked", "", 200, `{"messages_parked": 0}`},
		step{"GET /vhosts/shop?columns=messages_parked", "", 200, `{"messages_parked": 0}`})
}

func TestAnExportWithTheParkedQueueIsImportedHereAndElsewhere(t *testing.T) {
	b, other := startWithParked(t), brokertest.Start(t)
	b.API().Do(http.MethodPut, "/policies/shop/all", `{"pattern": ".*", "priority": 9, "definition": {"message-ttl": 0}}`)
	b.API().Do(http.MethodPut, "/policies/shop/parked", `{"pattern": "^warren\\.parked$", "definition": {"max-length": 100}}`)
	export := b.API().Do(http.MethodGet, "/definitions", "")
	const parked = "GET /queues/shop/warren.parked?columns=type,policy,messages"
	run(t, b.API(),
		step{"POST /definitions", export, 204, ""},
		step{parked, "", 200, `{"type": "classic", "policy": "parked", "messages": 3}`},
		step{"GET /queues/shop/orders?columns=messages_parked", "", 200, `{"messages_parked": 2}`})
	run(t, other.API(),
		step{"POST /definitions", export, 204, ""},
		step{"POST /exchanges/shop/amq.default/publish", publication("orders", "1"), 200, ""},
		step{parked, "", 200, `{"type": "classic", "policy": "parked", "messages": 1}`},
		step{"POST /definitions/%2F", `{"queues": [{"name": "warren.parked", "durable": false}]}`, 400, "it holds parked messages"})
}

func TestTheParkedQueueTakesNoPlaceUnderAVhostsLimit(t *testing.T) {
	b, other := startWithParked(t), brokertest.Start(t)
	b.API().Do(http.MethodPut, "/vhost-limits/shop/max-queues", `{"value": 2}`)
	run(t, other.API(), step{"POST /definitions", b.API().Do(http.MethodGet, "/definitions", ""), 204, ""})
	run(t, b.API(),
		step{"DELETE /queues/shop/mail", "", 204, ""},
		step{"PUT /queues/shop/mail", `{"durable": true}`, 201, ""},
		step{"PUT /queues/shop/third", `{"durable": true}`, 400, "queue limit"},
		step{"DELETE /queues/shop/warren.parked", "", 204, ""},
		step{"PUT /queues/shop/warren.parked", `{"durable": true}`, 201, ""})
}
