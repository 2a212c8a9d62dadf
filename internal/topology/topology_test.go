package topology

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

var named = metav1.ObjectMeta{Name: "orders"}

func TestManifestThatNoAPIServerHasSeenGetsTheDefaults(t *testing.T) {
	exchange, _ := Exchange(&v1beta1.Exchange{ObjectMeta: named}, "/")
	queue, _ := Queue(&v1beta1.Queue{ObjectMeta: named}, "/")
	binding, _ := Binding(&v1beta1.Binding{Spec: v1beta1.BindingSpec{Source: "e", Destination: "q"}}, "/")
	policy, _ := Policy(&v1beta1.Policy{ObjectMeta: named}, "/")
	got := []brokerclient.Object{exchange, queue, binding, policy}
	want := []brokerclient.Object{
		brokerclient.Exchange{Vhost: "/", Name: "orders", Type: "direct", Durable: true},
		brokerclient.Queue{Vhost: "/", Name: "orders", Durable: true},
		brokerclient.Binding{Vhost: "/", Source: "e", Destination: "q", DestinationType: brokerclient.KindQueue},
		brokerclient.Policy{Vhost: "/", Name: "orders", ApplyTo: "all"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestArgumentsThatAMQPCannotCarryAreRefusedByName(t *testing.T) {
	for says, arguments := range map[string]string{
		"arguments.a[1] is too large":  `{"a": [1, 1e30]}`,
		"a key of 256 bytes":           fmt.Sprintf(`{%q: 1}`, strings.Repeat("k", 256)),
		"nests more than 16 deep":      strings.Repeat(`{"a":`, 17) + "1" + strings.Repeat("}", 17),
		"the limit is 16384":           fmt.Sprintf(`{"a": %q}`, strings.Repeat("v", 16<<10)),
		"type is classic but the argu": `{"x-queue-type": "quorum"}`,
	} {
		queue, err := Queue(&v1beta1.Queue{ObjectMeta: named, Spec: v1beta1.QueueSpec{Type: "classic", Arguments: &runtime.RawExtension{Raw: []byte(arguments)}}}, "/")
		if !strings.Contains(fmt.Sprint(err), says) || queue.Name != "orders" {
			t.Errorf("got %v for queue %q, want %q", err, queue.Name, says)
		}
	}
}

func TestDifferencesSayWhatEachBrokerCannotChange(t *testing.T) {
	warren := brokerclient.Info{Extensions: []string{"edit-arguments"}}
	current := brokerclient.Queue{Type: "classic", Durable: true, Arguments: brokerclient.Table{"x-queue-type": "classic", "x-message-ttl": int64(1)}}
	for _, test := range []struct {
		wanted             brokerclient.Queue
		onWarren, onRabbit string
	}{
		{brokerclient.Queue{Durable: true, Arguments: brokerclient.Table{"x-message-ttl": int64(1)}}, "", ""},
		{brokerclient.Queue{Durable: true}, "", "x-message-ttl is 1, not unset"},
		{brokerclient.Queue{Durable: true, Arguments: brokerclient.Table{"x-message-ttl": "1"}}, "", `x-message-ttl is 1, not "1"`},
		{brokerclient.Queue{Type: "quorum", Durable: true, Arguments: current.Arguments}, `type is "classic", not "quorum"`, `type is "classic", not "quorum"`},
	} {
		differences := Compare(current, test.wanted)
		if w, r := differences.immutable(warren).String(), differences.immutable(brokerclient.Info{}).String(); w != test.onWarren || r != test.onRabbit {
			t.Errorf("%+v: got %q on Warren and %q on RabbitMQ", test.wanted, w, r)
		}
	}
}

func TestDifferenceInAPasswordShowsNeither(t *testing.T) {
	current := brokerclient.User{Password: "one", Tags: []string{"b", "a"}, Limits: brokerclient.Limits{brokerclient.MaxChannels: -1}}
	if got := Compare(current, brokerclient.User{Password: "two", Tags: []string{"a", "b"}}).String(); got != "the password differs" {
		t.Errorf("got %q", got)
	}
}

func TestHeaderNamesInABindingAreNotTakenForSlips(t *testing.T) {
	got := Warnings(brokerclient.Binding{Arguments: brokerclient.Table{"ttl": int64(1), "expires": "never", "x_match": "any"}})
	if len(got) != 1 || !strings.Contains(got[0], "x-match") {
		t.Errorf("got %q", got)
	}
}

func TestNameWithALineBreakIsRefused(t *testing.T) {
	if CheckName(brokerclient.Key{Name: "orders\n"}) == nil || CheckName(brokerclient.Key{Name: "заказы a/b"}) != nil {
		t.Error("only the first name should be refused")
	}
}
