package amqp091_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAMessageFromSocketToSocketAllocatesNothing(t *testing.T) {
	const messages, noAckNoWait = 1000, uint8(2 | 8)
	b := start(t)
	publisher, consumer := connect(t, b), connect(t, b)
	consumer.send(declare("q")).expect(queueDeclareOK)
	consumer.send(method(1, consume, ticket, "q", "c", noAckNoWait, noTable), ping(1)).expect(qosOK)

	published := bytes.Repeat(wholeMessage(1, "q", "sixteen bytes..."), messages)
	last := bytes.Join([][]byte{header(1, 16), body(1, "sixteen bytes...")}, nil)
	delivered := make([]byte, messages*(len(method(1, deliver, "c", uint64(0), noFlags, "", "q"))+len(last)))
	each := testing.AllocsPerRun(20, func() {
		_, err := publisher.socket.Write(published)
		testenv.Must(t, err)
		_, err = io.ReadFull(consumer.in, delivered)
		testenv.Must(t, err)
	}) / messages
	if each > 0.05 || !bytes.HasSuffix(delivered, last) {
		t.Errorf("%.3f allocations for each message; the last ends in %q", each, delivered[len(delivered)-len(last):])
	}
}
