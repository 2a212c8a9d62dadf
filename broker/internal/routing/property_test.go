package routing

import (
	"flag"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/arguments"
)

// TestMain sets defaults that the command line can override: -rapid.seed=0 explores at random.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.steps": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// Few names, words and values, so that they often meet.
var (
	anyName = rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
	anyType = rapid.SampledFrom([]string{arguments.Topic, arguments.Headers, arguments.Direct, arguments.Fanout, arguments.ConsistentHash})
	anyKey  = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "#", "*", "b", ""}), 0, 4),
		func(words []string) string { return strings.Join(words, ".") })
	anyHeaders = rapid.MapOfN(rapid.SampledFrom([]string{"p", "q", "r", "x-s"}),
		rapid.SampledFrom([]any{int64(1), nil, "1", fields{"n": int64(1)}}), 0, 4)
	anyMode = rapid.SampledFrom([]string{"", "any", "all", "all-with-x", "any-with-x"})
)

// pair does everything to both a router and the model.
type pair struct {
	router topology
	model  model
}

func TestTheRouterAgreesWithANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := pair{newTopology(), model{types: map[string]string{}, alternates: map[string]string{}, queues: map[string]bool{}}}
		p.router.exchange("", arguments.Direct)
		t.Repeat(map[string]func(*rapid.T){
			"bind": p.bind, "bind several": p.bindSeveral, "unbind": p.unbind, "set an alternate": p.setAlternate,
			"remove": p.remove, "publish": p.publish, "": p.checkListings,
		})
		for _, b := range p.model.bindings {
			p.router.Unbind(p.real(b))
		}
		checkNothingIsLeft(t, p.router)
	})
}

func (p *pair) drawExchange(t *rapid.T) string {
	name := anyName.Draw(t, "exchange")
	if p.model.types[name] == "" {
		p.model.types[name] = anyType.Draw(t, "type")
		p.router.exchange(name, p.model.types[name])
	}
	return name
}

func (p *pair) drawBinding(t *rapid.T) modelBinding {
	b := modelBinding{source: p.drawExchange(t), key: anyKey.Draw(t, "key"), args: anyHeaders.Draw(t, "arguments")}
	if p.model.types[b.source] == arguments.ConsistentHash {
		b.key = rapid.SampledFrom([]string{"1", "2", "7"}).Draw(t, "weight")
	}
	if mode := anyMode.Draw(t, "mode"); mode != "" {
		b.args["x-match"] = mode
	}
	if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
		b.kind, b.destination = "exchange", p.drawExchange(t)
		return b
	}
	b.kind, b.destination = "queue", anyName.Draw(t, "queue")
	if !p.model.queues[b.destination] {
		p.model.queues[b.destination] = true
		p.router.AddQueue(b.destination, b.destination)
	}
	return b
}

func (p *pair) real(b modelBinding) testBinding {
	binding := testBinding{Source: p.router.Exchange(b.source), Key: b.key, Arguments: table(b.args)}
	if b.kind == "queue" {
		binding.Queue = p.router.Queue(b.destination)
	} else {
		binding.Exchange = p.router.Exchange(b.destination)
	}
	return binding
}

func (p *pair) bind(t *rapid.T) {
	b := p.drawBinding(t)
	isNew := !slices.ContainsFunc(p.model.bindings, b.equal)
	if isNew {
		p.model.bindings = append(p.model.bindings, b)
	}
	if stored, added := p.router.Bind(p.real(b)); added != isNew || stored != p.router.Find(p.real(b)) {
		t.Fatalf("binding %v: added is %t, or Find gives another", b, added)
	}
}

func (p *pair) bindSeveral(t *rapid.T) {
	for range 4 {
		p.bind(t)
	}
}

func (p *pair) unbind(t *rapid.T) {
	b := rapid.SampledFrom(append(slices.Clone(p.model.bindings), p.drawBinding(t))).Draw(t, "binding")
	if removed := p.router.Unbind(p.real(b)); (removed != nil) != (len(p.model.remove(b.equal)) > 0) {
		t.Fatalf("unbinding %v removed %v", b, removed)
	}
}

func (p *pair) setAlternate(t *rapid.T) {
	name, alternate := p.drawExchange(t), rapid.OneOf(anyName, rapid.Just("")).Draw(t, "alternate")
	p.model.alternates[name] = alternate
	p.router.Exchange(name).SetAlternate(&alternate)
}

