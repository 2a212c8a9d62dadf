package tenancy

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func selects(names ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "name", Operator: "In", Values: names}}}
}

var mistyped = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "name", Operator: "in", Values: []string{"a"}}}}

// columns are the kinds of namespace: the Broker's, one that it selects for "/", the team that owns things, its guest, any other, and one that is not admitted.
var columns = []string{"platform", "shared", "team", "guest", "other", "outsider"}

func tenant(namespace string) Tenant {
	broker := &v1beta1.Broker{ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "main"}}
	broker.Spec.AllowedNamespaces, broker.Spec.SharedVhostNamespaces = selects("shared", "team", "guest", "other"), selects("shared", "outsider")
	return Tenant{Broker: broker, Namespace: namespace, Labels: map[string]string{"name": namespace}}
}

func ownedBy(namespace string, guests *metav1.LabelSelector) Vhost {
	return Vhost{Exists: true, Owner: &v1beta1.Vhost{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "v"}, Spec: v1beta1.VhostSpec{AllowedNamespaces: guests}}}
}

// row gives a letter for each column: y for allowed, - for refused and ? for frozen.
func row(object brokerclient.Object, facts Facts) (letters string) {
	for _, namespace := range columns {
		switch err := tenant(namespace).Check(object, facts); {
		case err == nil:
			letters += "y"
		case IsInvalidSelector(err):
			letters += "?"
		default:
			letters += "-"
		}
	}
	return letters
}

func TestEveryKindAgainstEveryKindOfNamespace(t *testing.T) {
	exists := Vhost{Exists: true}
	for _, test := range []struct {
		what, vhost string
		facts       Vhost
		use, own    string
	}{
		{"the default", "/", exists, "yy----", "y-----"},
		{"the default, closed", "/", ownedBy("platform", nil), "y-----", "y-----"},
		{"the default, opened to all", "/", ownedBy("platform", &metav1.LabelSelector{}), "yy----", "y-----"},
		{"a namespace's", "ns.team", exists, "--y---", "--y---"},
		{"a namespace's, not yet made", "ns.team", Vhost{}, "--y---", "--y---"},
		{"a namespace's, shared", "ns.team", ownedBy("team", selects("guest", "outsider")), "--yy--", "--y---"},
		{"a namespace's, held by another from before", "ns.team", ownedBy("other", &metav1.LabelSelector{}), "--y---", "--y---"},
		{"no namespace's", "ns.Team.x", exists, "------", "------"},
		{"an owned one, where a second Vhost is a conflict", "v", ownedBy("team", selects("guest")), "--yy--", "yyyyy-"},
		{"an owned one, mistyped", "v", ownedBy("team", mistyped), "??y??-", "yyyyy-"},
		{"a retained one", "v", Vhost{Exists: true, RetainedBy: "team"}, "y-y---", "y-y---"},
		{"a retained one that was deleted", "v", Vhost{RetainedBy: "team"}, "yyyyy-", "yyyyy-"},
		{"one without an owner", "v", exists, "yy----", "yy----"},
		{"one without an owner, in use", "v", Vhost{Exists: true, UsedBy: []string{"platform", "shared"}}, "yy----", "y-----"},
		{"one that is only waited for", "v", Vhost{}, "yyyyy-", "yyyyy-"},
	} {
		v := test.vhost
		for _, object := range []brokerclient.Object{
			brokerclient.Queue{Vhost: v}, brokerclient.Exchange{Vhost: v}, brokerclient.Binding{Vhost: v}, brokerclient.Policy{Vhost: v}, brokerclient.Permission{Vhost: v}, brokerclient.Vhost{Name: v},
		} {
			want := test.use
			if object.Key().Kind == brokerclient.KindVhost {
				want = test.own
			}
			if got := row(object, Facts{Vhost: test.facts}); got != want {
				t.Errorf("%s, %s: got %s for %v, want %s", test.what, object.Key(), got, columns, want)
			}
		}
	}
}

