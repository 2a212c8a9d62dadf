package broker

import (
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/testenv"
)

// bench is a broker for tests that speak to it byte by byte, or that need its insides.
type bench struct {
	*Broker
	t *testing.T
}

func openBench(t *testing.T, config Config, fs store.FS) *bench {
	const anyPort = "127.0.0.1:0"
	config.DataDir, config.AMQP, config.MQTT, config.STOMP, config.HTTP = t.TempDir(), anyPort, anyPort, anyPort, anyPort
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	opened, err := open(config, fs)
	b := &bench{opened, t}
	b.must(err)
	t.Cleanup(func() { _ = b.Close() }) // it reports a failed sync
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	testenv.Must(b.t, err)
}

// call takes a request as METHOD PATH BODY, and reports whether it succeeded.
func (b *bench) call(line string) (ok bool, reply string) {
	b.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], "http://guest:guest@"+b.Addr("http")+"/api/"+parts[1], strings.NewReader(parts[2]))
	b.must(err)
	response, err := http.DefaultClient.Do(request)
	b.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	b.must(err)
	return response.StatusCode < http.StatusMultipleChoices, string(text)
}

func (b *bench) do(lines ...string) (reply string) {
	b.t.Helper()
	for _, line := range lines {
		var ok bool
		if ok, reply = b.call(line); !ok {
			b.t.Fatalf("%s: %s", line, reply)
		}
	}
	return reply
}

const (
	putQueue = `PUT queues/%2F/q {"durable": true}`
	// postMessage leaves the delivery mode unset.
	postMessage = `POST exchanges/%2F/amq.default/publish {"routing_key": "q", "payload": "parcel", "payload_encoding": "string"}`
)

func (b *bench) dial(listener string) net.Conn { return b.dialAddress(b.Addr(listener)) }

func (b *bench) dialAddress(address string) net.Conn {
	socket, err := net.Dial("tcp", address)
	b.must(err)
	b.t.Cleanup(func() { _ = socket.Close() })
	b.must(socket.SetDeadline(time.Now().Add(testenv.Timeout)))
	return socket
}

// isAnswered reads until the answer or the end of the connection.
func (b *bench) isAnswered(socket net.Conn, request, answer string) bool {
	b.t.Helper()
	_, err := io.WriteString(socket, request)
	b.must(err)
	for got, part := "", make([]byte, 1); !strings.HasSuffix(got, answer); got += string(part) {
		if _, err := socket.Read(part); errors.Is(err, io.EOF) {
			return false
		} else if err != nil {
			b.t.Fatalf("after %q: %v", got, err)
		}
	}
	return true
}

func (b *bench) exchange(socket net.Conn, request, answer string) {
	b.t.Helper()
	if !b.isAnswered(socket, request, answer) {
		b.t.Fatalf("the connection ended before %q", answer)
	}
}

// Frames of AMQP 0-9-1, with a class and a method at the start of each payload.

func frame091(kind, channel byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{kind, 0, channel}, uint32(len(payload)))) + payload + "\xce"
}

// startPublish091 is all but the body of a message to the queue q.
func startPublish091(channel byte, size uint64) string {
	header := binary.BigEndian.AppendUint64([]byte("\x00\x3c\x00\x00"), size)
	return frame091(1, channel, "\x00\x3c\x00\x28\x00\x00\x00\x01q\x00") + frame091(2, channel, string(header)+"\x00\x00")
}

var (
	open091 = "AMQP\x00\x00\x09\x01" +
		frame091(1, 0, "\x00\x0a\x00\x0b\x00\x00\x00\x00\x05PLAIN\x00\x00\x00\x0c\x00guest\x00guest\x00") +
		frame091(1, 0, "\x00\x0a\x00\x1f\x00\x00\x00\x00\x00\x00\x00\x00") +
		frame091(1, 0, "\x00\x0a\x00\x28\x01/\x00\x00") + frame091(1, 1, "\x00\x14\x00\x0a\x00")
	opened091  = frame091(1, 1, "\x00\x14\x00\x0b\x00\x00\x00\x00")
	consume091 = frame091(1, 1, "\x00\x3c\x00\x14\x00\x00\x01q\x00\x00\x00\x00\x00\x00")
	publish091 = startPublish091(1, 1) + frame091(3, 1, "x")
)

// Frames of AMQP 1.0, on channel 0 and with the handle 0.

func frame10(performative codec.Descriptor, fields codec.Encoder, payload ...byte) string {
	body, kind := append(codec.Encoder{}.Composite(performative, fields), payload...), byte(0)
	if performative == codec.SASLInit {
		kind = 1
	}
	return string(append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), 2, kind, 0, 0)) + string(body)
}

// startOf10 is how a performative or an outcome begins.
func startOf10(kind codec.Descriptor) string { return string(codec.Encoder{}.Describe(kind)) }

// attachSender10 names a durable terminus.
func attachSender10(address string) string {
	return frame10(codec.Attach, codec.Encoder{}.String("out").Uint(0).Bool(false).Nulls(3).
		Composite(codec.Target, codec.Encoder{}.String(address).Uint(1)).Nulls(2).Uint(0))
}

func attachReceiver10(address string) string {
	return frame10(codec.Attach, codec.Encoder{}.String("in").Uint(0).Bool(true).Nulls(2).
		Composite(codec.Source, codec.Encoder{}.String(address).Uint(1)))
}

func accept10(settled bool) string {
	return frame10(codec.Disposition, codec.Encoder{}.Bool(true).Uint(0).Null().Bool(settled).Composite(codec.Accepted, nil))
}

var (
	open10 = "AMQP\x03\x01\x00\x00" + frame10(codec.SASLInit, codec.Encoder{}.Symbol("PLAIN").Binary([]byte("\x00guest\x00guest"))) +
		"AMQP\x00\x01\x00\x00" + frame10(codec.Open, codec.Encoder{}.String("bench")) +
		frame10(codec.Begin, codec.Encoder{}.Null().Uint(0).Uint(100).Uint(100))
	consume10 = attachReceiver10("/queues/q") + frame10(codec.Flow, codec.Encoder{}.Uint(0).Uint(100).Uint(0).Uint(100).Uint(0).Uint(0).Uint(10))
	// transfer10 has no header.
	transfer10 = frame10(codec.Transfer, codec.Encoder{}.Uint(0).Uint(0).Binary([]byte("t")).Uint(0).Bool(false),
		codec.Encoder{}.Describe(codec.Data).Binary([]byte("x"))...)
)

// Packets of MQTT, for the persistent session "d" and the topic "a".
const (
	connectMQTT   = "\x10\x0d\x00\x04MQTT\x04\x00\x00\x00\x00\x01d"
	subscribeMQTT = "\x82\x06\x00\x01\x00\x01a\x01"
	subAckMQTT    = "\x90\x03\x00\x01\x01"
	publishMQTT   = "\x32\x0b\x00\x01a\x00\x07parcel"
)

// Frames of STOMP.
const (
	connectSTOMP = "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\x00"
	consumeSTOMP = "SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client\n\n\x00"
	sendSTOMP    = "SEND\ndestination:q\n"
	endSTOMP     = "\n\x00"
)
