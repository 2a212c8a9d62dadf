package routing

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

// In tests the value of an exchange or a queue is its name.
type (
	testExchange = Exchange[string, string]
	testBinding  = Binding[string, string]
	fields       = map[string]any
)

type topology struct{ *Router[string, string] }

func newTopology() topology { return topology{New[string, string]()} }

func (t topology) exchange(name, exchangeType string) *testExchange {
	return t.AddExchange(name, exchangeType, nil, name)
}

// bind adds the queue too, if it is new.
func (t topology) bind(source *testExchange, queue, key string, args fields) *testBinding {
	if t.Queue(queue) == nil {
		t.AddQueue(queue, queue)
	}
	b, _ := t.Bind(testBinding{Source: source, Queue: t.Queue(queue), Key: key, Arguments: table(args)})
	return b
}

func (t topology) chain(source, destination *testExchange, key string) {
	t.Bind(testBinding{Source: source, Exchange: destination, Key: key})
}

func (t topology) expect(tb testing.TB, from *testExchange, in *Input, want ...string) {
	tb.Helper()
	if got := t.Route(from, in, nil); !slices.Equal(got, want) {
		tb.Errorf("keys %q with headers %v reached %q from %q, want %q", in.Keys, in.headers().Map(), got, from.Name, want)
	}
}

func table(args fields) message.Table {
	encoded, err := message.TableOf(args)
	if err != nil {
		panic(err)
	}
	return encoded
}

func keyed(keys ...string) *Input {
	in := &Input{Properties: &message.Properties{}}
	for _, key := range keys {
		in.Keys = append(in.Keys, []byte(key))
	}
	return in
}

func headed(headers fields) *Input { return withHeaders(keyed(""), table(headers)) }

func withHeaders(in *Input, headers message.Table) *Input {
	in.Properties.SetHeaders(headers)
	return in
}
