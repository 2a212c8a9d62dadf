package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// notAllowed words a refusal of package tenancy for a resource's status.
func notAllowed(refusal error) error {
	if refusal == nil {
		return nil
	}
	trouble := notReady(v1beta1.ReasonNotAllowed, "%s", refusal)
	trouble.cause = refusal
	return trouble
}

// admit checks that the namespace has access to where an object is.
func (s *scope) admit(ctx context.Context, key brokerclient.Key) error {
	facts, err := s.facts(ctx, key)
	return cmp.Or(err, notAllowed(s.tenant.Admit(key, facts)))
}

// allow checks that the namespace may make or change an object.
func (s *scope) allow(ctx context.Context, object brokerclient.Object) error {
	key := object.Key()
	if s.isOwnAccount(key) {
		return notReady(v1beta1.ReasonNotAllowed, "user %q is the operator's own account: choose another username", key.Name)
	}
	facts, err := s.facts(ctx, key)
	if err != nil {
		return err
	}
	err = notAllowed(s.tenant.Check(object, facts))
	if trouble, refused := errors.AsType[*problem](err); refused && len(facts.Vhost.UsedBy)+len(facts.Retained) > 0 {
		return trouble.retried() // nothing wakes a Vhost when those change
	}
	return err
}

// revokes reports whether an object that the namespace has made must now be removed.
func (s *scope) revokes(ctx context.Context, key brokerclient.Key) (bool, error) {
	foreignBinding := key.Kind == brokerclient.KindBinding && s.tenant.OwnerOf(key.Vhost, tenancy.Vhost{}) != s.namespace
	if !tenancy.IsRevocable(key) && !foreignBinding {
		return false, nil
	}
	facts, err := s.facts(ctx, key)
	if err != nil || !s.tenant.Revokes(key, facts) {
		return false, err
	}
	if tenancy.IsRevocable(key) {
		return true, nil
	}
	ends := key.Dependencies()[1:]
	if facts.SourceHolders, err = s.namespacesHolding(ctx, ends[0]); err == nil {
		facts.DestinationHolders, err = s.namespacesHolding(ctx, ends[1])
	}
	return err == nil && s.tenant.Revokes(key, facts), err
}

func (s *scope) namespacesHolding(ctx context.Context, key brokerclient.Key) ([]string, error) {
	holders, err := s.holdersOf(ctx, key)
	namespaces := sets.New[string]()
	for _, holder := range holders {
		namespaces.Insert(holder.GetNamespace())
	}
	return sets.List(namespaces), err
}

// facts gathers what the rules go by. Without a view, no vhost is known to exist, so a refusal may still follow.
func (s *scope) facts(ctx context.Context, key brokerclient.Key) (facts tenancy.Facts, err error) {
	switch key.Kind {
	case brokerclient.KindVhost:
		if facts.Vhost, err = s.vhostFacts(ctx, key.Name); err == nil && facts.Vhost.Exists && facts.Vhost.Owner == nil {
			facts.Vhost.UsedBy, err = s.namespacesIn(ctx, key)
		}
		if err == nil && !facts.Vhost.Exists && facts.Vhost.Owner == nil {
			facts.Retained, err = s.retainedVhosts(ctx)
		}
		return facts, err
	case brokerclient.KindUser:
		facts.User, err = s.userFacts(ctx, key.Name)
		return facts, err
	case brokerclient.KindPermission:
		facts.User, err = s.userFacts(ctx, key.Name)
	}
	if key.IsImport() {
		if facts.SourceVhost, err = s.vhostFacts(ctx, key.SourceVhost); err == nil {
			facts.Exports, err = s.exportsOf(ctx, key.Source())
		}
	}
	// The name alone admits a namespace to its own vhost.
	if err == nil && key.Vhost != tenancy.NamespaceVhost(s.namespace) {
		facts.Vhost, err = s.vhostFacts(ctx, key.Vhost)
	}
	return facts, err
}

