package amqp091_test

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
)

var purgeOfNothing = method(1, queuePurge, ticket, "absent", noFlags)

func TestAClosingChannelIgnoresAllUntilTheClientAgrees(t *testing.T) {
	w := connect(t, start(t)).openChannel(2)
	w.send(declare("q")).expect(queueDeclareOK)
	if fields := w.send(purgeOfNothing).expect(channelClose); !bytes.HasSuffix(fields, encode(queuePurge)) {
		t.Errorf("the close %q does not name its method", fields)
	}
	w.send(wholeMessage(1, "q", "ignored"), ping(1), wholeMessage(2, "q", "taken"), method(1, channelCloseOK)).openChannel(1)
	w.send(method(1, get, ticket, "q", noFlags)).expectMessage(getOK, "taken")
	w.send(purgeOfNothing).expect(channelClose)
	w.send(method(1, channelOpen, "")).expectClose(connectionClose, 504, "channel.open")
}

func TestBothSidesMayCloseAChannelAtOnce(t *testing.T) {
	w := connect(t, start(t)).send(purgeOfNothing, method(1, channelClose, uint16(200), "", id{}))
	w.expect(channelClose)
	w.expect(channelCloseOK)
	w.send(method(1, channelCloseOK)).openChannel(1)
	w.send(method(0, connectionClose, uint16(200), "", id{})).expect(connectionCloseOK)
	w.expectEnd()
}

func TestChannelsAreLimitedToTheAgreedNumber(t *testing.T) {
	w := connectTuned(t, start(t), tuning{Channels: 2}).openChannel(2)
	w.send(method(3, channelOpen, "")).expectClose(connectionClose, 530, "channel_max")
}

func TestAnErrorAboutALongNameStillFitsItsFrame(t *testing.T) {
	w := connect(t, start(t)).send(method(1, queuePurge, ticket, strings.Repeat("é", 127), noFlags))
	if fields := w.expect(channelClose); len(fields) != 3+int(fields[2])+4 || !utf8.Valid(fields[3:len(fields)-4]) {
		t.Errorf("the close is %q", fields)
	}
}

func TestMethodsThatAskForNoReplyGetNone(t *testing.T) {
	w := connect(t, start(t)).send(
		method(1, exchangeDeclare, ticket, "x", "fanout", uint8(16), noTable),
		method(1, exchangeBind, ticket, "x", "amq.direct", "", uint8(1), noTable),
		method(1, queueDeclare, ticket, "q", uint8(16), noTable),
		method(1, queueBind, ticket, "q", "x", "", uint8(1), noTable),
		method(1, queuePurge, ticket, "q", uint8(1)),
		method(1, consume, ticket, "q", "c", uint8(8), noTable),
		method(1, publish, ticket, "amq.direct", "", noFlags), header(1, 1), body(1, "m"),
		method(1, cancel, "c", uint8(1)),
		method(1, queueDelete, ticket, "q", uint8(4)),
		method(1, confirmSelect, uint8(1)),
		ping(1),
	)
	w.expectMessage(deliver, "m")
	w.expect(qosOK)
}

func TestRepliesComeBeforeTheDeliveriesThatTheyCause(t *testing.T) {
	w := connect(t, start(t)).send(declare("q"), wholeMessage(1, "q", "m"))
	w.expect(queueDeclareOK)
	subscribe := method(1, consume, ticket, "q", "c", noFlags, noTable)
	w.send(subscribe).expect(consumeOK)
	w.expectMessage(deliver, "m")
	w.send(method(1, recoverAll, uint8(1))).expect(recoverOK)
	w.expectMessage(deliver, "m")
	w.send(subscribe).expectClose(connectionClose, 530, "reuse consumer tag")
}

func TestOnlyAClientWithThatCapabilityIsSentACancel(t *testing.T) {
	b := start(t)
	hearing := connect(t, b)
	deaf := dial(t, b).login(noTable, "PLAIN", guest).open(tuning{}, "/")
	deaf.expect(connectionOpenOK)
	for _, w := range []*wire{hearing, deaf.openChannel(1)} {
		w.send(declare("q")).expect(queueDeclareOK)
		w.send(method(1, consume, ticket, "q", "c", noFlags, noTable)).expect(consumeOK)
	}
	connect(t, b).send(method(1, queueDelete, ticket, "q", uint8(4)), ping(1)).expect(qosOK)
	hearing.expect(cancel)
	deaf.send(ping(1)).expect(qosOK)
}

func TestAQuorumQueueRefusesWhatItCannotDo(t *testing.T) {
	b := start(t)
	quorum := noTable.Append("x-queue-type", message.Text("quorum"))
	connect(t, b).send(method(1, queueDeclare, ticket, "q", uint8(2), quorum)).expect(queueDeclareOK)
	for _, condition := range []uint8{1, 2} {
		connect(t, b).send(method(1, queueDelete, ticket, "q", condition)).expectClose(connectionClose, 540, "")
	}
	w := connect(t, b)
	w.send(method(1, qos, uint32(0), uint16(1), uint8(1))).expect(qosOK)
	w.send(method(1, consume, ticket, "q", "c", noFlags, noTable)).expectClose(connectionClose, 540, "global qos")
}

func TestAQueueHasAtMost65536Consumers(t *testing.T) {
	w := connect(t, start(t))
	w.send(declare("q")).expect(queueDeclareOK)
	subscribe := method(1, consume, ticket, "q", "", uint8(8), noTable)
	w.send(bytes.Repeat(subscribe, 1<<16), ping(1)).expect(qosOK)
	w.send(subscribe).expectClose(connectionClose, 530, "65536")
}
