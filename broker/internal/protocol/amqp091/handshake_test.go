package amqp091_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/message"
)

func start(t testing.TB, options ...func(*broker.Config)) *brokertest.Broker {
	t.Helper()
	return brokertest.Start(t, append(options, func(c *broker.Config) { c.Logger = brokertest.PanicLogger() })...)
}

func TestAnotherProtocolIsToldWhichOneIsSpoken(t *testing.T) {
	b := start(t)
	for _, opening := range []string{"AMQP\x00\x00\x0a\x00", "GET / HTTP/1.1\r\n\r\n"} {
		if got := dial(t, b).send([]byte(opening)).expectEnd(); len(got) != len(protocolHeader) || !bytes.HasPrefix(got, []byte("AMQP")) {
			t.Errorf("%q was answered with %q", opening, got)
		}
	}
}

func TestAMQPLAINLogsIn(t *testing.T) {
	credentials := message.Table{}.Append("LOGIN", message.Text("guest")).Append("PASSWORD", message.Text("guest"))
	dial(t, start(t)).login(noTable, "AMQPLAIN", credentials).open(tuning{}, "/").expect(connectionOpenOK)
}

func TestAFailedLoginIsExplainedOnlyToAClientWithThatCapability(t *testing.T) {
	b, wrong := start(t), []byte("\x00guest\x00guess")
	dial(t, b).login(everyCapability, "PLAIN", wrong).expectClose(connectionClose, 403, "ACCESS_REFUSED")
	dial(t, b).login(everyCapability, "AMQPLAIN", []byte("\xff")).expectClose(connectionClose, 403, "ACCESS_REFUSED")
	dial(t, b).login(everyCapability, "PLAIN", []byte("guest")).expectClose(connectionClose, 502, "PLAIN")
	dial(t, b).login(everyCapability, "KERBEROS", nil).expectClose(connectionClose, 503, "KERBEROS")
	if said := dial(t, b).login(noTable, "PLAIN", wrong).expectEnd(); len(said) > 0 {
		t.Errorf("the client was sent %q", said)
	}
}

func TestAnOpenThatCannotBeGrantedNamesWhy(t *testing.T) {
	b := start(t, func(c *broker.Config) { c.MaxConnections = 1 })
	open := func(agreed tuning, vhost string) *wire {
		return dial(t, b).login(everyCapability, "PLAIN", guest).open(agreed, vhost)
	}
	open(tuning{}, "elsewhere").expectClose(connectionClose, 530, "elsewhere")
	open(tuning{Channels: 2048}, "/").expectClose(connectionClose, 530, "channel_max")
	open(tuning{FrameSize: 4095}, "/").expectClose(connectionClose, 530, "frame_max")
	open(tuning{FrameSize: 128<<10 + 1}, "/").expectClose(connectionClose, 530, "frame_max")
	open(tuning{2047, 128 << 10, 60}, "/").expect(connectionOpenOK)
	open(tuning{}, "/").expectClose(connectionClose, 530, "--max-connections")
}

func TestNothingIsServedBeforeTheLogin(t *testing.T) {
	w := dial(t, start(t)).send([]byte(protocolHeader), declare("q"))
	w.expect(connectionStart)
	w.expectClose(connectionClose, 503, "before the connection was open")
}

func TestOnlyTheHandshakeHasATimeLimit(t *testing.T) {
	t.Parallel()
	b := start(t, func(c *broker.Config) { c.HandshakeTimeout = 2 * time.Second })
	established := connect(t, b)
	silent, halfway := dial(t, b), dial(t, b).login(noTable, "PLAIN", guest)
	silent.expectEnd()
	halfway.expectEnd()
	established.send(ping(1)).expect(qosOK)
}

func TestHeartbeatsKeepAConnectionAndSilenceEndsIt(t *testing.T) {
	t.Parallel()
	w := connectTuned(t, start(t), tuning{Heartbeat: 1})
	for until := time.Now().Add(3 * time.Second); time.Now().Before(until); w.send(heartbeat) {
		if kind, payload := w.next(); kind != 8 {
			t.Fatalf("got a frame of type %d with %q", kind, payload)
		}
	}
	w.expectEnd()
}

func TestASecretMayBeUpdated(t *testing.T) {
	connect(t, start(t)).send(method(0, updateSecret, message.Table("new"), "rotation")).expect(updateSecretOK)
}
