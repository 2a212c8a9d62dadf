package raw

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// socket reads and writes where a test says.
type socket struct {
	net.Conn
	io.Reader
	io.Writer
}

func (s socket) Read(b []byte) (int, error)  { return s.Reader.Read(b) }
func (s socket) Write(b []byte) (int, error) { return s.Writer.Write(b) }
func (socket) SetDeadline(time.Time) error   { return nil }
func (socket) Close() error                  { return nil }

func reading(input []byte) *AMQP091 {
	return Relayed(socket{Reader: bytes.NewReader(input), Writer: io.Discard})
}

// looped joins a publisher to a consumer, whose reads pass through the filter.
func looped(t *testing.T, m Message, filter func(io.Reader) io.Reader) *flow.Flow {
	in, out := net.Pipe()
	publisher, publisherErr := Relayed(in).Publisher(m, false)
	consumer, consumerErr := Relayed(socket{Reader: filter(out), Writer: io.Discard}).Consumer(nil, 0)
	if err := errors.Join(publisherErr, consumerErr); err != nil {
		t.Fatal(err)
	}
	f := flow.New(t.Context(), flow.Shape{Size: m.Size})
	f.AddPublisher(publisher)
	f.AddConsumer(consumer, 1)
	return f
}

func TestMessagesSurviveAnySplitIntoFramesAndReads(t *testing.T) {
	for _, size := range []int{16, 1024, maxFrame - frameOverhead, maxFrame - frameOverhead + 1, 1 << 20} {
		filter := iotest.HalfReader
		if size <= 1024 {
			filter = iotest.OneByteReader
		}
		f := looped(t, Message{Key: "q", Size: size}, filter)
		stats, err := f.Run(flow.Bound{Count: 5})
		if err := errors.Join(err, f.Close()); err != nil || stats.Messages != 5 {
			t.Errorf("bodies of %d bytes: %d of 5 arrived, with the error %v", size, stats.Messages, err)
		}
	}
}

func TestNothingIsAllocatedForEachMessage(t *testing.T) {
	f := looped(t, Message{Key: Slot + Unique, Slots: 10, Size: 16}, iotest.HalfReader)
	allocations := testing.AllocsPerRun(1, func() { _, _ = f.Run(flow.Bound{Count: 100_000}) })
	if err := f.Close(); err != nil || allocations > 200 {
		t.Errorf("100,000 messages took %v allocations, with the error %v", allocations, err)
	}
}

func TestPatchedFramesEqualFramesBuiltAfresh(t *testing.T) {
	m := Message{Exchange: "e", Key: "k." + Slot, Headers: Table{"id": Unique}, Slots: 100, Size: 20, Persistent: true}
	var got, want bytes.Buffer
	p, _ := Relayed(socket{Writer: &got}).Publisher(m, false)
	if n, err := p.Send(flow.Stamp{Producer: 3, Sequence: 1000}, 100); n != 100 || err != nil {
		t.Fatalf("sent %d of 100: %v", n, err)
	}
	keys, ids := map[string]bool{}, map[string]bool{}
	for sequence := uint64(1000); sequence < 1100; sequence++ {
		one := m
		one.Key, one.Headers = m.Fill(m.Key, sequence), Table{"id": m.Fill(Unique, sequence)}
		built := one.template(maxFrame)
		flow.Stamp{Producer: 3, Sequence: sequence}.Put(built.frames[built.body:])
		want.Write(built.frames)
		keys[one.Key], ids[one.Headers["id"]] = true, true
	}
	if !bytes.Equal(got.Bytes(), want.Bytes()) || len(keys) != 100 || len(ids) != 100 {
		t.Errorf("frames equal: %v; %d keys and %d ids, want 100 of each", bytes.Equal(got.Bytes(), want.Bytes()), len(keys), len(ids))
	}
}

func TestEachConfirmCountsOnce(t *testing.T) {
	c := confirms{early: map[uint64]bool{}}
	for _, ack := range []struct {
		tag      uint64
		multiple bool
		want     int
	}{{1, false, 1}, {1, false, 0}, {3, false, 1}, {3, false, 0}, {2, false, 1}, {6, false, 1}, {9, false, 1}, {8, true, 4}, {9, true, 0}, {10, true, 1}} {
		if got := c.add(ack.tag, ack.multiple); got != ack.want {
			t.Errorf("%+v confirmed %d", ack, got)
		}
	}
}

func TestPublisherNamesWhatWentWrong(t *testing.T) {
	for want, input := range map[string][]byte{
		"404 NOT_FOUND": method(channelClose).u16(404).short("NOT_FOUND").u32(0).frame(nil, 1),
		"basic.nack":    method(basicNack).u64(1).u8(0).frame(nil, 1),
		"malformed":     []byte("HTTP/1.1 400 Bad Request"),
	} {
		p, _ := reading(input).Publisher(Message{Size: 16}, false)
		if err := p.Listen(func(int) {}); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzBrokerOutput finds input on which a reader panics or never returns.
func FuzzBrokerOutput(f *testing.F) {
	f.Add(Message{Key: "q", Size: 16}.template(16).frames)
	f.Add(method(basicDeliver).short("0").u64(1).frame(nil, 1))
	f.Add(method(basicAck).u64(1).u8(1).frame(nil, 1))
	f.Add(method(connectionClose).u16(320).short("bye").frame(nil, 0))
	f.Fuzz(func(t *testing.T, input []byte) {
		_, _ = OpenAMQP091(reading(input).socket, "guest", "guest", "/")
		publisher, _ := reading(input).Publisher(Message{Size: 16}, false)
		if publisher.Listen(func(int) {}) == nil {
			t.Error("the publisher took the end of its connection for success")
		}
		consumer, _ := reading(input).Consumer(nil, 0)
		account := flow.New(t.Context(), flow.Shape{Size: 16})
		account.AddConsumer(consumer, 1)
		_ = account.Close()
	})
}
