package chart

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/testenv"
)

const (
	resetThenReuse = "--reset-then-reuse-values"
	reuse          = "--reuse-values"
	plain          = "--description=plain"
	onlyTeamA      = "{matchLabels: {team: a}}"
)

// selected says which of the namespaces a and b a selector selects.
func selected(t *testing.T, selector *metav1.LabelSelector) (names string) {
	t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	testenv.Must(t, err)
	for _, name := range []string{"a", "b"} {
		if parsed.Matches(labels.Set{"kubernetes.io/metadata.name": name, "team": name}) {
			names += name
		}
	}
	return names
}

func allowing(selector string) string { return "broker: {allowedNamespaces: " + selector + "}" }

func TestValuesThatSayWhoIsAdmittedAndWhoShares(t *testing.T) {
	for _, c := range []struct{ values, admitted, sharing string }{
		{"", "ab", ""},
		{allowing("{}"), "ab", ""},
		{allowing("all"), "ab", ""},
		{allowing("null"), "", ""},
		{allowing("none"), "", ""},
		{allowing(onlyTeamA), "a", ""},
		{allowing("{matchLabels: {}, matchExpressions: [{key: team, operator: NotIn, values: [a]}]}"), "b", ""},
		{"broker: {sharedVhostNamespaces: " + onlyTeamA + "}", "ab", "a"},
		{"broker: {sharedVhostNamespaces: all}", "ab", "ab"},
		{"broker: {sharedVhostNamespaces: {}}", "ab", "ab"},
		{"broker: {sharedVhostNamespaces: null}", "ab", ""},
		{"broker: {sharedVhostNamespaces: none}", "ab", ""},
	} {
		spec := objectsOf[v1beta1.Broker](t, render(t, c.values), "Broker")[0].Spec
		if admitted, sharing := selected(t, spec.AllowedNamespaces), selected(t, spec.SharedVhostNamespaces); admitted != c.admitted || sharing != c.sharing {
			t.Errorf("%s admits %q and lets %q share, want %q and %q", c.values, admitted, sharing, c.admitted, c.sharing)
		}
		if strings.Contains(c.values, "sharedVhostNamespaces: none") && spec.SharedVhostNamespaces == nil {
			t.Error("none leaves the field out, which keeps the namespaces of the migration")
		}
	}
}

func TestAMistypedSelectorIsRefused(t *testing.T) {
	for _, field := range []string{"allowedNamespaces", "sharedVhostNamespaces"} {
		for _, selector := range []string{
			"{matchExpressions: [{key: team, operator: in, values: [a]}]}",
			"{matchExpressions: [{key: team, operator: In, value: [a]}]}",
			"{matchExpressions: [{key: team, operator: NotIn, values: []}]}",
			"{matchExpressions: [{key: team, operator: Exists, values: [a]}]}",
			"{matchLabel: {team: a}}", "{team: a}", "{matchLabels: {team: 'a,b'}}", "{matchLabels: {'team=a': b}}",
			"{matchLabels: {}}", "{matchExpressions: []}", "[]", "None", "''", "false",
		} {
			if _, err := tryRender(t, "broker: {"+field+": "+selector+"}"); err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%s: %s gave %v", field, selector, err)
			}
		}
	}
}

// preview gives the Broker that an upgrade would leave.
func (r release) preview(values, mode string) (v1beta1.BrokerSpec, error) {
	out, err := r.run("upgrade", values, mode, "--dry-run=server", "--output=json")
	if err != nil {
		return r.broker(), err
	}
	var planned struct{ Manifest string }
	testenv.Must(r.t, json.Unmarshal([]byte(out), &planned))
	return objectsOf[v1beta1.Broker](r.t, planned.Manifest, "Broker")[0].Spec, nil
}

// Which nulls Helm drops differs between its releases, so an upgrade may be refused, and must otherwise admit nobody new.
func TestNoUpgradeAdmitsMoreNamespacesUnasked(t *testing.T) {
	t.Parallel()
	const unrelated = "operator: {replicas: 2}"
	for _, c := range []struct {
		stored, admitted string
		changes          []string
	}{
		{onlyTeamA, "a", []string{allowing("null"), allowing("{matchLabels: null}"), allowing("{matchLabels: {team: null}}"), unrelated}},
		{"null", "", []string{allowing("null"), unrelated}},
		{"none", "", []string{allowing("null"), unrelated}},
	} {
		r := install(t, allowing(c.stored))
		for _, mode := range []string{resetThenReuse, reuse, plain} {
			for _, change := range c.changes {
				spec, err := r.preview(change, mode)
				if err != nil && (change == unrelated && mode != plain || !strings.Contains(err.Error(), "allowedNamespaces")) {
					t.Errorf("after %s, %s with %s gave %v", c.stored, mode, change, err)
				}
				if got := selected(t, spec.AllowedNamespaces); !strings.Contains(c.admitted, got) {
					t.Errorf("after %s, %s with %s admits %q", c.stored, mode, change, got)
				}
			}
		}
	}
}

func TestTheWordsAndASelectorHoldInEveryKindOfUpgrade(t *testing.T) {
	t.Parallel()
	r := install(t, "")
	for _, step := range [][2]string{{"none", ""}, {onlyTeamA, "a"}, {"all", "ab"}, {onlyTeamA, "a"}, {"none", ""}} {
		values := "broker: {allowedNamespaces: " + step[0] + ", sharedVhostNamespaces: " + step[0] + "}"
		reused, err := r.preview(values, reuse)
		testenv.Must(t, err)
		r.upgrade(values, resetThenReuse)
		for _, spec := range []v1beta1.BrokerSpec{reused, r.broker()} {
			if selected(t, spec.AllowedNamespaces) != step[1] || selected(t, spec.SharedVhostNamespaces) != step[1] {
				t.Fatalf("after %s the Broker has %v and %v", step[0], spec.AllowedNamespaces, spec.SharedVhostNamespaces)
			}
		}
	}
}

func TestRemovingTheLastLabelDoesNotMakeEveryNamespaceShare(t *testing.T) {
	r := install(t, "broker: {sharedVhostNamespaces: "+onlyTeamA+"}")
	_, err := r.run("upgrade", "broker: {sharedVhostNamespaces: {matchLabels: null}}", resetThenReuse)
	if got := selected(t, r.broker().SharedVhostNamespaces); err == nil || got != "a" {
		t.Errorf("the upgrade gave %v, and %q share", err, got)
	}
}

func TestLimitsAndAnIssuedCertificateReachTheBroker(t *testing.T) {
	r := install(t, "broker: {tls: {}, namespaceLimits: {queues: 1000000, bytes: 2Gi}}")
	r.upgrade("operator: {replicas: 2}", resetThenReuse)
	if spec := r.broker(); spec.TLS == nil || *spec.NamespaceLimits.Queues != 1000000 || spec.NamespaceLimits.Bytes.String() != "2Gi" {
		t.Errorf("the Broker has %+v", spec)
	}
	if r.upgrade("broker: {tls: null}", resetThenReuse); r.broker().TLS != nil {
		t.Error("null leaves TLS on")
	}
}
