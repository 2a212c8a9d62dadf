package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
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
func (s *scope) admit(ctx context.Context, key admin.Key) error {
	facts, err := s.facts(ctx, key)
	return cmp.Or(err, notAllowed(s.tenant.Admit(key, facts)))
}

// allow checks that the namespace may make or change an object.
func (s *scope) allow(ctx context.Context, object admin.Object) error {
	key := object.Key()
	if s.isOwnAccount(key) {
		return notReady(v1beta1.ReasonNotAllowed, "user %q is the operator's own account: choose another username", key.Name)
	}
	facts, err := s.facts(ctx, key)
	if err != nil {
		return err
	}
	err = notAllowed(s.tenant.Check(object, facts))
	if trouble, refused := errors.AsType[*problem](err); refused && len(facts.Vhost.UsedBy) > 0 {
		return trouble.retried() // nothing wakes a Vhost when the others leave
	}
	return err
}

// revokes reports whether an object that the namespace has made must now be removed.
func (s *scope) revokes(ctx context.Context, key admin.Key) (bool, error) {
	if !tenancy.IsRevocable(key) {
		return false, nil
	}
	facts, err := s.facts(ctx, key)
	return err == nil && s.tenant.Revokes(key, facts), err
}

// facts gathers what the rules go by. Without a view, no vhost is known to exist, so a refusal may still follow.
func (s *scope) facts(ctx context.Context, key admin.Key) (facts tenancy.Facts, err error) {
	switch key.Kind {
	case admin.KindVhost:
		if facts.Vhost, err = s.vhostFacts(ctx, key.Name); err == nil && facts.Vhost.Exists && facts.Vhost.Owner == nil {
			facts.Vhost.UsedBy, err = s.namespacesIn(ctx, key)
		}
		return facts, err
	case admin.KindUser:
		facts.User, err = s.userFacts(ctx, key.Name)
		return facts, err
	case admin.KindPermission:
		facts.User, err = s.userFacts(ctx, key.Name)
	}
	if key.IsImport() {
		if facts.SourceVhost, err = s.vhostFacts(ctx, key.SourceVhost); err == nil {
			facts.Exports, err = s.exportsOf(ctx, key.Source())
		}
	}
	if err == nil {
		facts.Vhost, err = s.vhostFacts(ctx, key.Vhost)
	}
	return facts, err
}

func (s *scope) vhostFacts(ctx context.Context, name string) (facts tenancy.Vhost, err error) {
	key := admin.VhostKey(name)
	// An owner is on record before its vhost exists, so only a look after the vhost was seen is sure to find it.
	if s.view != nil {
		found, err := s.view.Find(ctx, key)
		if err != nil {
			return facts, err
		}
		facts.Exists = found != nil
	}
	if facts.Owner, err = ownerOf[*v1beta1.Vhost](ctx, s, &v1beta1.VhostList{}, key); facts.Owner != nil || err != nil {
		return facts, err
	}
	if _, reserved := tenancy.NamespaceOf(name); reserved || name == v1beta1.DefaultVhost {
		return facts, nil
	}
	ledgers, err := s.ledgersWith(ctx, objectTopic(s.brokerName, key))
	for _, l := range ledgers {
		if l.has(key) {
			facts.RetainedBy = l.namespace()
		}
	}
	return facts, err
}

func (s *scope) userFacts(ctx context.Context, name string) (facts tenancy.User, err error) {
	if prefix := tenancy.UsernamePrefix(name); prefix != "" {
		metadata, err := s.namespaceMetadata(ctx, prefix)
		if err != nil {
			return facts, err
		}
		facts.PrefixIsNamespace = metadata.Name != ""
	}
	facts.Owner, err = ownerOf[*v1beta1.User](ctx, s, &v1beta1.UserList{}, admin.UserKey(name))
	return facts, err
}

// namespacesIn gives, in order, those with a resource that holds something in a vhost.
func (s *scope) namespacesIn(ctx context.Context, vhost admin.Key) (namespaces []string, err error) {
	for _, loop := range s.loops {
		resources, err := concerned[v1beta1.Resource](ctx, s, loop.newList(), vhost)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if resource.GetObjectStatus().Applied != nil && tenancy.SettledVhost(resource) == vhost.Name {
				namespaces = append(namespaces, resource.GetNamespace())
			}
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), nil
}

// exportsOf gives the Exchanges that hold an exchange, but for those of namespaces that have lost their access to it.
func (s *scope) exportsOf(ctx context.Context, exchange admin.Key) (exports []*v1beta1.Exchange, err error) {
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
	return tenancy.IsFrozen(refusal) && status.Applied != nil && readyCondition(&status.Status).Reason != v1beta1.ReasonNotAllowed
}

// checkSelector rejects a spec for the selector in one of its fields.
func checkSelector(field string, selector *metav1.LabelSelector) error {
	if err := tenancy.CheckSelector(field, selector); err != nil {
		return notReady(v1beta1.ReasonRejected, "%s", err)
	}
	return nil
}
