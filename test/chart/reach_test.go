package chart

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/testenv"
)

const (
	peerPort    = 25672
	metricsPort = 15692
)

// pod is a client of the broker. An empty namespace is the broker's own.
type pod struct{ namespace, name, instance string }

var (
	tenantPod   = pod{"shop", "app", ""}
	peerPod     = pod{"", "warren-broker", "warren"}
	operatorPod = pod{"", "warren-operator", "warren"}
	prometheus  = pod{"observability", "prometheus", ""}
	agent       = pod{"monitoring", "agent", ""}
)

func reaches(t *testing.T, policy networkingv1.NetworkPolicy, from pod, port int) bool {
	matches := func(selector *metav1.LabelSelector, set labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		testenv.Must(t, err)
		return parsed.Matches(set)
	}
	admits := func(peer networkingv1.NetworkPolicyPeer) bool {
		inNamespace := peer.NamespaceSelector == nil && from.namespace == "" || matches(peer.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": from.namespace})
		return inNamespace && (peer.PodSelector == nil || matches(peer.PodSelector, labels.Set{"app.kubernetes.io/name": from.name, "app.kubernetes.io/instance": from.instance}))
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		hasPort := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntValue() == port })
		return hasPort && (len(rule.From) == 0 || slices.ContainsFunc(rule.From, admits))
	})
}

func text(t *testing.T, path string) string {
	content, err := os.ReadFile("../../" + path)
	testenv.Must(t, err)
	return string(content)
}

func TestPeerAndMetricsPortsAreLeftToThoseWhoNeedThem(t *testing.T) {
	for _, c := range []struct {
		what, manifests string
		scrapers        []pod
	}{
		{"kustomize", text(t, "config/broker/network-policy.yaml"), []pod{prometheus}},
		{"the chart", render(t, ""), []pod{prometheus}},
		{"no scraper", render(t, "networkPolicy: {metricsFrom: []}"), nil},
		{"a named scraper", render(t, "networkPolicy: {metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]}"), []pod{agent}},
	} {
		policy := objectsOf[networkingv1.NetworkPolicy](t, c.manifests, "NetworkPolicy")[0]
		for _, from := range []pod{tenantPod, peerPod, operatorPod, prometheus, agent, {"shop", "warren-broker", "warren"}, {"shop", "warren-operator", "warren"}} {
			want := map[int]bool{peerPort: from == peerPod, metricsPort: from == operatorPod || slices.Contains(c.scrapers, from)}
			for _, port := range []int{5672, 5671, 15672, 15671, 1883, 8883, 15675, 15676, 61613, 61614, 15674, 15673} {
				want[port] = true
			}
			for port := range want {
				if reaches(t, policy, from, port) != want[port] {
					t.Errorf("with %s, whether %v reaches %d should be %v", c.what, from, port, want[port])
				}
			}
		}
	}
}

func (r release) networkPolicy() (policy networkingv1.NetworkPolicy, exists bool) {
	err := r.Get(r.t.Context(), client.ObjectKey{Namespace: r.name, Name: r.name + "-broker"}, &policy)
	testenv.Must(r.t, client.IgnoreNotFound(err))
	return policy, err == nil
}

func TestAnUpgradeThatBringsTheNetworkPolicyCutsOffNoScraper(t *testing.T) {
	t.Parallel()
	r := install(t, "networkPolicy: {enabled: false}")
	for range 2 {
		notes := r.upgrade("", "--reset-values")
		if policy, _ := r.networkPolicy(); !reaches(t, policy, agent, metricsPort) || reaches(t, policy, agent, peerPort) || !strings.Contains(notes, "metricsFrom") {
			t.Fatalf("the policy is %+v, and the notes say %s", policy.Spec, notes)
		}
	}
	for _, values := range []string{"networkPolicy: {metricsFrom: []}", ""} {
		r.upgrade(values, "--reset-values")
		if policy, exists := r.networkPolicy(); !exists || reaches(t, policy, agent, metricsPort) {
			t.Fatalf("with %q the policy is %+v", values, policy.Spec)
		}
	}
}