func TestWhatReachesBeyondAVhostAgainstEveryKindOfNamespace(t *testing.T) {
	open := ownedBy("team", &metav1.LabelSelector{})
	teams := User{Owner: &v1beta1.User{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}}, PrefixIsNamespace: true}
	export := func(to ...v1beta1.NamespaceName) Facts {
		return Facts{Vhost: open, Exports: []*v1beta1.Exchange{{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Spec: v1beta1.ExchangeSpec{ExportTo: to}}}}
	}
	imported := brokerclient.Binding{Vhost: "v", SourceVhost: "ns.team", Source: "events"}
	for i, test := range []struct {
		object brokerclient.Object
		facts  Facts
		want   string
	}{
		{brokerclient.User{Name: "app", Tags: []string{"management", "policymaker"}}, Facts{}, "yyyyy-"},
		{brokerclient.User{Name: "app", Tags: []string{"Monitoring"}}, Facts{}, "y-----"},
		{brokerclient.User{Name: "jane.doe"}, Facts{}, "yyyyy-"},
		{brokerclient.User{Name: "team.app"}, Facts{User: User{PrefixIsNamespace: true}}, "y-y---"},
		{brokerclient.Permission{Vhost: "v", User: "team.app"}, Facts{Vhost: open, User: teams}, "y-y---"},
		{brokerclient.Binding{Vhost: "/", Source: brokerclient.EventExchange}, Facts{}, "y-----"},
		{brokerclient.Policy{Vhost: "/", Pattern: "event", ApplyTo: "all", Definition: brokerclient.Table{"alternate-exchange": "mine"}}, Facts{}, "y-----"},
		{brokerclient.Permission{Vhost: "v", User: "left"}, Facts{Vhost: open, User: User{LeftBy: "team"}}, "y-y---"},
		{brokerclient.Binding{Vhost: "v", SourceVhost: "ns.guest"}, export(), "--y---"},
		{imported, export(), "--y---"},
		{imported, export("guest", "outsider"), "--yy--"},
		{imported, export("*"), "yyyyy-"},
		{imported, Facts{Vhost: open}, "--y---"},
	} {
		if got := row(test.object, test.facts); got != test.want {
			t.Errorf("%d, %s: got %s for %v, want %s", i, test.object.Key(), got, columns, test.want)
		}
	}
}

func TestLosingAccessRevokesNothingThatHoldsDataAndAnInvalidSelectorNothingAtAll(t *testing.T) {
	evicted, frozen := tenant("outsider"), tenant("outsider")
	frozen.Broker.Spec.AllowedNamespaces = mistyped
	const own = "ns.outsider"
	for key, want := range map[brokerclient.Key]bool{
		brokerclient.Permission{Vhost: own}.Key():                true,
		brokerclient.Policy{Vhost: "/"}.Key():                    true,
		brokerclient.Binding{Vhost: own, SourceVhost: own}.Key(): true,
		brokerclient.Policy{Vhost: own}.Key():                    false,
		brokerclient.Binding{Vhost: own}.Key():                   false,
		brokerclient.Queue{Vhost: "/"}.Key():                     false,
		brokerclient.VhostKey(own):                               false,
	} {
		if got := evicted.Revokes(key, Facts{}); got != want || frozen.Revokes(key, Facts{}) {
			t.Errorf("%s: revoked %t, want %t; or revoked under an invalid selector", key, got, want)
		}
	}
}

func record(object string) *v1beta1.Record {
	return &v1beta1.Record{Object: runtime.RawExtension{Raw: []byte(object)}}
}

func queue(namespace, vhost string, status v1beta1.ObjectStatus) *v1beta1.Queue {
	return &v1beta1.Queue{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: v1beta1.QueueSpec{Vhost: v1beta1.Name(vhost)}, Status: v1beta1.QueueStatus{ObjectStatus: status}}
}

func user(namespace, vhost string, status v1beta1.ObjectStatus) *v1beta1.User {
	return &v1beta1.User{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: v1beta1.UserSpec{Vhost: v1beta1.Name(vhost)}, Status: v1beta1.UserStatus{ObjectStatus: status, Username: namespace}}
}

