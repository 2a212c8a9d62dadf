package amqp10_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// oddMessages are bare messages that no library would encode again the same way.
var oddMessages = []string{
	"\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x0a\x00\x00\x00\x01\xb1\x00\x00\x00\x01m" +
		"\x00\x53\x74\xc1\x11\x04\xa1\x01c\x73\x00\x00\x00a\xa1\x01d\x74\x01\x02\x03\x04" + "\x00\x53\x75\xb0\x00\x00\x00\x01x",
	"\x00\x53\x75\xa0\x00\x00\x53\x75\xa0\x01a\x00\x80\x00\x00\x00\x00\x00\x00\x00\x75\xa0\x02bc\x00\x53\x78\xc1\x05\x02\xa3\x01f\x41",
	"\x00\x53\x73\x45\x00\x53\x76\x45\x00\x53\x76\xc0\x02\x01\x40\x00\x53\x78\xc1\x01\x00",
	"\x00\x53\x77\x00\xa3\x03own\xe0\x02\x05\x40",
}

func TestTheBareMessageArrivesByteForByteAfterARestartAndDeadLettering(t *testing.T) {
	a := startApp(t)
	a.workQueue("classic")
	w := a.wire().write(attachSender(0, "/queues/work"))
	w.expect(codec.Attach, codec.Flow)
	for i, bare := range oddMessages {
		w.write(transfer(0, uint32(i), false, append(fields{}.Composite(codec.Header, fields{}.Bool(true)), bare...))).expect(codec.Disposition)
	}
	for _, queue := range []string{"/queues/work", "/queues/dead"} {
		a.restart()
		w = a.wire().write(attachReceiver(0, queue), credit(0, 0, 9, false))
		w.expect(codec.Attach)
		for _, bare := range oddMessages {
			a.equal(queue, string(bareMessage(w.expect(codec.Transfer).payload)), bare)
		}
		w.write(dispose(0, 9, codec.Rejected), frame(codec.Close, nil)).expect(codec.Close)
	}
}

func TestADispositionSettlesItsRangeAcrossLinks(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("0 1 2 3 4 5")...)
	w := a.wire().write(attachReceiver(0, "/queues/q"), attachReceiver(1, "/queues/q"), credit(0, 0, 3, false), credit(1, 0, 3, false))
	w.expect(append([]codec.Descriptor{codec.Attach, codec.Attach}, slices.Repeat([]codec.Descriptor{codec.Transfer}, 6)...)...)
	w.write(dispose(2, 3, codec.Accepted), dispose(math.MaxUint32-1, 0, codec.Accepted), dispose(3, 4, codec.Released),
		dispose(5, 1000, codec.Accepted), dispose(7, 8, codec.Accepted), frame(codec.End, nil)).expect(codec.End)
	a.receives(a.receiver("/queues/q", 9), "1 4")
	a.equal("others", a.ready("q"), 0)
}

func TestCreditCountsFromWhatTheClientHadSeen(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2 3 4")...)
	w := a.wire().write(attachReceiver(0, "/queues/q"), credit(0, 0, 2, false), credit(0, 0, 3, false), credit(0, 0, 1, false))
	w.expect(codec.Attach, codec.Transfer, codec.Transfer, codec.Transfer)
	w.expectQuiet(window(3, 100))
	drained := w.write(credit(0, 3, 10, true)).expect(codec.Transfer, codec.Flow)
	a.equal("delivery-count, credit and drain", []any{drained.number(5), drained.number(6), drained.fields[8].True()}, []any{uint64(13), uint64(0), true})

	a.send("/queues/q", texts("5 6")...)
	a.equal("a drain that messages use up", w.write(credit(0, 13, 1, true)).expect(codec.Transfer, codec.Flow).number(5), uint64(14))
}

func TestADrainWaitsForAClientThatReadsSlowly(t *testing.T) {
	const messages = 40 // more than a connection buffers
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", slices.Repeat(texts(strings.Repeat("x", 64<<10)), messages)...)
	w := a.wire().write(attachReceiver(0, "/queues/q"), credit(0, 0, 100, true))
	w.expect(codec.Attach)
	w.expect(slices.Repeat([]codec.Descriptor{codec.Transfer}, messages)...)
	a.equal("delivery-count", w.expect(codec.Flow).number(5), uint64(100))
}

