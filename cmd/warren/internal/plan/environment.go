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

// environment is what manifests tell of a Broker and of its namespaces. The rules are package tenancy's; an environment
// gives them their facts, and fills in those that the manifests leave open.
type environment struct {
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

// defaultBroker gives a Broker as the chart installs it. Manifests that name no namespace may be meant for any, and
// share its vhost "/".
func defaultBroker(namespace, name, unnamed string) *v1beta1.Broker {
	return &v1beta1.Broker{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       v1beta1.BrokerSpec{AllowedNamespaces: &metav1.LabelSelector{}},
		Status:     v1beta1.BrokerStatus{Migration: &v1beta1.BrokerMigration{SharedVhostNamespaces: []string{unnamed}}},
	}
}

// assumeSharing takes a namespace that names the vhost "/" to share it, since its manifests can work in no other way.
// It reports whether that is news.
func (e *environment) assumeSharing(resource v1beta1.Resource) bool {
	if e.given || resource.GetVhost() != v1beta1.DefaultVhost || isNotAllowed(resource) {
		return false
	}
	if shares, _ := e.tenant(resource.GetNamespace()).Shares(); shares {
		return false
	}
	migration := e.broker.Status.Migration
	migration.SharedVhostNamespaces = append(migration.SharedVhostNamespaces, resource.GetNamespace())
	return true
}

func (e *environment) tenant(namespace string) tenancy.Tenant {
	labels := map[string]string{}
	maps.Copy(labels, e.labels[namespace])
	labels[corev1.LabelMetadataName] = namespace
	return tenancy.Tenant{Broker: e.broker, Namespace: namespace, Labels: labels}
}

func (e *environment) defaultVhost(namespace string) string {
	vhost, _ := e.tenant(namespace).DefaultVhost() // an invalid selector has its own finding
	return cmp.Or(vhost, tenancy.NamespaceVhost(namespace))
}

func (e *environment) vhostOf(resource v1beta1.Resource) string {
	return cmp.Or(tenancy.FixedVhost(resource), resource.GetObjectStatus().Vhost, e.defaultVhost(resource.GetNamespace()))
}

// limited gives a vhost with the limits that the Broker sets for its owner.
func (e *environment) limited(vhost brokerclient.Vhost) brokerclient.Vhost {
	if owner := (tenancy.Tenant{Broker: e.broker}).OwnerOf(vhost.Name, e.vhost(vhost.Name)); owner != "" {
		vhost.Limits = e.tenant(owner).Limits(vhost.Limits)
	}
	return vhost
}

func (e *environment) vhost(name string) tenancy.Vhost {
	return tenancy.Vhost{Owner: e.vhosts[name], Exists: e.vhosts[name] != nil}
}

func (e *environment) facts(key brokerclient.Key) tenancy.Facts {
	facts := tenancy.Facts{Vhost: e.vhost(key.Vhost)}
	switch {
	case key.Kind == brokerclient.KindVhost:
		facts.Vhost = e.vhost(key.Name)
	case key.Kind == brokerclient.KindUser, key.IsPermission():
		prefix := tenancy.UsernamePrefix(key.Name)
		facts.User = tenancy.User{Owner: e.users[key.Name], PrefixIsNamespace: e.namespaces[prefix] && prefix != e.unnamed}
	case key.IsImport():
		facts.Exports, facts.SourceVhost = e.exchanges[key.Source()], e.vhost(key.SourceVhost)
	}
	return facts
}

// recordHolder notes that a resource has its object. Of several, the first is the owner.
func (e *environment) recordHolder(item Item) {
	switch key := item.Key(); resource := item.Resource.(type) {
	case *v1beta1.Vhost:
		e.vhosts[key.Name] = cmp.Or(e.vhosts[key.Name], resource)
	case *v1beta1.User:
		e.users[key.Name] = cmp.Or(e.users[key.Name], resource)
	case *v1beta1.Exchange:
		e.exchanges[key] = append(e.exchanges[key], resource)
	}
}

// check says why the operator would refuse an item. If that depends on something that the manifests leave open,
// unknown says on what.
func (e *environment) check(item Item) (unknown string, refusal error) {
	namespace := item.Resource.GetNamespace()
	tenant, facts := e.tenant(namespace), e.facts(item.Key())
	refusal = tenant.Check(item.Object, facts)
	switch {
	case refusal == nil, tenancy.IsInvalidSelector(refusal):
		return "", nil
	case isNotAllowed(item.Resource):
		return "", refusal
	case !e.given && readiness(item.Resource) != nil:
		return "", nil // the operator knew more
	}
	// Would it pass if all that is open were in its favour?
	tenant.Broker = e.broker.DeepCopy()
	if _, known := e.labels[namespace]; !known {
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
	if e.located && namespace != e.unnamed {
		return "", refusal
	}
	tenant.Broker.Namespace = namespace
	switch {
	case tenant.Check(item.Object, facts) != nil:
		return "", refusal
	case namespace != e.unnamed:
		return "no manifest says where the Broker is", refusal
	case e.given:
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

func isNotAllowed(resource v1beta1.Resource) bool {
	ready := readiness(resource)
	return ready != nil && ready.Reason == v1beta1.ReasonNotAllowed
}
