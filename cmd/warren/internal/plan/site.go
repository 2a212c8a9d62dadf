package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// usualBroker is the default one of an installation that keeps the defaults.
const usualBroker = "warren-system/warren"

// site is what manifests tell of a Broker and of its namespaces. The rules are package tenancy's; a site
// gives them their facts, and fills in those that the manifests leave open.
type site struct {
	broker *v1beta1.Broker
	// given says that the Broker is among the manifests, and located that at least its namespace is.
	given, located bool
	// labels has those of the Namespaces among the manifests.
	labels map[string]map[string]string
	// unnamed is the namespace that stands in for that of manifests which name none, if any does.
	unnamed    string
	namespaces map[string]bool

	// The rest has the resources that hold objects.
	vhosts    map[string]*v1beta1.Vhost
	users     map[string]*v1beta1.User
	exchanges map[brokerclient.Key][]*v1beta1.Exchange
}

// standIn gives a Broker as the chart installs it. Manifests that name no namespace may be meant for any, and
// share its vhost "/".
func standIn(namespace, name, unnamed string) *v1beta1.Broker {
	return &v1beta1.Broker{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       v1beta1.BrokerSpec{AllowedNamespaces: &metav1.LabelSelector{}},
		Status:     v1beta1.BrokerStatus{Migration: &v1beta1.BrokerMigration{SharedVhostNamespaces: []string{unnamed}}},
	}
}

// assumeSharing takes a namespace that names the vhost "/" to share it, since its manifests can work in no other way.
// It reports whether that is news.
func (s *site) assumeSharing(resource v1beta1.Resource) bool {
	if s.given || resource.GetVhost() != v1beta1.DefaultVhost || isTurnedAway(resource) {
		return false
	}
	if shares, _ := s.tenant(resource.GetNamespace()).Shares(); shares {
		return false
	}
	migration := s.broker.Status.Migration
	migration.SharedVhostNamespaces = append(migration.SharedVhostNamespaces, resource.GetNamespace())
	return true
}

func (s *site) tenant(namespace string) tenancy.Tenant {
	labels := map[string]string{}
	maps.Copy(labels, s.labels[namespace])
	labels[corev1.LabelMetadataName] = namespace
	return tenancy.Tenant{Broker: s.broker, Namespace: namespace, Labels: labels}
}

func (s *site) defaultVhost(namespace string) string {
	vhost, _ := s.tenant(namespace).DefaultVhost() // an invalid selector has its own finding
	return cmp.Or(vhost, tenancy.NamespaceVhost(namespace))
}

func (s *site) vhostOf(resource v1beta1.Resource) string {
	return cmp.Or(tenancy.FixedVhost(resource), resource.GetObjectStatus().Vhost, s.defaultVhost(resource.GetNamespace()))
}

// limited gives a vhost with the limits that the Broker sets for its owner.
func (s *site) limited(vhost brokerclient.Vhost) brokerclient.Vhost {
	if owner := (tenancy.Tenant{Broker: s.broker}).OwnerOf(vhost.Name, s.vhost(vhost.Name)); owner != "" {
		vhost.Limits = s.tenant(owner).Limits(vhost.Limits)
	}
	return vhost
}

func (s *site) vhost(name string) tenancy.Vhost {
	return tenancy.Vhost{Owner: s.vhosts[name], Exists: s.vhosts[name] != nil}
}

func (s *site) facts(key brokerclient.Key) tenancy.Facts {
	facts := tenancy.Facts{Vhost: s.vhost(key.Vhost)}
	switch {
	case key.Kind == brokerclient.KindVhost:
		facts.Vhost = s.vhost(key.Name)
	case key.Kind == brokerclient.KindUser, key.Kind == brokerclient.KindPermission:
		prefix := tenancy.UsernamePrefix(key.Name)
		facts.User = tenancy.User{Owner: s.users[key.Name], PrefixIsNamespace: s.namespaces[prefix] && prefix != s.unnamed}
	case key.IsImport():
		facts.Exports, facts.SourceVhost = s.exchanges[key.Source()], s.vhost(key.SourceVhost)
	}
	return facts
}

// hold notes that a resource has its object. Of several, the first is the owner.
func (s *site) hold(item Item) {
	switch key := item.Key(); resource := item.Resource.(type) {
	case *v1beta1.Vhost:
		s.vhosts[key.Name] = cmp.Or(s.vhosts[key.Name], resource)
	case *v1beta1.User:
		s.users[key.Name] = cmp.Or(s.users[key.Name], resource)
	case *v1beta1.Exchange:
		s.exchanges[key] = append(s.exchanges[key], resource)
	}
}

// check says why the operator would refuse an item. If that depends on something that the manifests leave open,
// doubt says on what.
func (s *site) check(item Item) (doubt string, refusal error) {
	namespace := item.Resource.GetNamespace()
	tenant, facts := s.tenant(namespace), s.facts(item.Key())
	refusal = tenant.Check(item.Object, facts)
	switch {
	case refusal == nil, tenancy.IsInvalidSelector(refusal):
		return "", nil
	case isTurnedAway(item.Resource):
		return "", refusal
	case !s.given && readiness(item.Resource) != nil:
		return "", nil // the operator knew more
	}
	// Would it pass if all that is open were in its favour?
	tenant.Broker = s.broker.DeepCopy()
	if _, known := s.labels[namespace]; !known {
		tenant.Broker.Spec.AllowedNamespaces = widened(tenant.Broker.Spec.AllowedNamespaces)
		tenant.Broker.Spec.SharedVhostNamespaces = widened(tenant.Broker.Spec.SharedVhostNamespaces)
		if facts.Vhost.Owner != nil {
			facts.Vhost.Owner = facts.Vhost.Owner.DeepCopy()
			facts.Vhost.Owner.Spec.AllowedNamespaces = widened(facts.Vhost.Owner.Spec.AllowedNamespaces)
		}
		if tenant.Check(item.Object, facts) == nil {
			return "no manifest gives the labels of its Namespace", refusal
		}
	}
	if s.located && namespace != s.unnamed {
		return "", refusal
	}
	tenant.Broker.Namespace = namespace
	switch {
	case tenant.Check(item.Object, facts) != nil:
		return "", refusal
	case namespace != s.unnamed:
		return "no manifest says where the Broker is", refusal
	case s.given:
		return "it names no namespace; -n gives it one", refusal
	default:
		return "", nil
	}
}

// widened gives a selector without what it asks of labels that a namespace's name does not tell.
func widened(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector = selector.DeepCopy(); selector != nil {
		maps.DeleteFunc(selector.MatchLabels, func(key, _ string) bool { return key != corev1.LabelMetadataName })
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key != corev1.LabelMetadataName
		})
	}
	return selector
}

// readiness gives the operator's word on a resource that comes from a cluster.
func readiness(resource v1beta1.Resource) *metav1.Condition {
	return meta.FindStatusCondition(resource.GetObjectStatus().Conditions, v1beta1.ConditionReady)
}

func isTurnedAway(resource v1beta1.Resource) bool {
	ready := readiness(resource)
	return ready != nil && ready.Reason == v1beta1.ReasonNotAllowed
}
