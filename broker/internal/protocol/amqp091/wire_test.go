package amqp091_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/testenv"
)

// id is a class and a method, numbered here from the specification and not from the code under test.
type id [2]uint16

var (
	connectionStart, startOK, tune, tuneOK = id{10, 10}, id{10, 11}, id{10, 30}, id{10, 31}
	connectionOpen, connectionOpenOK       = id{10, 40}, id{10, 41}
	connectionClose, connectionCloseOK     = id{10, 50}, id{10, 51}
	updateSecret, updateSecretOK           = id{10, 70}, id{10, 71}
	channelOpen, channelOpenOK, flow       = id{20, 10}, id{20, 11}, id{20, 20}
	channelClose, channelCloseOK           = id{20, 40}, id{20, 41}
	exchangeDeclare, exchangeBind          = id{40, 10}, id{40, 30}
	queueDeclare, queueDeclareOK           = id{50, 10}, id{50, 11}
	queueBind, queuePurge, queueDelete     = id{50, 20}, id{50, 30}, id{50, 40}
	qos, qosOK, consume, consumeOK         = id{60, 10}, id{60, 11}, id{60, 20}, id{60, 21}
	cancel, publish, deliver, get, getOK   = id{60, 30}, id{60, 40}, id{60, 60}, id{60, 70}, id{60, 71}
	ack, nack, recoverAll, recoverOK       = id{60, 80}, id{60, 120}, id{60, 110}, id{60, 111}
	confirmSelect, txSelect, txCommit      = id{85, 10}, id{90, 10}, id{90, 20}
)

const (
	protocolHeader = "AMQP\x00\x00\x09\x01"
	ticket         = uint16(0)
	noFlags        = uint8(0)
)

var (
	noTable   = message.Table{}
	heartbeat = frame(8, 0, nil)
)

// encode writes a string as a short string, a table as a long one, and anything else as it lies in memory.
func encode(fields ...any) (data []byte) {
	for _, field := range fields {
		switch field := field.(type) {
		case string:
			data = append(append(data, byte(len(field))), field...)
		case message.Table:
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(field))), field...)
		default:
			var err error
			if data, err = binary.Append(data, binary.BigEndian, field); err != nil {
				panic(err)
			}
		}
	}
	return data
}

func frame(kind uint8, channel uint16, payload []byte) []byte {
	return encode(kind, channel, uint32(len(payload)), payload, uint8(0xCE))
}

func method(channel uint16, m id, fields ...any) []byte {
	return frame(1, channel, append(encode(m), encode(fields...)...))
}

func header(channel uint16, size int) []byte {
	return frame(2, channel, encode(uint16(60), uint16(0), uint64(size), uint16(0)))
}

func body(channel uint16, text string) []byte { return frame(3, channel, []byte(text)) }

func publishTo(channel uint16, queue string) []byte {
	return method(channel, publish, ticket, "", queue, noFlags)
}

func wholeMessage(channel uint16, queue, text string) []byte {
	return slices.Concat(publishTo(channel, queue), header(channel, len(text)), body(channel, text))
}

func declare(queue string) []byte { return method(1, queueDeclare, ticket, queue, noFlags, noTable) }

// ping is a method with no effect, which is answered by qosOK.
func ping(channel uint16) []byte { return method(channel, qos, uint32(0), uint16(0), noFlags) }

// wire is a client that sends just the bytes it is told to.
type wire struct {
	t      testing.TB
	socket *net.TCPConn
	in     *bufio.Reader
}

func dial(t testing.TB, b *brokertest.Broker) *wire {
	t.Helper()
	socket, err := net.Dial("tcp", b.Addr("amqp"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	testenv.Must(t, socket.SetDeadline(time.Now().Add(testenv.Timeout)))
	return &wire{t, socket.(*net.TCPConn), bufio.NewReader(socket)}
}

var everyCapability = message.Table{}.Append("capabilities", message.Nested(
	message.Table{}.Append("authentication_failure_close", message.Bool(true)).Append("consumer_cancel_notify", message.Bool(true))))

func (w *wire) login(properties message.Table, mechanism string, response []byte) *wire {
	w.t.Helper()
	w.send([]byte(protocolHeader)).expect(connectionStart)
	return w.send(method(0, startOK, properties, mechanism, message.Table(response), "en_US"))
}

var guest = []byte("\x00guest\x00guest")

type tuning struct {
	Channels  uint16
	FrameSize uint32
	Heartbeat uint16
}

func (w *wire) open(agreed tuning, vhost string) *wire {
	w.t.Helper()
	w.expect(tune)
	return w.send(method(0, tuneOK, agreed), method(0, connectionOpen, vhost, "", noFlags))
}

// connectTuned logs in, and opens channel 1.
func connectTuned(t testing.TB, b *brokertest.Broker, agreed tuning) *wire {
	t.Helper()
	w := dial(t, b).login(everyCapability, "PLAIN", guest).open(agreed, "/")
	w.expect(connectionOpenOK)
	return w.openChannel(1)
}

func connect(t testing.TB, b *brokertest.Broker) *wire {
	t.Helper()
	return connectTuned(t, b, tuning{})
}

func (w *wire) openChannel(channel uint16) *wire {
	w.t.Helper()
	w.send(method(channel, channelOpen, "")).expect(channelOpenOK)
	return w
}

func (w *wire) send(frames ...[]byte) *wire {
	w.t.Helper()
	_, err := w.socket.Write(slices.Concat(frames...))
	testenv.Must(w.t, err)
	return w
}

func (w *wire) next() (kind uint8, payload []byte) {
	w.t.Helper()
	var head [7]byte
	_, err := io.ReadFull(w.in, head[:])
	testenv.Must(w.t, err)
	payload = make([]byte, binary.BigEndian.Uint32(head[3:])+1)
	_, err = io.ReadFull(w.in, payload)
	testenv.Must(w.t, err)
	if payload[len(payload)-1] != 0xCE {
		w.t.Fatalf("a frame has no end byte: %q", payload)
	}
	return head[0], payload[:len(payload)-1]
}

// expect gives the fields of the next method, which must be that one.
func (w *wire) expect(m id) []byte {
	w.t.Helper()
	kind, payload := w.next()
	if kind != 1 || !bytes.HasPrefix(payload, encode(m)) {
		w.t.Fatalf("got a frame of type %d with %q, want method %v", kind, payload, m)
	}
	return payload[4:]
}

// expectMessage is expect for a method with content, which must have that body.
func (w *wire) expectMessage(m id, want string) {
	w.t.Helper()
	w.expect(m)
	_, head := w.next()
	var got []byte
	for uint64(len(got)) < binary.BigEndian.Uint64(head[4:]) {
		_, part := w.next()
		got = append(got, part...)
	}
	if string(got) != want {
		w.t.Fatalf("got the body %.40q, want %.40q", got, want)
	}
}

// expectClose checks the reply code of a close, and that its text names the cause.
func (w *wire) expectClose(m id, code uint16, cause string) {
	w.t.Helper()
	fields := w.expect(m)
	if got := binary.BigEndian.Uint16(fields); got != code || !bytes.Contains(fields, []byte(cause)) {
		w.t.Fatalf("closed with %d %q, want %d and %q", got, fields[3:], code, cause)
	}
}

// expectEnd waits for the broker to close the socket, and gives what came before.
func (w *wire) expectEnd() []byte {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	if !errors.Is(err, syscall.ECONNRESET) {
		testenv.Must(w.t, err)
	}
	return rest
}
