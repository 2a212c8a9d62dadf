package amqp10_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// FuzzConnection sends bytes on a connection that has logged in and begun a session. Whatever they are,
// the broker must end it once the client has, allocate in proportion, and go on serving.
func FuzzConnection(f *testing.F) {
	both := slices.Concat(attachSender(0, "/queues/work"), attachReceiver(1, "/queues/work"), transfer(0, 0, false, data("x")), credit(1, 0, 5, false))
	modified := fields{}.Bool(true).Bool(false).Map(fields{}.Symbol("x-why").Symbols("a", "b"))
	dynamic := fields{}.Nulls(4).Bool(true).Nulls(5).Symbols("temporary-queue")
	described := func(name string) fields { return append(fields{}.Symbol(name), 0).Symbol(name) }
	filters := slices.Concat(described(offsetSpec).Timestamp(1), described(valueFilter).Symbols("a", "b"), fields{}.Symbol(matchUnfiltered).Bool(true))
	fromStream := fields{}.String("s").Uint(1).Bool(true).Nulls(2).Composite(codec.Source, fields{}.String("/queues/log").Nulls(6).Map(filters))
	for _, seed := range [][][]byte{
		{both, dispose(0, 0, codec.Released), dispose(0, 1, codec.Rejected), attachReceiver(2, "/queues/dead"), credit(2, 0, 9, true)},
		{both, frame(codec.Disposition, fields{}.Bool(true).Uint(0).Null().Bool(false).Composite(codec.Modified, modified)), frame(codec.End, nil)},
		{both, transfer(0, 1, true, []byte(oddMessages[0][:9])), transfer(0, 1, false, []byte(oddMessages[0][9:])), frame(codec.Detach, fields{}.Uint(1))},
		{both, frame(codec.Flow, window(1, 0)), transfer(0, 1, false, []byte(oddMessages[1])), frame(codec.Flow, window(1, 1)), frame(codec.Close, nil)},
		{attachSender(0, ""), transfer(0, 0, false, append(fields{}.Composite(codec.Properties, fields{}.Ulong(1).Null().String("/exchanges/amq.topic/a")), data("x")...))},
		{attachHalf(false), attachHalf(true), credit(1, 0, 9, false), request(0, "GET", "/queues/work", nil), request(1, "GET", "/bindings?src=a&dstq=b&key=c", nil),
			request(2, "DELETE", "/bindings/src=a;dste=b;key=;args=c", nil), request(3, "POST", "/bindings", fields{}.Map(fields{}.String("arguments").Map(fields{}.Symbol("a").Symbols("b"))))},
		{attachSender(0, "/queues/log"), transfer(0, 0, false, data("x")), frame(codec.Attach, fromStream), credit(1, 0, 5, true), dispose(0, 0, codec.Released)},
		{onChannel(1, begin(1)), attachReceiver(0, "/topic/#"), frame(codec.Attach, fields{}.String("d").Uint(1).Bool(true).Ubyte(1).Null().Composite(codec.Source, dynamic))},
	} {
		f.Add(slices.Concat(seed...))
	}
	shared := startApp(f, func(c *broker.Config) { c.Logger = brokertest.PanicLogger() })
	shared.workQueue("quorum")
	shared.queue("log", "x-queue-type", "stream", "x-max-length-bytes", 1000)
	f.Fuzz(func(t *testing.T, sent []byte) {
		a := *shared
		a.t = t
		var before, after runtime.MemStats
		w := a.wire()
		runtime.ReadMemStats(&before)
		go func() {
			// The broker may hang up first.
			_, _ = w.socket.Write(sent)
			_ = w.socket.CloseWrite()
		}()
		w.expectEnd()
		runtime.ReadMemStats(&after)
		if allocated, limit := after.TotalAlloc-before.TotalAlloc, uint64(12<<20+1000*len(sent)); allocated > limit {
			t.Errorf("%d bytes made the broker allocate %d", len(sent), allocated)
		}
		// Without what this input left in them, the next is judged on its own.
		for _, queue := range []string{"work", "dead"} {
			_, err := a.ch.QueuePurge(queue, false)
			a.must(err)
		}
	})
}
