package stomp_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
)

// FuzzConnection sends any bytes. The broker must end the connection once the client has, and go on serving.
func FuzzConnection(f *testing.F) {
	const connect = "CONNECT\naccept-version:1.2\n\n\x00"
	for _, seed := range []string{
		connect + "SUBSCRIBE\nid:1\ndestination:/topic/#\nack:client\nprefetch-count:1\nreceipt:r\n\n\x00" +
			"SEND\ndestination:/topic/a\nreply-to:/temp-queue/t\npriority:1\nexpiration:9\nk:\\c\ncontent-length:1\n\n\x00\x00" +
			"NACK\nid:T_1@@s@@1\nrequeue:false\n\n\x00UNSUBSCRIBE\nid:1\n\n\x00DISCONNECT\nreceipt:d\n\n\x00",
		connect + "BEGIN\ntransaction:t\n\n\x00SEND\ndestination:/queue/q\ntransaction:t\nx-max-length:1\npersistent:true\n\nx\x00" +
			"COMMIT\ntransaction:t\nreceipt:c\n\n\x00ABORT\ntransaction:t\n\n\x00",
		"STOMP\nlogin:guest\npasscode:guest\nhost:/\nheart-beat:1,1\n\n\x00\nSUBSCRIBE\ndestination:/exchange/amq.direct/k\n" +
			"id:d\ndurable:true\nx-queue-name:n\nx-priority:1\n\n\x00SEND\ndestination:/amq/queue/n\ncontent-length:999999\n\n",
	} {
		f.Add([]byte(seed))
	}
	b := brokertest.Start(f, func(c *broker.Config) { c.STOMP, c.Logger = brokertest.AnyPort, brokertest.PanicLogger() })
	f.Fuzz(func(t *testing.T, sent []byte) {
		if got := string(b.Converse(t, "stomp", sent)); got != "" && !strings.HasPrefix(got, "CONNECTED\n") && !strings.HasPrefix(got, "ERROR\n") {
			t.Errorf("the answer starts with %.100q", got)
		}
		if got := string(b.Converse(t, "stomp", []byte(connect+"DISCONNECT\nreceipt:d\n\n\x00"))); !strings.Contains(got, "RECEIPT\n") {
			t.Errorf("the next client gets %q", got)
		}
	})
}
