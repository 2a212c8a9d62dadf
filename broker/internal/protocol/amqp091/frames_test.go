package amqp091_test

import (
	"bytes"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestABadFrameEndsItsConnectionAndNoOther(t *testing.T) {
	b := start(t)
	bystander := connect(t, b)
	begun, then := publishTo(1, "q"), slices.Concat[[]byte]
	withProperties := func(properties ...any) []byte {
		return then(begun, frame(2, 1, append(encode(uint16(60), uint16(0), uint64(0)), encode(properties...)...)))
	}
	for name, c := range map[string]struct {
		sent []byte
		code uint16
	}{
		"a wrong end byte":                  {append(ping(1)[:len(ping(1))-1], 0), 501},
		"an unknown frame type":             {frame(7, 1, nil), 501},
		"a declared length of 4 GiB":        {encode(uint8(1), uint16(1), uint32(math.MaxUint32)), 501},
		"a method that is cut short":        {method(1, qos, uint16(0)), 501},
		"a method with bytes to spare":      {method(1, txSelect, noFlags), 501},
		"a table longer than its frame":     {method(1, queueDeclare, ticket, "q", noFlags, uint32(1<<30)), 501},
		"a field of an unknown type":        {method(1, queueDeclare, ticket, "q", noFlags, message.Table("\x01a?")), 501},
		"a name that is not UTF-8":          {declare("\xff"), 501},
		"a property that is cut short":      {withProperties(uint16(0x8000), uint8(9)), 501},
		"a header of an unknown type":       {withProperties(uint16(0x2000), message.Table("\x01a?")), 501},
		"a heartbeat with a payload":        {frame(8, 0, []byte{0}), 501},
		"an unknown method":                 {method(1, id{60, 999}), 503},
		"a method that only brokers send":   {method(1, qosOK), 503},
		"a connection method on a channel":  {method(1, connectionCloseOK), 503},
		"a channel that is not open":        {ping(2), 504},
		"a channel that is already open":    {method(1, channelOpen, ""), 504},
		"a channel method on channel 0":     {ping(0), 504},
		"a heartbeat on a channel":          {frame(8, 1, nil), 505},
		"a header without a publish":        {header(1, 0), 505},
		"a body without a header":           {then(begun, body(1, "x")), 505},
		"a method in place of the body":     {then(begun, header(1, 1), ping(1)), 505},
		"a body longer than declared":       {then(begun, header(1, 1), body(1, "xx")), 505},
		"a header of another class":         {then(begun, frame(2, 1, encode(uint16(50), uint16(0), uint64(0), uint16(0)))), 505},
		"an immediate publish":              {method(1, publish, ticket, "", "q", uint8(2)), 540},
		"a prefetch size":                   {method(1, qos, uint32(1), uint16(0), noFlags), 540},
		"a recover that does not requeue":   {method(1, recoverAll, noFlags), 540},
		"a request to pause the deliveries": {method(1, flow, noFlags), 540},
	} {
		t.Run(name, func(t *testing.T) {
			w := connect(t, b).send(c.sent)
			w.expectClose(connectionClose, c.code, "")
			testenv.Must(t, w.socket.CloseWrite())
			w.expectEnd()
		})
	}
	bystander.send(ping(1)).expect(qosOK)
}

func TestFramesMayArriveInAnyPieces(t *testing.T) {
	w := connect(t, start(t))
	for _, octet := range slices.Concat(declare("q"), publishTo(1, "q"), header(1, 4), heartbeat, body(1, "ab"), body(1, ""), body(1, "cd")) {
		w.send([]byte{octet})
	}
	w.expect(queueDeclareOK)
	w.send(method(1, get, ticket, "q", noFlags)).expectMessage(getOK, "abcd")
}

func TestAMessageOutlivesTheReadsThatComeBetweenItsFrames(t *testing.T) {
	w := connect(t, start(t)).openChannel(2)
	w.send(declare("slow"), publishTo(1, "slow"), header(1, 8), body(1, "half")).expect(queueDeclareOK)
	w.send(bytes.Repeat(wholeMessage(2, "else", strings.Repeat("x", 1000)), 1000), ping(2)).expect(qosOK)
	w.send(body(1, "done"), method(1, get, ticket, "slow", noFlags)).expectMessage(getOK, "halfdone")
}

func TestFramesKeepToTheAgreedSizeBothWays(t *testing.T) {
	b := start(t)
	connect(t, b).send(declare("q"), wholeMessage(1, "q", strings.Repeat("x", 5000))).expect(queueDeclareOK)
	w := connectTuned(t, b, tuning{FrameSize: 4096})
	w.send(method(1, consume, ticket, "q", "c", noFlags, noTable)).expect(consumeOK)
	w.expect(deliver)
	w.next()
	for _, want := range []int{4088, 912} {
		if _, part := w.next(); len(part) != want {
			t.Fatalf("a body frame has %d bytes, want %d", len(part), want)
		}
	}
	w.send(wholeMessage(1, "q", strings.Repeat("x", 4097))).expectClose(connectionClose, 501, "frame_max")
}

// allocatedBy is what the whole process allocates meanwhile, so its users do not run in parallel.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestDeclaredBodiesTakeNoMemoryAndAreLimitedInSum(t *testing.T) {
	w := connect(t, start(t))
	allocated := allocatedBy(func() {
		for channel := range uint16(16) {
			w.openChannel(2+channel).send(publishTo(2+channel, "q"), header(2+channel, 16<<20), body(2+channel, "first bytes"))
		}
		w.send(ping(1)).expect(qosOK)
	})
	if allocated > 12<<20 {
		t.Errorf("%d MiB were allocated", allocated>>20)
	}
	w.send(wholeMessage(1, "q", "one more")).expectClose(connectionClose, 530, "unfinished messages")
}

func TestAnOversizedMessageIsRefusedBeforeItsBodyComes(t *testing.T) {
	w := connect(t, start(t))
	w.send(publishTo(1, "q"), header(1, math.MaxInt)).expectClose(channelClose, 406, "--max-message-size")
	w.send(body(1, "ignored"), method(1, channelCloseOK)).openChannel(1)
}
