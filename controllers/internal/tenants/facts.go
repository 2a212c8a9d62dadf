package tenants

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// facts gathers what the rules go by. Without a View no vhost is known to exist, so a refusal may still follow later.
func (t *Tenant) facts(ctx context.Context, key brokerclient.Key) (facts tenancy.Facts, err error) {
	switch key.Kind {
	case brokerclient.KindVhost:
		if facts.Vhost, err = t.VhostFacts(ctx, key.Name); err != nil || facts.Vhost.Owner != nil {
			return facts, err
		}
		if facts.Vhost.Exists {
			facts.Vhost.UsedBy, err = t.namespacesIn(ctx, key)
		} else {
			facts.Retained, err = t.retainedVhosts(ctx)
		}
		return facts, err
	case brokerclient.KindUser:
		facts.User, err = t.userFacts(ctx, key.Name)
		return facts, err
	case brokerclient.KindPermission, brokerclient.KindTopicPermission:
		facts.User, err = t.userFacts(ctx, key.Name)
	}
	if key.IsImport() {
		if facts.SourceVhost, err = t.VhostFacts(ctx, key.SourceVhost); err == nil {
			facts.Exports, err = t.exportsOf(ctx, key.Source())
		}
	}
	// The name alone admits a namespace to its own vhost.
	if err == nil && key.Vhost != t.OwnVhost().Name {
		facts.Vhost, err = t.VhostFacts(ctx, key.Vhost)
	}
	return facts, err
}

// VhostFacts finds out whether a vhost exists, and whose it is.
func (t *Tenant) VhostFacts(ctx context.Context, name string) (facts tenancy.Vhost, err error) {
	key := brokerclient.VhostKey(name)
	// An owner is on record before its vhost exists, so only a look after the vhost was seen is sure to find it.
	if t.View != nil {
		found, err := t.View.Find(ctx, key)
		if err != nil {
			return facts, err
		}
		facts.Exists = found != nil
	}
	if facts.Owner, err = ownerOf[*v1beta1.Vhost](ctx, t, key); facts.Owner != nil || err != nil {
		return facts, err
	}
	if _, reserved := tenancy.NamespaceOf(name); reserved || name == v1beta1.DefaultVhost {
		return facts, nil
	}
	facts.RetainedBy, err = t.creatorOf(ctx, key)
	return facts, err
}

// retainedVhosts gives, in order, those that the namespace has made and that no Vhost holds.
func (t *Tenant) retainedVhosts(ctx context.Context) (names []string, err error) {
	own := ledger{&corev1.ConfigMap{}}
	if err := t.Client.Get(ctx, t.ledgerName(), own.ConfigMap, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for _, key := range own.entries() {
		if key.Kind != brokerclient.KindVhost || key == t.OwnVhost() {
			continue
		}
		if facts, err := t.VhostFacts(ctx, key.Name); err != nil {
			return nil, err
		} else if facts.Exists && facts.Owner == nil {
			names = append(names, key.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (t *Tenant) userFacts(ctx context.Context, name string) (facts tenancy.User, err error) {
	if prefix := tenancy.UsernamePrefix(name); prefix != "" {
		metadata, err := t.Namespace(ctx, prefix)
		if err != nil {
			return facts, err
		}
		facts.PrefixIsNamespace = metadata.Name != ""
	}
	key := brokerclient.UserKey(name)
	if facts.Owner, err = ownerOf[*v1beta1.User](ctx, t, key); facts.Owner != nil || err != nil || t.View == nil {
		return facts, err
	}
	// The ledger's entry outlasts a deleted user by a moment.
	if facts.LeftBy, err = t.creatorOf(ctx, key); facts.LeftBy != "" {
		var found brokerclient.Object
		if found, err = t.View.Find(ctx, key); found == nil {
			facts.LeftBy = ""
		}
	}
	return facts, err
}

// namespacesIn gives, in order, those with a resource that has applied something in a vhost.
func (t *Tenant) namespacesIn(ctx context.Context, vhost brokerclient.Key) ([]string, error) {
	namespaces := sets.New[string]()
	for kind := range t.Kinds {
		resources, err := t.Resources(ctx, kind, vhost)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if resource.GetObjectStatus().Applied != nil && tenancy.FixedVhost(resource) == vhost.Name {
				namespaces.Insert(resource.GetNamespace())
			}
		}
	}
	return sets.List(namespaces), nil
}

// exportsOf gives the Exchanges that have applied an exchange, but for those of namespaces that have lost their access to it.
func (t *Tenant) exportsOf(ctx context.Context, exchange brokerclient.Key) (exports []*v1beta1.Exchange, err error) {
	holders, err := t.Holders(ctx, exchange)
	if err != nil {
		return nil, err
	}
	for _, holder := range holders {
		if !holder.Applied {
			continue
		}
		exporter, err := t.TenantOf(ctx, holder.Resource)
		if err == nil {
			err = exporter.CheckAccess(ctx, exchange)
		}
		switch {
		case err == nil, KeepsAccess(holder.Resource, err):
			exports = append(exports, holder.Resource.(*v1beta1.Exchange))
		case conditions.Reason(err) == "":
			return nil, err
		}
	}
	return exports, nil
}
