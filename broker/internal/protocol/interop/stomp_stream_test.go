package interop

import (
	"fmt"
	"net/http"
	"testing"
)

func TestSTOMPReadsAStreamFromAnOffsetWithAFilterAndAName(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	c.fill("/queue/log", "a", "x-queue-type:stream", "x-max-age:1D")
	c.fill("/queue/log", "b", "x-stream-filter-value:1")
	c.fill("/queue/log", "c", "x-stream-filter-value:red")
	subscribe := func(c *stompClient, id string, headers ...string) {
		c.do("SUBSCRIBE", "", append(headers, "id:"+id, "destination:/amq/queue/log", "ack:client", "prefetch-count:10")...)
	}
	for i, row := range []struct {
		want    string
		headers []string
	}{
		{"a b c", []string{"x-stream-offset:first"}},
		{"a b c", []string{"x-stream-offset:timestamp=1"}},
		{"b c", []string{"x-stream-offset:offset=1"}},
		{"b c", []string{"x-stream-offset:first", "x-stream-filter:red,1"}},
		{"a c", []string{"x-stream-offset:first", "x-stream-filter:red", "x-stream-match-unfiltered:true"}},
	} {
		subscribe(c, fmt.Sprint(i), row.headers...)
		c.receives(row.want)
	}
	subscribe(c, "named", "x-stream-offset:first", "x-stream-consumer-name:7")
	c.do("ACK", "", "id:"+c.receives("a b c")[1].headers["ack"])
	c.do("UNSUBSCRIBE", "", "id:named")
	subscribe(c, "named", "x-stream-consumer-name:7")
	c.receives("c", "x-stream-offset:2", "redelivered:true")
}

func TestASubscriptionsOwnQueueIsNoStreamWhateverTheVhostsDefault(t *testing.T) {
	n := start(t)
	n.api(http.MethodPut, "/vhosts/%2F", `{"default_queue_type": "stream"}`)
	c := n.stomp("stomp")
	c.do("SUBSCRIBE", "", "id:1", "destination:/topic/news", "durable:true", "auto-delete:false")
	c.send("SEND", "a", "destination:/topic/news")
	c.receives("a")
}