func TestAnUpgradeOpensNoPortThatAnotherNetworkPolicyHasClosed(t *testing.T) {
	t.Parallel()
	r := install(t, "networkPolicy: {enabled: false}")
	testenv.Must(t, r.Create(t.Context(), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: r.name, Name: "deny-all"}}))
	notes := r.upgrade("", "--reset-values")
	if _, exists := r.networkPolicy(); exists || !strings.Contains(notes, "networkPolicy.enabled=true") {
		t.Fatalf("the chart added its policy, or does not say why not: %s", notes)
	}
	r.upgrade("networkPolicy: {enabled: true}")
	if _, exists := r.networkPolicy(); !exists {
		t.Error("the policy is not added when asked for")
	}
}

func TestEveryUserMayProxyToTheManagementPortAndNoOther(t *testing.T) {
	t.Parallel()
	r := install(t, "")
	may := func(verb, name string) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "ann", Groups: []string{"system:authenticated"},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: r.name, Verb: verb, Resource: "services", Subresource: "proxy", Name: name},
		}}
		testenv.Must(t, r.Create(t.Context(), review))
		return review.Status.Allowed
	}
	for _, verb := range []string{"get", "create", "update", "delete"} {
		for name, want := range map[string]bool{"http:warren:15672": true, "https:warren:15671": true, "warren": false, "http:warren:5672": false, "http:warren-nodes:15692": false} {
			if may(verb, name) != want {
				t.Errorf("whether a user may %s %s should be %v", verb, name, want)
			}
		}
	}

	kustomized := objectsOf[rbacv1.Role](t, text(t, "config/broker/service-proxy.yaml"), "Role")[0]
	isProxy := func(role rbacv1.Role) bool { return reflect.DeepEqual(role.Rules, kustomized.Rules) }
	for values, want := range map[string]bool{"": true, "rbac: {serviceProxy: false}": false, "broker: {external: {secretName: s}}": false} {
		if slices.ContainsFunc(objectsOf[rbacv1.Role](t, render(t, values), "Role"), isProxy) != want {
			t.Errorf("whether the chart has the Role of config/ with %q should be %v", values, want)
		}
	}
}

func TestQueuesAreScrapedWithALoginThatGoesOnlyToItsOwnBroker(t *testing.T) {
	type serviceMonitor struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			NamespaceSelector map[string]any
			Selector          metav1.LabelSelector
			Endpoints         []struct {
				Path      string
				BasicAuth *struct{ Username, Password struct{ Name, Key string } }
			}
		}
	}
	manifests := render(t, "monitoring: {serviceMonitor: {enabled: true, perQueue: true, otherBrokers: [bank/vault]}}")
	users := objectsOf[v1beta1.User](t, manifests, "User")
	var scraped []string
	for _, monitor := range objectsOf[serviceMonitor](t, manifests, "ServiceMonitor") {
		for _, endpoint := range monitor.Spec.Endpoints {
			if endpoint.Path == "" && endpoint.BasicAuth == nil {
				continue
			}
			broker := monitor.Spec.Selector.MatchLabels["app.kubernetes.io/instance"]
			scraped = append(scraped, monitor.Namespace+"/"+broker)
			logsIn := func(u v1beta1.User) bool {
				secret, login := u.Name+"-user-credentials", endpoint.BasicAuth
				return u.Namespace == monitor.Namespace && u.Spec.BrokerRef.Name == broker && slices.Equal(u.Spec.Tags, []v1beta1.Tag{"monitoring"}) &&
					login != nil && login.Username.Name == secret && login.Password.Name == secret
			}
			if monitor.Spec.NamespaceSelector != nil || !slices.ContainsFunc(users, logsIn) {
				t.Errorf("%s looks beyond its namespace, or has no User: %+v", monitor.Name, monitor.Spec)
			}
		}
	}
	if slices.Sort(scraped); !slices.Equal(scraped, []string{"bank/vault", "warren-system/warren"}) {
		t.Errorf("the queues of %q are scraped", scraped)
	}
	if _, err := tryRender(t, "{broker: {enabled: false}, monitoring: {serviceMonitor: {enabled: true, perQueue: true}}}"); !strings.Contains(fmt.Sprint(err), "otherBrokers") {
		t.Errorf("perQueue with no broker to scrape gave %v", err)
	}
}
