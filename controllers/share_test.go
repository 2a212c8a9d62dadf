package controllers_test

import (
	"fmt"
	"testing"
)

func TestResourcesThatAgreeShareAnObjectAndTheLastOneOutDeletesIt(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "end", "").ready()
	for kind, test := range map[string]struct {
		spec   string
		exists func() bool
	}{
		"Queue":    {"name: q, arguments: {x-max-length: 5}", func() bool { return w.has("queues", "q") }},
		"Exchange": {"name: e", func() bool { return w.has("exchanges", "e") }},
		"Policy":   {"name: p, pattern: ^p, definition: {max-length: 5}", func() bool { return w.has("policies", "p") }},
		"Binding":  {"source: amq.direct, destination: end", func() bool { return w.bindings() != "" }},
	} {
		first, second := w.create(kind, "first", "%s", test.spec), w.create(kind, "second", "%s", test.spec)
		second.ready()
		first.ready().delete().gone()
		w.expect(kind+" after the first went", true, test.exists())
		for _, event := range second.events() {
			w.expect("a repair, which would mean a deletion", false, event.Reason == "Repaired")
		}
		second.ready().delete().gone()
		w.expect(kind+" after the last went", false, test.exists())
	}
}

func TestSharedObjectGoesWhenAllItsResourcesAreDeletedAtOnce(t *testing.T) {
	w := newWorld(t)
	var all []*resource
	for i := range 6 {
		all = append(all, w.create("Exchange", fmt.Sprint("r", i), "name: e"))
	}
	for _, r := range all {
		r.ready()
	}
	for _, r := range all {
		r.delete()
	}
	for _, r := range all {
		r.gone()
	}
	w.expect("exchange left", false, w.has("exchanges", "e"))
}

func TestOlderResourceWinsAndTheOtherDeletesNothing(t *testing.T) {
	w := newWorld(t)
	older := w.create("Queue", "z-older", "name: q, arguments: {x-max-length: 5}").ready()
	w.fill("q", 3)
	rival := "name: q, deleteIfEmpty: false, arguments: {x-max-length: 1}"
	w.create("Queue", "a-newer", "%s", rival).is("Conflict", "Queue "+w.namespace+"/z-older", "x-max-length").delete().gone()
	older.ready()
	w.expect("messages", 3, len(w.drain("q")))

	heir := w.create("Queue", "heir", "%s", rival).is("Conflict")
	older.delete().gone()
	heir.ready()
	w.expect("limit", 1, w.argument("queues", "q", "x-max-length"))
}

func TestOlderResourceWinsWhenNeitherHasBeenApplied(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	older := w.create("Exchange", "z-older", "name: e, type: topic").is("WaitingForBroker")
	first := older.read().GetCreationTimestamp()
	w.await("a later second", true, func() any {
		probe := w.create("Exchange", "clock", "")
		defer probe.delete()
		return probe.read().GetCreationTimestamp().After(first.Time)
	})
	newer := w.create("Exchange", "a-newer", "name: e, type: fanout")
	w.connect("")
	newer.is("Conflict", "z-older")
	older.ready()
}

func TestEditOfASharedObjectIsTheOlderResourcesToMake(t *testing.T) {
	w := newWorld(t)
	spec := "name: p, pattern: ^a, definition: {max-length: 5}"
	older := w.create("Policy", "older", "%s", spec).ready()
	newer := w.create("Policy", "newer", "%s", spec).ready()
	newer.edit("pattern: ^b").is("Conflict", "older")
	older.edit("pattern: ^c").ready()
	w.expect("pattern", "^c", w.object("policies", "p")["pattern"])
	older.edit("pattern: ^b").ready()
	newer.ready()
}

func TestResourceThatIsRejectedDoesNotStandInTheWay(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "broken", `name: q, arguments: {x-max-length: "5"}`).is("Rejected")
	w.create("Queue", "sound", "name: q").ready()
}

func TestEditingOneOfTwoEqualBindingsLeavesTheOther(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "q", "")
	spec := "source: amq.direct, destination: q, routingKey: a"
	stays, moves := w.create("Binding", "stays", "%s", spec).ready(), w.create("Binding", "moves", "%s", spec).ready()
	moves.edit("routingKey: b").ready()
	w.expect("bindings", "amq.direct a q, amq.direct b q", w.bindings())
	for _, event := range stays.events() {
		w.expect("a repair, which would mean a gap", false, event.Reason == "Repaired")
	}
}

func TestChangesMadeTogetherWhileTheOperatorIsDownDestroyNothing(t *testing.T) {
	w := newSerialWorld(t, shared)
	old := w.create("Queue", "old-name", "name: q, deleteIfEmpty: false").ready()
	a := w.create("Binding", "a", "source: amq.direct, destination: q, routingKey: a").ready()
	b := w.create("Binding", "b", "source: amq.direct, destination: q, routingKey: b").ready()
	w.fill("q", 3)
	var renamed *resource
	restartOperator(func() {
		old.delete()
		renamed = w.create("Queue", "new-name", "name: q")
		a.edit("routingKey: b")
		b.edit("routingKey: a")
	})
	old.gone()
	for _, r := range []*resource{renamed, a, b} {
		r.ready()
	}
	w.expect("messages", 3, w.depth("q"))
	w.expect("bindings", "amq.direct a q, amq.direct b q", w.bindings())
}
