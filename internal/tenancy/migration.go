package tenancy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// LegacyNamespaces gives the namespaces that were using "/", or a vhost without an owner, before each had a vhost of
// its own. The resources are all those of one Broker. Only those without a status.vhost are from that time.
func LegacyNamespaces(resources []v1beta1.Resource) []string {
	owned, rights := sets.New[string](), map[string][]string{}
	for _, resource := range resources {
		applied := resource.GetObjectStatus().Applied
		switch r := resource.(type) {
		case *v1beta1.Vhost:
			// A suspended one has no record, and so owns nothing.
			if (applied != nil || r.Status.Pending != nil) && r.GetVhost() != v1beta1.DefaultVhost {
				owned.Insert(r.GetVhost())
			}
		case *v1beta1.Permission:
			if applied == nil {
				continue
			}
			if object, err := brokerclient.Unmarshal(brokerclient.KindPermission, applied.Object.Raw); err == nil {
				rights[object.Key().Name] = append(rights[object.Key().Name], object.Key().Vhost)
			}
		}
	}
	sharers := sets.New[string]()
	for _, resource := range resources {
		vhost := cmp.Or(FixedVhost(resource), v1beta1.DefaultVhost)
		if user, ok := resource.(*v1beta1.User); ok {
			// Its vhost may be no more than the default of that time, while its rights are elsewhere.
			if given := rights[user.Status.Username]; vhost != v1beta1.DefaultVhost || len(given) > 0 && !slices.Contains(given, vhost) {
				continue
			}
		}
		if !owned.Has(vhost) && wasAdmitted(resource.GetObjectStatus(), vhost) {
			sharers.Insert(resource.GetNamespace())
		}
	}
	return sets.List(sharers)
}

// wasAdmitted goes by status alone, which a tenant cannot write.
func wasAdmitted(status *v1beta1.ObjectStatus, vhost string) bool {
	ready := meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady)
	switch {
	case status.Vhost != "", ready != nil && ready.Reason == v1beta1.ReasonNotAllowed:
		return false
	case status.Applied != nil, status.Pending != nil:
		return true
	case ready == nil:
		return false
	case ready.Reason == v1beta1.ReasonWaitingForDependency, ready.Reason == v1beta1.ReasonSuspended:
		return vhost == v1beta1.DefaultVhost // another may not exist yet
	default:
		return ready.Reason == v1beta1.ReasonReady || ready.Reason == v1beta1.ReasonMismatch
	}
}
