package routing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

func TestKeysThatReachABinding(t *testing.T) {
	const direct, fanout, topic = arguments.Direct, arguments.Fanout, arguments.Topic
	type keys = []string
	for _, row := range []struct {
		exchangeType, bound string
		reaching, missing   keys
	}{
		{direct, "CreditCard", keys{"CreditCard"}, keys{"WireTransfer", "creditcard", "CreditCard ", ""}},
		{direct, "my.*.value", keys{"my.*.value"}, keys{"my.routing.value"}},
		{direct, "", keys{""}, keys{"x"}},
		{fanout, "ignored", keys{"", "ignored", "anything.else"}, nil},
		{topic, "*.error", keys{"billing.error", ".error"}, keys{"billing.info", "a.b.error", "error"}},
		{topic, "aaa.*", keys{"aaa.bbb", "aaa."}, keys{"aaa", "aaa.bbb.ccc"}},
		{topic, "lazy.#", keys{"lazy", "lazy.orange.elephant"}, keys{"quick.lazy", "lazybones"}},
		{topic, "my.foo.value", keys{"my.foo.value"}, keys{"my.*.value", "my.#"}},
		{topic, "USA.*.*.TEMPERATURE", keys{"USA.TEXAS.AUSTIN.TEMPERATURE"}, keys{"USA.TEXAS.TEMPERATURE"}},
		{topic, "#", keys{"", ".", "x.y.z"}, nil},
		{topic, "*", keys{"x", "#"}, keys{"", "."}},
		{topic, "", keys{""}, keys{".", "x"}},
		{topic, "x.#.#.y", keys{"x.y", "x.y.y", "x.1.2.y"}, keys{"x", "y", "x.y.z"}},
		{topic, "log*", keys{"log*"}, keys{"log", "logs"}},
		{topic, "größe.*", keys{"größe.大"}, keys{"Größe.大"}},
	} {
		t.Run(row.exchangeType+" "+row.bound, func(t *testing.T) {
			r := newTopology()
			e := r.exchange("e", row.exchangeType)
			r.bind(e, "q", row.bound, nil)
			for _, key := range row.reaching {
				r.expect(t, e, keyed(key), "q")
			}
			for _, key := range row.missing {
				r.expect(t, e, keyed(key))
			}
		})
	}
}

func TestHeadersThatReachABinding(t *testing.T) {
	type tables = []fields
	pdf, pages, both := fields{"format": "pdf"}, fields{"pages": 3}, fields{"format": "pdf", "pages": 3, "other": true}
	for _, row := range []struct {
		name              string
		bound             fields
		reaching, missing tables
	}{
		{"all is the default", fields{"format": "pdf", "pages": 3}, tables{both}, tables{pdf, pages, {"format": "pdf", "pages": "3"}, nil}},
		{"any needs one", fields{"x-match": "any", "format": "pdf", "pages": 3}, tables{pdf, pages, both}, tables{{"format": "PDF"}, nil}},
		{"all of nothing is everything", nil, tables{nil, pdf}, nil},
		{"any of nothing is nothing", fields{"x-match": "any"}, nil, tables{nil, pdf, {"x-match": "any"}}},
		{"all skips x- keys", fields{"x-team": "a", "pages": 3}, tables{pages}, tables{{"x-team": "a"}}},
		{"any skips x- keys", fields{"x-match": "any", "x-team": "a"}, nil, tables{{"x-team": "a"}}},
		{"all-with-x counts them", fields{"x-match": "all-with-x", "x-team": "a", "pages": 3}, tables{{"x-team": "a", "pages": 3}}, tables{pages}},
		{"any-with-x counts them", fields{"x-match": "any-with-x", "x-team": "a", "pages": 3}, tables{{"x-team": "a"}, pages}, tables{{"x-match": "any-with-x"}}},
		{"void asks for presence", fields{"format": nil}, tables{pdf, {"format": nil}}, tables{pages}},
		{"types count", pages, tables{pages}, tables{{"pages": 3.0}, {"pages": "3"}, {"pages": nil}}},
		{"a table is compared whole", fields{"owner": fields{"team": "ops"}}, tables{{"owner": fields{"team": "ops"}}},
			tables{{"owner": fields{"team": "dev"}}, {"owner": fields{"team": "ops", "site": 1}}}},
		{"a list is compared in order", fields{"tags": []any{"a", "b"}}, tables{{"tags": []any{"a", "b"}}}, tables{{"tags": []any{"b", "a"}}, {"tags": "a"}}},
	} {
		t.Run(row.name, func(t *testing.T) {
			r := newTopology()
			e := r.exchange("e", arguments.Headers)
			r.bind(e, "q", "ignored", row.bound)
			for _, headers := range row.reaching {
				r.expect(t, e, headed(headers), "q")
			}
			for _, headers := range row.missing {
				r.expect(t, e, headed(headers))
			}
		})
	}
}

func TestIntegersOfAnyWidthMatchAndNameTheSameBinding(t *testing.T) {
	r := newTopology()
	e := r.exchange("e", arguments.Headers)
	wide := r.bind(e, "q", "", fields{"a": "x", "pages": 3})
	narrow := message.Table{}.Append("pages", message.Value{byte(message.KindUint8), 3}).Append("a", message.Text("x"))
	r.expect(t, e, withHeaders(keyed(""), narrow), "q")
	if stored, added := r.Bind(testBinding{Source: e, Queue: wide.Queue, Arguments: narrow}); added || stored != wide {
		t.Error("the same arguments, in another order and width, made a second binding")
	}
}

