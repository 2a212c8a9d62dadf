package routing

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

const hashedKeys = 20_000

// weighted makes a consistent-hash exchange from bindings written as "queue=weight".
func weighted(bindings ...string) (topology, *testExchange) {
	r := newTopology()
	e := r.exchange("e", arguments.ConsistentHash)
	for _, binding := range bindings {
		queue, weight, _ := strings.Cut(binding, "=")
		r.bind(e, queue, weight, nil)
	}
	return r, e
}

// owners gives the queue of each of many keys.
func owners(r topology, e *testExchange) (queues []string) {
	for i := range hashedKeys {
		queues = r.Route(e, keyed(fmt.Sprint("customer-", i)), queues)
	}
	return queues
}

func TestSharesFollowWeights(t *testing.T) {
	counts := map[string]float64{}
	for _, queue := range owners(weighted("a=1", "b=1", "c=2", "d=6")) {
		counts[queue]++
	}
	for queue, want := range map[string]float64{"a": 0.1, "b": 0.1, "c": 0.2, "d": 0.6} {
		if got := counts[queue] / hashedKeys; math.Abs(got-want) > 0.01 {
			t.Errorf("%s got %.3f of the keys, want %.1f", queue, got, want)
		}
	}
}

func TestBindOrderAndRepeatedBindingsChangeNoKeysQueue(t *testing.T) {
	if !slices.Equal(owners(weighted("a=1", "b=5", "c=2")), owners(weighted("c=2", "b=3", "b=5", "a=1"))) {
		t.Error("some keys went to another queue")
	}
}

func TestKeysMoveOnlyToAndFromTheQueueThatChanged(t *testing.T) {
	r, e := weighted("a=1", "b=1", "c=1")
	three := owners(r, e)
	r.bind(e, "d", "1", nil)
	four := owners(r, e)
	r.RemoveQueue(r.Queue("a"))
	for i, last := range owners(r, e) {
		if (four[i] != three[i] && four[i] != "d") || (last != four[i]) != (four[i] == "a") {
			t.Fatalf("key %d went to %s, then %s, then %s", i, three[i], four[i], last)
		}
	}
}

// If this fails, an upgrade would move users' keys between their queues.
func TestAKeysQueueIsTheSameInEveryRelease(t *testing.T) {
	if got := strings.Join(owners(weighted("a=1", "b=2", "c=3"))[:40], ""); got != "cbabacbabaccbcccaccccabbbabbbbcbcbbacbca" {
		t.Errorf("the first keys went to %s", got)
	}
}

func TestAHeaderOrPropertyIsHashedInPlaceOfTheKey(t *testing.T) {
	text := func(property message.Property) func(*message.Properties, int) {
		return func(p *message.Properties, n int) { p.Present, *p.Text(property) = property, fmt.Append(nil, n) }
	}
	for _, row := range []struct {
		header, property string
		set              func(p *message.Properties, n int)
	}{
		{"tenant", "", func(p *message.Properties, n int) { p.SetHeaders(table(fields{"tenant": n})) }},
		{"", arguments.HashMessageID, text(message.MessageID)},
		{"", arguments.HashCorrelationID, text(message.CorrelationID)},
		{"", arguments.HashTimestamp, func(p *message.Properties, n int) { p.Present, p.Timestamp = message.Timestamp, uint64(n) }},
	} {
		t.Run(row.header+row.property, func(t *testing.T) {
			r, e := weighted("a=1", "b=1", "c=1")
			args := fields{arguments.HashHeader: row.header}
			if row.header == "" {
				args = fields{arguments.HashProperty: row.property}
			}
			e.SetArguments(table(args))
			used, whenAbsent := map[string]bool{}, r.Route(e, &Input{}, nil)[0]
			for n := range 100 {
				one, other := keyed("one"), keyed(fmt.Sprint(n))
				r.expect(t, e, other, whenAbsent)
				row.set(one.Properties, n)
				row.set(other.Properties, n)
				queue := r.Route(e, one, nil)[0]
				r.expect(t, e, other, queue)
				used[queue] = true
			}
			if len(used) != 3 {
				t.Errorf("only %v got messages", used)
			}
		})
	}
}
