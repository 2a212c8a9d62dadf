package amqp091_test

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

// FuzzSession sends bytes on a connection that has logged in and opened channel 1. Whatever they are,
// the broker must end it once the client has, allocate in proportion, and go on serving.
func FuzzSession(f *testing.F) {
	limited := noTable.Append("x-max-length", message.Int(1)).Append("x-message-ttl", message.Int(1)).
		Append("x-max-priority", message.Int(3)).Append("x-dead-letter-exchange", message.Text("amq.fanout"))
	headers := noTable.Append("CC", message.Array(message.Text("q"))).Append("t", message.Nested(limited))
	filled := slices.Concat(declare("q"), wholeMessage(1, "q", "one"), wholeMessage(1, "q", "two"))
	for _, seed := range [][][]byte{
		{method(1, confirmSelect, noFlags), filled, method(1, consume, ticket, "q", "c", noFlags, noTable), method(1, ack, uint64(2), uint8(1))},
		{method(1, txSelect), filled, method(1, txCommit), method(1, get, ticket, "q", noFlags), method(1, nack, uint64(1), uint8(2)), method(1, txCommit)},
		{method(1, queueDeclare, ticket, "", uint8(4), limited), method(1, queueBind, ticket, "", "amq.fanout", "", noFlags, headers),
			method(1, publish, ticket, "amq.fanout", "k", uint8(1)),
			frame(2, 1, encode(uint16(60), uint16(0), uint64(0), uint16(0x3900), headers, uint8(2), uint8(1), "0"))},
		{method(1, exchangeDeclare, ticket, "x", "topic", uint8(4), noTable), method(1, exchangeBind, ticket, "x", "x", "#.a", noFlags, noTable)},
		{method(2, channelOpen, ""), publishTo(2, "q"), header(2, 16<<20), body(2, "x"), heartbeat, ping(1), purgeOfNothing},
		{filled, method(1, recoverAll, uint8(1)), method(1, queueDelete, ticket, "q", noFlags), method(0, connectionClose, uint16(200), "", id{})},
	} {
		f.Add(slices.Concat(seed...))
	}
	b := start(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		w := connect(t, b)
		allocated := allocatedBy(func() {
			go func() {
				// The broker may hang up first.
				_, _ = w.socket.Write(sent)
				_ = w.socket.CloseWrite()
			}()
			w.expectEnd()
		})
		if limit := uint64(12<<20 + 1000*len(sent)); allocated > limit {
			t.Errorf("%d bytes made the broker allocate %d", len(sent), allocated)
		}
		// Without what this input left in it, the next is judged on its own.
		connect(t, b).send(method(1, queueDelete, ticket, "q", uint8(4)), ping(1)).next()
	})
}
