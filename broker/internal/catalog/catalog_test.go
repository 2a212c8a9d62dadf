package catalog

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

// A key that changed would leave the old record behind when its object is deleted, and a restart would bring the object back.
func TestKeysAreThoseThatEarlierReleasesStored(t *testing.T) {
	binding := Binding{Source: "x", Destination: "q", RoutingKey: "k"}
	for want, record := range map[string]Record{
		`seeded`:                              Seeded{},
		`parameter "p"`:                       Parameter{Name: "p"},
		`vhost "caf\u00e9 \"a\""`:             Vhost{Name: `café "a"`},
		`policy "/" "p" "true"`:               Policy{Vhost: "/", Name: "p", Operator: true},
		`exchange "/" "x"`:                    ExchangeRecord{Vhost: "/", Exchange: Exchange{Name: "x"}},
		`binding "/" "x" "queue" "q" "k" ""`:  BindingRecord{Vhost: "/", Binding: binding},
		`import "to" "q" "from" "x" "k" ""`:   Import{Vhost: "to", SourceVhost: "from", Binding: binding},
		`retained "/" "amq.topic" "room.one"`: Retained{Vhost: "/", Exchange: "amq.topic", RoutingKey: []byte("room.one")},
	} {
		if got := record.Key(); got != want {
			t.Errorf("the key is %s, want %s", got, want)
		}
	}
}

func TestABindingsKeyDoesNotDependOnTheOrderOfItsArguments(t *testing.T) {
	key := func(names string) string {
		var r BindingRecord
		for name := range strings.FieldsSeq(names) {
			r.Arguments = r.Arguments.Append(name, message.Text(name))
		}
		return r.Key()
	}
	if key("a b") != key("b a") || key("a b") == key("a") {
		t.Errorf("the keys are %s, %s and %s", key("a b"), key("b a"), key("a"))
	}
}