func TestABindingKeepsItsOwnCopyOfTheArguments(t *testing.T) {
	r := newTopology()
	e, readBuffer := r.exchange("e", arguments.Headers), table(fields{"a": "x"})
	r.Bind(testBinding{Source: e, Queue: r.AddQueue("q", "q"), Arguments: readBuffer})
	clear(readBuffer)
	r.expect(t, e, headed(fields{"a": "x"}), "q")
	if removed := r.RemoveQueue(r.Queue("q")); len(removed) != 1 || r.BindingCount() != 0 {
		t.Errorf("removed %d bindings and left %d", len(removed), r.BindingCount())
	}
}

func TestAQueueIsReachedByEitherKeyAndFromEitherExchange(t *testing.T) {
	r := newTopology()
	first, second := r.exchange("first", arguments.Direct), r.exchange("second", arguments.Direct)
	r.bind(first, "q", "value1", nil)
	r.bind(first, "q", "value2", nil)
	r.bind(second, "q", "value1", nil)
	r.expect(t, first, keyed("value1"), "q")
	r.expect(t, first, keyed("value2"), "q")
	r.expect(t, first, keyed("value3"))
	r.expect(t, first, keyed("value1", "value2", "value1"), "q")
	r.expect(t, second, keyed("value1"), "q")
}

func TestAFanoutKeepsBindOrder(t *testing.T) {
	r := newTopology()
	e := r.exchange("e", arguments.Fanout)
	for _, queue := range []string{"z", "m", "a", "k"} {
		r.bind(e, queue, "", nil)
	}
	r.AddQueue("unbound", "unbound")
	r.RemoveQueue(r.Queue("m"))
	r.bind(e, "m", "", nil)
	r.expect(t, e, &Input{}, "z", "a", "k", "m")
}

func TestTheDefaultExchangeRoutesByQueueName(t *testing.T) {
	r := newTopology()
	e := r.exchange("", arguments.Direct)
	r.AddQueue("a", "a")
	r.AddQueue("b", "b")
	r.expect(t, e, keyed("a"), "a")
	r.expect(t, e, keyed("none", "b", "a", "b"), "b", "a")
	r.expect(t, e, keyed(""))
}

func TestPathsAndCyclesGiveOneCopy(t *testing.T) {
	r := newTopology()
	top, left, right := r.exchange("top", arguments.Topic), r.exchange("left", arguments.Fanout), r.exchange("right", arguments.Fanout)
	r.chain(top, left, "order.*")
	r.chain(top, right, "#")
	r.chain(left, top, "")
	r.chain(right, right, "")
	r.bind(left, "shared", "", nil)
	r.bind(left, "orders", "", nil)
	r.bind(right, "shared", "", nil)
	r.expect(t, top, keyed("order.paid"), "shared", "orders")
	r.expect(t, top, keyed("refund"), "shared")
}

func TestTheAlternateTakesWhatNoBindingMatches(t *testing.T) {
	r := newTopology()
	e := r.exchange("e", arguments.Direct)
	e.SetAlternate(new("spare"))
	r.bind(e, "known", "known", nil)
	r.chain(e, r.exchange("dead-end", arguments.Fanout), "lost")
	r.expect(t, e, keyed("other"))

	spare := r.exchange("spare", arguments.Topic)
	spare.SetAlternate(new("e"))
	r.bind(spare, "caught", "*", nil)
	r.expect(t, e, keyed("other"), "caught")
	r.expect(t, e, keyed("known"), "known")
	r.expect(t, e, keyed("lost"))
	r.expect(t, e, keyed("round.the.cycle"))

	r.exchange("", arguments.Direct)
	e.SetAlternate(new(""))
	r.expect(t, e, keyed("caught"))
}

func TestAVeryLongChainIsFollowedToItsEnd(t *testing.T) {
	r := newTopology()
	first := r.exchange("first", arguments.Direct)
	last := first
	for i := range 100_000 {
		next := r.exchange(fmt.Sprint(i), arguments.Direct)
		if i%2 == 0 {
			r.chain(last, next, "k")
		} else {
			last.SetAlternate(&next.Name)
		}
		last = next
	}
	r.bind(last, "q", "k", nil)
	r.expect(t, first, keyed("k"), "q")
	if explained := r.Explain(first, keyed("k")); len(explained.Hops) != 100_001 {
		t.Errorf("explained %d hops", len(explained.Hops))
	}
}

// A matcher that backtracks would not finish this.
func TestManyHashesInOnePattern(t *testing.T) {
	r := newTopology()
	e := r.exchange("e", arguments.Topic)
	r.bind(e, "q", strings.Repeat("#.a.", 63)+"#.b", nil)
	r.expect(t, e, keyed(strings.Repeat("a.", 127)+"b"), "q")
	r.expect(t, e, keyed(strings.Repeat("a.", 127)+"a"))
}

func TestALoopMayRemoveTheBindingThatItWasGiven(t *testing.T) {
	r := newTopology()
	e := r.exchange("e", arguments.Direct)
	for _, key := range []string{"c", "a", "b"} {
		r.bind(e, "q", key, nil)
	}
	var keys []string
	for b := range e.Outgoing() {
		keys = append(keys, r.Unbind(*b).Key)
	}
	if !slices.Equal(keys, []string{"c", "a", "b"}) || e.HasOutgoing() {
		t.Errorf("removed %q, and HasOutgoing is %t", keys, e.HasOutgoing())
	}
}