func TestAWaitingSingleActiveConsumerIsDrainedAtOnce(t *testing.T) {
	a := startApp(t)
	a.queue("q", "x-single-active-consumer", true)
	a.send("/queues/q", texts("1")...)
	a.wire().write(attachReceiver(0, "/queues/q"), attachReceiver(1, "/queues/q"), credit(1, 0, 5, true)).expect(codec.Attach, codec.Attach, codec.Flow)
}

func TestAClosedWindowDelaysTheRestOfAMessageAndNoOtherSession(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	long := strings.Repeat("0123456789", 200)
	w := a.openWire(fields{}.Uint(512)).write(begin(2), attachReceiver(0, "/queues/q"),
		frame(codec.Flow, window(0, 2).Uint(0).Uint(0).Uint(100)), onChannel(1, begin(100)))
	w.expect(codec.Begin, codec.Attach, codec.Begin)
	a.send("/queues/q", texts(long+" next")...)
	payload := slices.Concat(w.expect(codec.Transfer).payload, w.expect(codec.Transfer).payload)
	w.expectQuiet(window(2, 0))

	other := w.write(onChannel(1, attachReceiver(0, "/queues/q")), onChannel(1, credit(0, 0, 1, false))).expect(codec.Attach, codec.Transfer)
	a.equal("the other session's message", bareMessage(other.payload), data("next"))
	for more, received := true, uint32(2); more; received++ {
		r := w.write(frame(codec.Flow, window(received, 1))).expect(codec.Transfer)
		payload, more = append(payload, r.payload...), r.fields[5].True()
	}
	a.equal("the held message", bareMessage(payload), data(long))
}

func TestFramesOfTwoLinksInterleaveAndAnAbortedMessageIsDropped(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	w := a.wire().write(attachSender(0, "/queues/q"), attachSender(1, "/queues/q"))
	w.expect(codec.Attach, codec.Flow, codec.Attach, codec.Flow)
	first, abort := data("first"), frame(codec.Transfer, fields{}.Uint(1).Nulls(8).Bool(true))
	w.write(transfer(0, 0, true, first[:4]), transfer(1, 1, true, data("dropped")), abort, transfer(1, 2, false, data("second"))).expect(codec.Disposition)
	w.write(frame(codec.Transfer, fields{}.Uint(0), first[4:]...)).expect(codec.Disposition)
	a.receives(a.receiver("/queues/q", 9), "second first")
	a.equal("others", a.ready("q"), 0)
}

func TestOutcomesOfOneReadComeInOrderAroundAFailure(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	w := a.wire().write(attachSender(0, ""))
	w.expect(codec.Attach, codec.Flow)
	var sent []byte
	for id, to := range []string{"/queues/q", "/queues/q", "/exchanges/none", "/queues/none", "/queues/q"} {
		sent = append(sent, transfer(0, uint32(id), false, append(fields{}.Composite(codec.Properties, fields{}.Nulls(2).String(to)), data("x")...))...)
	}
	var got []codec.Descriptor
	for w.write(sent); len(got) < 5; {
		r := w.expect(codec.Disposition)
		outcome, _ := r.fields[4].Described()
		a.equal("first", r.number(1), uint64(len(got)))
		got = append(got, slices.Repeat([]codec.Descriptor{outcome}, int(max(r.number(1), r.number(2))-r.number(1)+1))...)
	}
	a.equal("outcomes", got, []codec.Descriptor{codec.Accepted, codec.Accepted, codec.Rejected, codec.Released, codec.Accepted})
}

