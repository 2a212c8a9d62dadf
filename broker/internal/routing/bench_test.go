package routing

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/internal/arguments"
)

// workload has n bindings on one exchange. The message i is for the binding i.
type workload struct {
	name, exchangeType string
	sizes              []int
	binding            func(i int) (key string, args fields)
	message            func(i int) *Input
}

var workloads = []workload{
	{"direct", arguments.Direct, []int{10, 10_000, 100_000},
		func(i int) (string, fields) { return fmt.Sprint("orders.", i), nil },
		func(i int) *Input { return keyed(fmt.Sprint("orders.", i)) }},
	{"topic", arguments.Topic, []int{10, 10_000, 100_000},
		func(i int) (string, fields) {
			return fmt.Sprintf([]string{"shop.%d.*.paid", "*.%d.#", "#.%d.eu.*"}[i%3], i), nil
		},
		func(i int) *Input { return keyed(fmt.Sprintf("shop.%d.eu.paid", i)) }},
	{"headers-all", arguments.Headers, []int{10, 1_000, 10_000},
		func(i int) (string, fields) { return "", fields{"format": "pdf", "tenant": i} },
		func(i int) *Input { return headed(fields{"format": "pdf", "tenant": i, "trace": "4bf92f3577b34da6"}) }},
	{"headers-any", arguments.Headers, []int{10, 1_000, 10_000},
		func(i int) (string, fields) { return "", fields{"x-match": "any", "format": "zip", "tenant": i} },
		func(i int) *Input { return headed(fields{"format": "pdf", "tenant": i, "trace": "4bf92f3577b34da6"}) }},
	{"headers-table", arguments.Headers, []int{1_000},
		func(i int) (string, fields) { return "", fields{"owner": fields{"team": i, "sites": []any{"eu"}}} },
		func(i int) *Input { return headed(fields{"owner": fields{"team": i, "sites": []any{"eu"}}}) }},
	{"fanout", arguments.Fanout, []int{1, 50, 500},
		func(int) (string, fields) { return "", nil },
		func(int) *Input { return keyed("") }},
	{"hash", arguments.ConsistentHash, []int{10, 100, 1_000},
		func(int) (string, fields) { return "1", nil },
		func(i int) *Input { return keyed(fmt.Sprint("customer-", i)) }},
}

func (w workload) build(n int) (topology, *testExchange) {
	r := newTopology()
	e := r.exchange("e", w.exchangeType)
	for i := range n {
		key, args := w.binding(i)
		r.bind(e, fmt.Sprint("q", i), key, args)
	}
	return r, e
}

// traffic has a message for each binding, in a scattered order.
func (w workload) traffic(n int) (stream []byte) {
	for i := range max(n, 1000) {
		stream = appendMessage(stream, w.message(i*7919%n))
	}
	return stream
}

// appendMessage packs messages as a read buffer would, so that a benchmark's cache misses are the router's.
func appendMessage(stream []byte, in *Input) []byte {
	key, headers := in.routingKey(), in.headers()
	return append(append(append(stream, byte(len(key)), byte(len(headers))), key...), headers...)
}

func TestRoutingAllocatesNothing(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			r, e := w.build(20)
			front, spare := r.exchange("front", arguments.Direct), r.exchange("spare", arguments.Fanout)
			front.SetAlternate(&spare.Name)
			r.chain(spare, e, "")
			sample, queues := w.message(7), make([]string, 0, 20)
			allocations := testing.AllocsPerRun(100, func() { queues = r.Route(front, sample, queues[:0]) })
			if allocations > 0 || len(queues) == 0 {
				t.Errorf("%v allocations to reach %d queues", allocations, len(queues))
			}
		})
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, w := range workloads {
		for _, n := range w.sizes {
			b.Run(fmt.Sprintf("%s/%d", w.name, n), func(b *testing.B) {
				r, e := w.build(n)
				benchmarkRoute(b, r, e, w.traffic(n))
			})
		}
	}
}

func BenchmarkHops(b *testing.B) {
	for _, hops := range []int{0, 5, 50} {
		b.Run(fmt.Sprint(hops), func(b *testing.B) {
			r := newTopology()
			first := r.exchange("first", arguments.Direct)
			last := first
			for i := range hops {
				next := r.exchange(fmt.Sprint(i), arguments.Direct)
				r.chain(last, next, "orders")
				last = next
			}
			r.bind(last, "q", "orders", nil)
			benchmarkRoute(b, r, first, appendMessage(nil, keyed("orders")))
		})
	}
}

func benchmarkRoute(b *testing.B, r topology, from *testExchange, stream []byte) {
	var queues []string
	var rest []byte
	in := withHeaders(keyed(""), nil)
	runtime.GC()
	for b.Loop() {
		if len(rest) == 0 {
			rest = stream
		}
		keyEnd := 2 + int(rest[0])
		end := keyEnd + int(rest[1])
		in.Keys[0], in.Properties.Headers, rest = rest[2:keyEnd], rest[keyEnd:end], rest[end:]
		if queues = r.Route(from, in, queues[:0]); len(queues) == 0 {
			b.Fatal("a message reached no queue")
		}
	}
}

// BenchmarkBindAndUnbind also reports the memory of a queue with one binding.
func BenchmarkBindAndUnbind(b *testing.B) {
	for _, w := range workloads {
		for _, n := range []int{10, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", w.name, n), func(b *testing.B) {
				before := liveBytes()
				r, e := w.build(n)
				each := (liveBytes() - before) / float64(n)
				key, args := w.binding(n)
				extra := testBinding{Source: e, Queue: r.AddQueue("extra", "extra"), Key: key, Arguments: table(args)}
				for b.Loop() {
					r.Bind(extra)
					r.Unbind(extra)
				}
				b.ReportMetric(each, "B/bound-queue")
			})
		}
	}
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkExplain(b *testing.B) {
	for _, w := range workloads[:3] {
		for _, n := range []int{1_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", w.name, n), func(b *testing.B) {
				r, e := w.build(n)
				for in := w.message(n); b.Loop(); {
					r.Explain(e, in)
				}
			})
		}
	}
}