func (p *pair) remove(t *rapid.T) {
	name, kind := anyName.Draw(t, "name"), rapid.SampledFrom([]string{"queue", "exchange"}).Draw(t, "kind")
	var removed []*testBinding
	switch {
	case kind == "queue" && p.model.queues[name]:
		delete(p.model.queues, name)
		removed = p.router.RemoveQueue(p.router.Queue(name))
	case kind == "exchange" && p.model.types[name] != "":
		delete(p.model.types, name)
		delete(p.model.alternates, name)
		removed = p.router.RemoveExchange(p.router.Exchange(name))
	}
	want := p.model.remove(func(b modelBinding) bool { return kind == "exchange" && b.source == name })
	want = append(want, p.model.remove(func(b modelBinding) bool { return b.kind == kind && b.destination == name })...)
	checkBindings(t, slices.Values(removed), want)
}

func (p *pair) publish(t *rapid.T) {
	keys, headers := rapid.SliceOfN(anyKey, 1, 3).Draw(t, "keys"), anyHeaders.Draw(t, "headers")
	in := withHeaders(keyed(keys...), table(headers))
	for _, name := range append(slices.Sorted(maps.Keys(p.model.types)), "") {
		from := p.router.Exchange(name)
		got, explained := p.router.Route(from, in, nil), p.router.Explain(from, in)
		if want := p.model.route(name, keys, headers); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Fatalf("from %q the router reached %q and the model %q", name, got, want)
		}
		if !slices.Equal(explained.Queues, got) {
			t.Fatalf("from %q Explain reached %q and Route %q", name, explained.Queues, got)
		}
		for _, hop := range explained.Hops {
			if want := p.model.match(hop.Exchange, keys, headers); name != "" && len(hop.Matched) != len(want) {
				t.Fatalf("at %q Explain matched %v and the model %v", hop.Exchange, hop.Matched, want)
			}
			if len(hop.Misses) > maxMisses || slices.ContainsFunc(hop.Misses, func(m Miss) bool { return m.Reason == "" }) {
				t.Fatalf("at %q the misses are too many or lack a reason: %v", hop.Exchange, hop.Misses)
			}
		}
	}
}

func (p *pair) checkListings(t *rapid.T) {
	r, m := p.router, &p.model
	if r.ExchangeCount() != len(m.types)+1 || r.QueueCount() != len(m.queues) || r.BindingCount() != len(m.bindings) {
		t.Fatalf("the router has %d exchanges, %d queues and %d bindings", r.ExchangeCount(), r.QueueCount(), r.BindingCount())
	}
	for e := range r.Exchanges() {
		checkBindings(t, e.Outgoing(), m.where(func(b modelBinding) bool { return b.source == e.Name }))
		checkBindings(t, e.Incoming(), m.where(func(b modelBinding) bool { return b.kind == "exchange" && b.destination == e.Name }))
	}
	for q := range r.Queues() {
		checkBindings(t, q.Incoming(), m.where(func(b modelBinding) bool { return b.kind == "queue" && b.destination == q.Name }))
	}
}

func checkBindings(t *rapid.T, bindings iter.Seq[*testBinding], want []modelBinding) {
	var got []modelBinding
	for b := range bindings {
		kind, destination := b.destination()
		got = append(got, modelBinding{b.Source.Name, kind, destination, b.Key, b.Arguments.Map()})
	}
	if !slices.EqualFunc(got, want, modelBinding.equal) {
		t.Fatalf("the router has %v and the model %v", got, want)
	}
}

func checkNothingIsLeft(t *rapid.T, r topology) {
	for e := range r.Exchanges() {
		var empty bool
		switch m := e.matcher.(type) {
		case *directMatcher:
			empty = m.byKey.empty()
		case *fanoutMatcher:
			empty = m.bindings.empty()
		case *topicMatcher:
			empty = m.root.unused()
		case *headersMatcher:
			empty = m.names.empty() && m.root.children.empty() && m.anyLinks.empty()
		case *hashMatcher:
			empty = len(m.candidates)+len(m.positions) == 0
		}
		if e.HasOutgoing() || !empty {
			t.Fatalf("the %s exchange %q still holds memory for bindings that are gone", e.Type, e.Name)
		}
	}
}

func FuzzMatchTopic(f *testing.F) {
	f.Add("a.*.#", "a.b.c")
	f.Add("#..#", ".")
	f.Add("*", "")
	f.Fuzz(func(t *testing.T, pattern, key string) {
		if strings.Count(pattern, "#") > 4 || len(pattern) > 64 || len(key) > 64 {
			t.Skip("too slow for the model")
		}
		want := wordsMatch(splitWords(pattern), splitWords(key))
		if got := MatchTopic(pattern, []byte(key)); got != want {
			t.Errorf("MatchTopic(%q, %q) = %t", pattern, key, got)
		}
		if reason := new(topicMatcher).diagnose(rule{key: pattern}, &probe{key: key}).reason(); (reason == "") != want {
			t.Errorf("%q against %q: matched is %t, and the reason is %q", key, pattern, want, reason)
		}
	})
}