func TestBadInputEndsNoMoreThanItMustAndSaysWhy(t *testing.T) {
	a := startApp(t, func(c *broker.Config) { c.MaxMessageSize = 1000 })
	a.queue("q")
	deep := fields{}.Null()
	for range codec.MaxNesting + 1 {
		deep = fields{}.List(deep)
	}
	sending := func(payload ...[]byte) []byte { return transfer(0, 0, false, slices.Concat(payload...)) }
	var unfinished []byte
	for handle := range uint32(17) {
		unfinished = slices.Concat(unfinished, attachSender(handle+1, ""), transfer(handle+1, handle, true, make([]byte, 1000)))
	}
	for name, c := range map[string]struct {
		sent      []byte
		ends      codec.Descriptor
		condition string
	}{
		"a huge frame":             {[]byte("\x7f\xff\xff\xff\x02\x00\x00\x00"), codec.Close, "connection:framing-error"},
		"a frame inside its head":  {[]byte("\x00\x00\x00\x04\x02\x00\x00\x00"), codec.Close, "connection:framing-error"},
		"a SASL frame":             {rawFrame(1, 0, nil), codec.Close, "connection:framing-error"},
		"an unknown type":          {rawFrame(0, 0, []byte{0xff}), codec.Close, "decode-error"},
		"a count that lies":        {rawFrame(0, 0, []byte("\x00\x53\x13\xd0\x00\x00\x00\x04\xff\xff\xff\xff")), codec.Close, "decode-error"},
		"a billion nulls":          {frame(codec.Flow, fields("\xf0\x00\x00\x00\x05\x3b\x9a\xca\x00\x40")), codec.Close, "decode-error"},
		"deep nesting":             {frame(codec.Flow, window(0, 1).Nulls(6).Value(deep)), codec.Close, "decode-error"},
		"a handle that is text":    {frame(codec.Detach, fields{}.String("0")), codec.Close, "decode-error"},
		"a second open":            {frame(codec.Open, fields{}.String("c")), codec.Close, "illegal-state"},
		"a second begin":           {begin(1), codec.Close, "illegal-state"},
		"a channel with no begin":  {onChannel(3, credit(0, 0, 1, false)), codec.Close, "illegal-state"},
		"a channel over the limit": {onChannel(256, begin(1)), codec.Close, "connection:framing-error"},
		"a handle over the limit":  {attachSender(256, ""), codec.Close, "connection:framing-error"},
		"many unfinished messages": {unfinished, codec.Close, "resource-limit-exceeded"},
		"a handle in use":          {attachReceiver(0, "/queues/q"), codec.End, "session:handle-in-use"},
		"a handle not in use":      {transfer(9, 0, false, data("x")), codec.End, "session:unattached-handle"},
		"a range backwards":        {dispose(5, 2, codec.Accepted), codec.End, "invalid-field"},
		"a message over the limit": {sending(data(strings.Repeat("x", 1000))), codec.End, "link:message-size-exceeded"},
		"a message with no body":   {sending(fields{}.Composite(codec.Header, nil)), codec.Detach, "decode-error"},
		"sections out of order":    {sending(data("x"), fields{}.Composite(codec.Header, nil)), codec.Detach, "decode-error"},
		"a section cut short":      {sending(data("xyz")[:6]), codec.Detach, "decode-error"},
		"no delivery-id":           {frame(codec.Transfer, fields{}.Uint(0), data("x")...), codec.Detach, "invalid-field"},
		"a transaction": {frame(codec.Attach, fields{}.String("tx").Uint(1).Bool(false).Nulls(3).Composite(codec.Coordinator, nil)),
			codec.Detach, "not-implemented"},
	} {
		w := a.wire().write(attachSender(0, "/queues/q"), c.sent)
		r := w.next()
		for r.performative < codec.Detach {
			r = w.next()
		}
		a.equal(name, []any{r.performative, r.condition()}, []any{c.ends, "amqp:" + c.condition})
		if c.ends == codec.Close {
			w.expectEnd()
		} else {
			w.write(onChannel(1, begin(1))).expect(codec.Begin)
		}
	}
	a.equal("queued", a.ready("q"), 0)
}

func TestTheHandshakeAsksForSASLAndRefusesWhatCannotWork(t *testing.T) {
	a := startApp(t)
	w := a.dialWire().write([]byte(amqpHeader))
	w.expectHeader(saslHeader)
	w.expectEnd()
	a.equal("tiny frames", a.openWire(fields{}.Uint(511)).expect(codec.Close).condition(), "amqp:invalid-field")
	a.equal("a tiny timeout", a.openWire(fields{}.Nulls(2).Uint(1)).expect(codec.Close).condition(), "amqp:not-allowed")
}

func TestAnIdleConnectionGetsHeartbeats(t *testing.T) {
	w := startApp(t).openWire(fields{}.Nulls(2).Uint(100))
	w.equal("frames", w.read(16), bytes.Repeat(rawFrame(0, 0, nil), 2))
}
