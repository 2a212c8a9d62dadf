package plan

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// Forbids reports whether the manifests ask for an object that their namespace may not have.
func (p *Plan) Forbids(key brokerclient.Key) bool { return p.forbidden[key] }

// Revokes reports whether the operator would now remove an object that a manifest once made.
func (p *Plan) Revokes(item Item) bool {
	return p.environment.tenant(item.Resource.GetNamespace()).Revokes(item.Key(), p.environment.facts(item.Key()))
}

// NamespaceVhost gives the vhost of a namespace's resources that name none. The namespace may be empty.
func (p *Plan) NamespaceVhost(namespace string) string {
	if p.environment == nil || namespace == "" {
		return v1beta1.DefaultVhost
	}
	return p.environment.defaultVhost(namespace)
}

// Implied gives a vhost that no manifest declares, as the operator would make it.
func (p *Plan) Implied(name string) brokerclient.Vhost {
	if p.environment == nil {
		return brokerclient.Vhost{Name: name}
	}
	return p.environment.limited(brokerclient.Vhost{Name: name})
}

// allows reports whether an item may be applied, as far as the manifests tell.
func (p *Plan) allows(item Item) bool {
	unknown, refusal := p.environment.check(item)
	switch {
	case refusal == nil:
		return true
	case unknown != "":
		p.Access = append(p.Access, At(item.Document, accessField(item), Warning, RuleNotAllowed, "this may be refused (%s): %v", unknown, refusal))
		return true
	default:
		p.forbid(item, refusal)
		return false
	}
}

func (p *Plan) forbid(item Item, refusal error) {
	p.Access = append(p.Access, At(item.Document, accessField(item), Error, RuleNotAllowed, "%v", refusal))
	if item.Resource.GetNamespace() == p.environment.unnamed {
		p.Access[len(p.Access)-1].Message += " (it names no namespace; -n gives it one)"
	}
	p.forbidden[item.Key()] = true
}

func accessField(item Item) string {
	switch resource := item.Resource.(type) {
	case *v1beta1.Vhost:
		return "spec.name"
	case *v1beta1.User:
		return "spec.tags"
	case *v1beta1.Shovel:
		if resource.Spec.URISecret != nil {
			return "spec.uriSecret"
		}
	case *v1beta1.Binding:
		if resource.Spec.SourceRef != nil {
			return "spec.sourceRef"
		}
	}
	return "spec.vhost"
}

// noteSharing warns of each namespace that is taken to share the vhost "/".
func (p *Plan) noteSharing(items []Item) {
	for _, item := range items {
		if namespace := item.Resource.GetNamespace(); p.environment.assumeSharing(item.Resource) && readiness(item.Resource) == nil {
			p.Access = append(p.Access, At(item.Document, accessField(item), Warning, RuleNotAllowed,
				`namespace %s may use the vhost "/" only if the Broker is in it, or selects it in spec.sharedVhostNamespaces; that is assumed, since no Broker `+
					"is among the manifests. Otherwise leave out spec.vhost, to get the vhost %s", namespace, tenancy.NamespaceVhost(namespace)))
		}
	}
}

// SourceRef gives the namespace and name of the Exchange that an item refers to, if it is such a Binding.
func (i Item) SourceRef() (ref v1beta1.ExchangeReference, refers bool) {
	binding, isBinding := i.Resource.(*v1beta1.Binding)
	if !isBinding || binding.Spec.SourceRef == nil {
		return ref, false
	}
	return v1beta1.ExchangeReference{Namespace: cmp.Or(binding.Spec.SourceRef.Namespace, binding.Namespace), Name: binding.Spec.SourceRef.Name}, true
}

// resolve gives a Binding with a sourceRef its source, and reports whether it can be applied.
// Exchanges has an empty item for one that has a finding of its own.
func (p *Plan) resolve(item *Item, exchanges map[v1beta1.ExchangeReference]Item) bool {
	ref, refers := item.SourceRef()
	if !refers {
		return true
	}
	source, found := exchanges[ref]
	switch binding := item.Object.(brokerclient.Binding); {
	case !found:
		item.Object = topology.Import(binding, brokerclient.Key{Vhost: p.environment.defaultVhost(ref.Namespace), Name: ref.Name})
		if isNotAllowed(item.Resource) {
			p.forbid(*item, errors.New(readiness(item.Resource).Message))
		} else {
			p.Unresolved = append(p.Unresolved, *item)
		}
		return false
	case source.Object == nil:
		return false
	default:
		item.Object = topology.Import(binding, source.Key())
		refusal := p.environment.tenant(item.Resource.GetNamespace()).CheckImport(ref, source.Resource.(*v1beta1.Exchange))
		if refusal != nil {
			p.forbid(*item, refusal)
		}
		return refusal == nil
	}
}