func TestVhostIsTheOneOnRecordThenTheSpecsThenTheDefault(t *testing.T) {
	type status = v1beta1.ObjectStatus
	for i, test := range []struct {
		resource v1beta1.Resource
		want     string
	}{
		{queue("team", "", status{}), "ns.team"},
		{queue("shared", "", status{}), "/"},
		{queue("platform", "", status{}), "/"},
		{queue("team", "", status{Vhost: "mistake"}), "ns.team"},
		{queue("team", "spec", status{}), "spec"},
		{queue("team", "spec", status{Applied: record(`{"vhost": "record"}`)}), "record"},
		{queue("team", "spec", status{Pending: record(`{"vhost": "record"}`)}), "spec"},
		{queue("team", "", status{Pending: record(`{"vhost": "record"}`)}), "record"},
		{queue("team", "", status{Applied: record(`{"vhost": "/"}`)}), "/"},
		{queue("team", "", status{Revoked: true, Vhost: "was"}), "was"},
		{user("team", "", status{Applied: record(`{}`)}), "/"},
		{user("team", "", status{Applied: record(`{}`), Vhost: "was"}), "was"},
		{user("team", "spec", status{Applied: record(`{}`), Vhost: "was"}), "spec"},
	} {
		if got, err := tenant(test.resource.GetNamespace()).VhostOf(test.resource); got != test.want || err != nil {
			t.Errorf("%d: got %q, %v, want %q", i, got, err, test.want)
		}
	}
}

func TestOnlyNamespacesThatWereUsingASharedVhostAreMigrated(t *testing.T) {
	type status = v1beta1.ObjectStatus
	in := func(vhost string) status { return status{Applied: record(`{"vhost": "` + vhost + `"}`)} }
	with := func(s status, reason string) status {
		s.Conditions = []metav1.Condition{{Type: v1beta1.ConditionReady, Reason: reason}}
		return s
	}
	got := LegacyNamespaces([]v1beta1.Resource{
		queue("default", "/", in("/")), queue("replaced", "", in("/")), queue("ownerless", "v", in("v")),
		queue("waiting", "/", with(status{}, v1beta1.ReasonWaitingForDependency)), user("login", "/", status{Applied: record(`{}`)}),

		&v1beta1.Vhost{ObjectMeta: metav1.ObjectMeta{Namespace: "owner", Name: "own"}, Status: status{Applied: record(`{}`)}},
		queue("owner", "own", in("own")), queue("guest", "own", in("own")), user("owner", "/", status{Applied: record(`{}`)}),
		&v1beta1.Permission{ObjectMeta: metav1.ObjectMeta{Namespace: "owner"}, Status: status{Applied: record(`{"vhost": "own", "user": "owner"}`)}},
		queue("evicted", "/", with(in("/"), v1beta1.ReasonNotAllowed)), queue("unseen", "/", status{}),
		queue("early", "/", with(status{}, v1beta1.ReasonWaitingForBroker)), queue("typo", "w", with(status{}, v1beta1.ReasonWaitingForDependency)),
		queue("placed", "/", status{Vhost: "/", Applied: record(`{"vhost": "/"}`)}),
	})
	if want := []string{"default", "login", "ownerless", "replaced", "waiting"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBindingInASharedVhostIsRevokedOnlyIfItLeadsOthersMessagesToTheNamespace(t *testing.T) {
	own, both := []string{"other"}, []string{"other", "team"}
	for i, test := range []struct {
		facts Facts
		want  bool
	}{
		{Facts{}, true},
		{Facts{SourceHolders: both, DestinationHolders: own}, true},
		{Facts{SourceHolders: own, DestinationHolders: own}, false},
		{Facts{DestinationHolders: both}, false},
	} {
		if got := tenant("other").Revokes(brokerclient.Binding{Vhost: "/"}.Key(), test.facts); got != test.want {
			t.Errorf("%d: got %t", i, got)
		}
	}
}