func (s *scope) vhostFacts(ctx context.Context, name string) (facts tenancy.Vhost, err error) {
	key := brokerclient.VhostKey(name)
	// An owner is on record before its vhost exists, so only a look after the vhost was seen is sure to find it.
	if s.view != nil {
		found, err := s.view.Find(ctx, key)
		if err != nil {
			return facts, err
		}
		facts.Exists = found != nil
	}
	if facts.Owner, err = ownerOf[*v1beta1.Vhost](ctx, s, key); facts.Owner != nil || err != nil {
		return facts, err
	}
	if _, reserved := tenancy.NamespaceOf(name); reserved || name == v1beta1.DefaultVhost {
		return facts, nil
	}
	facts.RetainedBy, err = s.enteredBy(ctx, key)
	return facts, err
}

// retainedVhosts gives, in order, those that the namespace has made and that no Vhost holds.
func (s *scope) retainedVhosts(ctx context.Context) (names []string, err error) {
	own := ledger{&corev1.ConfigMap{}}
	if err := s.cached.Get(ctx, ledgerName(s.brokerName, s.namespace), own.ConfigMap, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for _, key := range own.entries() {
		if key.Kind != brokerclient.KindVhost || key.Name == tenancy.NamespaceVhost(s.namespace) {
			continue
		}
		if facts, err := s.vhostFacts(ctx, key.Name); err != nil {
			return nil, err
		} else if facts.Exists && facts.Owner == nil {
			names = append(names, key.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (s *scope) userFacts(ctx context.Context, name string) (facts tenancy.User, err error) {
	if prefix := tenancy.UsernamePrefix(name); prefix != "" {
		metadata, err := s.namespaceMetadata(ctx, prefix)
		if err != nil {
			return facts, err
		}
		facts.PrefixIsNamespace = metadata.Name != ""
	}
	key := brokerclient.UserKey(name)
	if facts.Owner, err = ownerOf[*v1beta1.User](ctx, s, key); facts.Owner != nil || err != nil || s.view == nil {
		return facts, err
	}
	// The entry of a deleted user stays a moment longer.
	if facts.LeftBy, err = s.enteredBy(ctx, key); facts.LeftBy != "" {
		var found brokerclient.Object
		if found, err = s.view.Find(ctx, key); found == nil {
			facts.LeftBy = ""
		}
	}
	return facts, err
}

// namespacesIn gives, in order, those with a resource that holds something in a vhost.
func (s *scope) namespacesIn(ctx context.Context, vhost brokerclient.Key) (namespaces []string, err error) {
	for _, loop := range s.loops {
		resources, err := concerned[v1beta1.Resource](ctx, s, loop.newList(), vhost)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if resource.GetObjectStatus().Applied != nil && tenancy.FixedVhost(resource) == vhost.Name {
				namespaces = append(namespaces, resource.GetNamespace())
			}
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), nil
}

// exportsOf gives the Exchanges that hold an exchange, but for those of namespaces that have lost their access to it.
func (s *scope) exportsOf(ctx context.Context, exchange brokerclient.Key) (exports []*v1beta1.Exchange, err error) {
	resources, err := concerned[*v1beta1.Exchange](ctx, s, &v1beta1.ExchangeList{}, exchange)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources {
		if !s.isAbout(resource.Status.Applied, exchange) {
			continue
		}
		exporter, err := s.as(ctx, resource)
		if err == nil {
			err = exporter.admit(ctx, exchange)
		}
		switch {
		case err == nil, staysAdmitted(resource, err):
			exports = append(exports, resource)
		case !errors.As(err, new(*problem)):
			return nil, err
		}
	}
	return exports, nil
}

// staysAdmitted reports whether a refusal comes of an invalid selector, and the resource had access before.
func staysAdmitted(resource v1beta1.Resource, refusal error) bool {
	status := resource.GetObjectStatus()
	return tenancy.IsInvalidSelector(refusal) && status.Applied != nil && readyCondition(&status.Status).Reason != v1beta1.ReasonNotAllowed
}

// checkSelector rejects a spec for the selector in one of its fields.
func checkSelector(field string, selector *metav1.LabelSelector) error {
	if err := tenancy.CheckSelector(field, selector); err != nil {
		return notReady(v1beta1.ReasonRejected, "%s", err)
	}
	return nil
}
