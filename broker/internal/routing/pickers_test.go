package routing

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/arguments"
)

func TestTheModulusHashIsErlangs(t *testing.T) {
	// As erlang:phash2/1 gave them. A bar parts the keys of one message.
	for keys, want := range map[string]uint32{
		"": 38220213, "a": 53691870, "order.1": 123332820, "twelve bytes": 820021, "twenty-three bytes long": 45924460,
		"k\xc8\xff0123456\xfe\xfd": 48388020, "a|b": 3094894,
	} {
		if got := erlangHash(keyed(strings.Split(keys, "|")...).Keys); got != want {
			t.Errorf("%q gave %d, want %d", keys, got, want)
		}
	}
}

func TestAModulusHashSendsEachKeyWhereRabbitMQDoes(t *testing.T) {
	r := newTopology()
	x := r.exchange("x", arguments.ModulusHash)
	r.expect(t, x, keyed("k0"))
	// Each letter is the queue that RabbitMQ 4.2.5 chose for one of the keys k0 to k15, with the queues bound
	// in the order of their names.
	spreads := func(queues string) {
		t.Helper()
		for i, queue := range queues {
			r.expect(t, x, keyed("k"+strconv.Itoa(i)), string(queue))
		}
	}
	for _, queue := range []string{"c", "a", "b"} {
		r.bind(x, queue, "k", nil)
	}
	spreads("caaabacccaabcbbc")
	r.expect(t, x, keyed("k0", "x"), "c")
	second := r.bind(x, "c", "k2", nil)
	spreads("ccbcacabbaccbcac")
	r.expect(t, x, keyed("k0", "x"), "a")
	in, into := keyed("k"), make([]string, 0, 1)
	if allocations := testing.AllocsPerRun(10, func() { r.Route(x, in, into) }); allocations > 0 {
		t.Errorf("a route made %v allocations", allocations)
	}
	r.Unbind(*second)
	spreads("caaabacccaabcbbc")
}

func TestALocalRandomExchangePicksOneBindingForEachMessage(t *testing.T) {
	r := newTopology()
	x := r.exchange("x", arguments.LocalRandom)
	r.expect(t, x, keyed("any"))
	if err := x.CheckBinding("key", nil); err == nil {
		t.Error("a binding with a key was allowed")
	}
	for _, queue := range []string{"a", "gone", "b", "c"} {
		r.bind(x, queue, "", nil)
	}
	r.RemoveQueue(r.Queue("gone"))
	in, counts := keyed("any"), map[string]int{}
	for in.Serial = range 3000 {
		picked := r.Route(x, in, nil)
		if again := r.Explain(x, in).Queues; len(picked) != 1 || !slices.Equal(again, picked) {
			t.Fatalf("one message went to %q and then to %q", picked, again)
		}
		counts[picked[0]]++
	}
	if len(counts) != 3 || min(counts["a"], counts["b"], counts["c"]) < 800 { // eight standard deviations
		t.Errorf("the messages were spread as %v", counts)
	}
}
