package amqp10_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/testenv"
)

type fields = codec.Encoder

const (
	saslHeader = "AMQP\x03\x01\x00\x00"
	amqpHeader = "AMQP\x00\x01\x00\x00"
)

func rawFrame(kind byte, channel uint16, body []byte) []byte {
	head := binary.BigEndian.AppendUint16(append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), 2, kind), channel)
	return append(head, body...)
}

func frame(performative codec.Descriptor, f fields, payload ...byte) []byte {
	return rawFrame(0, 0, append(fields{}.Composite(performative, f), payload...))
}

func onChannel(channel uint16, frame []byte) []byte { return rawFrame(0, channel, frame[8:]) }

func begin(window uint32) []byte {
	return frame(codec.Begin, fields{}.Null().Uint(0).Uint(window).Uint(100))
}

func attachSender(handle uint32, address string) []byte {
	return frame(codec.Attach, fields{}.String("out").Uint(handle).Bool(false).Nulls(3).Composite(codec.Target, fields{}.String(address)).Nulls(2).Uint(0))
}

func attachReceiver(handle uint32, address string) []byte {
	return frame(codec.Attach, fields{}.String("in").Uint(handle).Bool(true).Nulls(2).Composite(codec.Source, fields{}.String(address)))
}

// window is a flow for the session, after so many frames were received.
func window(received, window uint32) fields {
	return fields{}.Uint(received).Uint(window).Uint(0).Uint(100)
}

// credit is a flow for a link that has had count deliveries, in a session whose window is wide open.
func credit(handle, count, credit uint32, drain bool) []byte {
	return frame(codec.Flow, window(0, math.MaxInt32).Uint(handle).Uint(count).Uint(credit).Null().Bool(drain))
}

func transfer(handle, id uint32, more bool, payload []byte) []byte {
	return frame(codec.Transfer, fields{}.Uint(handle).Uint(id).Binary([]byte("t")).Uint(0).Bool(false).Bool(more), payload...)
}

func data(text string) []byte { return fields{}.Describe(codec.Data).Binary([]byte(text)) }

func dispose(first, last uint32, outcome codec.Descriptor) []byte {
	return frame(codec.Disposition, fields{}.Bool(true).Uint(first).Uint(last).Bool(true).Composite(outcome, nil))
}

// wire is a client that sends just the bytes it is told to.
type wire struct {
	*app
	socket *net.TCPConn
	in     *bufio.Reader
}

func (a *app) dialWire() *wire {
	a.t.Helper()
	socket, err := net.Dial("tcp", a.broker.Addr("amqp"))
	a.must(err)
	a.t.Cleanup(func() { _ = socket.Close() })
	a.must(socket.SetDeadline(time.Now().Add(testenv.Timeout)))
	return &wire{a, socket.(*net.TCPConn), bufio.NewReader(socket)}
}

// openWire logs in, and sends an open with those fields after the container's id and the hostname.
func (a *app) openWire(open fields) *wire {
	a.t.Helper()
	w := a.dialWire().write([]byte(saslHeader), rawFrame(1, 0, fields{}.Composite(codec.SASLInit, fields{}.Symbol("ANONYMOUS"))),
		[]byte(amqpHeader), frame(codec.Open, append(fields{}.String("wire").Null(), open...)))
	w.expectHeader(saslHeader)
	w.expect(codec.SASLMechanisms, codec.SASLOutcome)
	w.expectHeader(amqpHeader)
	w.expect(codec.Open)
	return w
}

// wire has begun a session on channel 0.
func (a *app) wire() *wire {
	a.t.Helper()
	w := a.openWire(nil).write(begin(math.MaxInt32))
	w.expect(codec.Begin)
	return w
}

func (w *wire) write(frames ...[]byte) *wire {
	w.t.Helper()
	_, err := w.socket.Write(slices.Concat(frames...))
	w.must(err)
	return w
}

func (w *wire) read(size int) []byte {
	w.t.Helper()
	data := make([]byte, size)
	_, err := io.ReadFull(w.in, data)
	w.must(err)
	return data
}

func (w *wire) expectHeader(header string) {
	w.t.Helper()
	w.equal("protocol header", string(w.read(len(header))), header)
}

type received struct {
	performative codec.Descriptor
	fields       []codec.Value
	payload      []byte
}

func (r received) number(field int) uint64 {
	n, _ := r.fields[field].Uint()
	return n
}

// condition is that of the error which a detach, an end or a close has last.
func (r received) condition() string {
	_, failure := r.fields[len(r.fields)-1].Described()
	f := failure.Fields()
	return string(f.Bytes())
}

func (w *wire) next() received {
	w.t.Helper()
	body, payload := codec.Split(w.read(int(binary.BigEndian.Uint32(w.read(8))) - 8))
	performative, list := body.Described()
	return received{performative, slices.Collect(list.Items()), payload}
}

// expect gives the last of the frames that must come next.
func (w *wire) expect(performatives ...codec.Descriptor) (r received) {
	w.t.Helper()
	for _, wanted := range performatives {
		if r = w.next(); r.performative != wanted {
			w.t.Fatalf("got the performative %#x %q, want %#x", r.performative, r.fields, wanted)
		}
	}
	return r
}

// expectQuiet shows that nothing was on its way, by a flow whose echo must come next.
func (w *wire) expectQuiet(session fields) {
	w.t.Helper()
	// The first echo goes out before the flow's deliveries would.
	echo := frame(codec.Flow, session.Nulls(5).Bool(true))
	w.write(echo, echo).expect(codec.Flow, codec.Flow)
}

// expectEnd reads until the broker hangs up, whether by a close or a reset.
func (w *wire) expectEnd() {
	w.t.Helper()
	if _, err := io.Copy(io.Discard, w.in); errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatal("the broker kept the connection open")
	}
}

// bareMessage is a payload without its header and annotations.
func bareMessage(payload []byte) []byte {
	for {
		section, rest := codec.Split(payload)
		if kind, _ := section.Described(); kind >= codec.Properties {
			return payload
		}
		payload = rest
	}
}
