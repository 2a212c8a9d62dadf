package plan

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cli/manifests"
	"github.com/warrenmq/warren/internal/cli/schema"
	"github.com/warrenmq/warren/internal/topology"
)

// Set is all that some manifests ask for.
type Set struct {
	// Plans has one for each broker, sorted by name.
	Plans []*Plan
	// Findings has what cannot be applied. None of that is in a plan.
	Findings []Finding
	// Resources counts the documents of Warren's kinds.
	Resources int
}

// Close releases the plans.
func (s *Set) Close() {
	for _, p := range s.Plans {
		p.Close()
	}
}

// Keep closes every plan but that for one Broker, named as NAME or NAMESPACE/NAME. If there is only one,
// it needs no name.
func (s *Set) Keep(name string) (*Plan, error) {
	var names []string
	var fitting []*Plan
	for _, p := range s.Plans {
		shown := cmp.Or(p.Broker, "default")
		if names = append(names, shown); name == "" || shown == name || strings.HasSuffix(p.Broker, "/"+name) {
			fitting = append(fitting, p)
		}
	}
	if len(fitting) != 1 {
		s.Close()
		return nil, fmt.Errorf("choose one of the manifests' brokers with --broker: %s", strings.Join(names, ", "))
	}
	s.Plans = slices.DeleteFunc(s.Plans, func(p *Plan) bool { return p == fitting[0] })
	s.Close()
	return fitting[0], nil
}

type builder struct {
	Set
	namespace string
	// named has the documents by kind, namespace and name: Warren's, and the Secrets.
	named map[[3]string]*manifests.Document
	// invalid has the objects that the API server's refusals leave out, as far as they can be told.
	invalid map[admin.Key]bool
}

// Build makes plans of the documents that are Warren's. The namespace is for those that name none.
func Build(documents []*manifests.Document, faults []manifests.Fault, namespace string) (*Set, error) {
	b := &builder{namespace: namespace, named: map[[3]string]*manifests.Document{}, invalid: map[admin.Key]bool{}}
	for _, f := range faults {
		b.Findings = append(b.Findings, Finding{File: f.File, Line: f.Line, Severity: Error, Rule: RuleSyntax, Message: f.Message})
	}
	var items []Item
	for _, d := range documents {
		resource, err := b.admit(d)
		if err != nil {
			return nil, err
		}
		if resource != nil {
			items = append(items, Item{Resource: resource, Document: d})
		}
	}
	byBroker := b.group(items)
	for _, name := range slices.Sorted(maps.Keys(byBroker)) {
		if err := b.plan(name, byBroker[name]); err != nil {
			b.Close()
			return nil, err
		}
	}
	Sort(b.Findings)
	return &b.Set, nil
}

func (b *builder) refuse(d *manifests.Document, field, rule, format string, args ...any) {
	b.Findings = append(b.Findings, At(d, field, Error, rule, format, args...))
}

// isWarrens also holds for near misses of the apiVersion, so that they are reported and not passed over.
func isWarrens(d *manifests.Document) bool {
	version, kind := strings.ToLower(d.GetAPIVersion()), d.GetKind()
	group, _, _ := strings.Cut(version, "/")
	return strings.HasPrefix(strings.TrimSpace(group), "warren") && (kind != "" || d.Object["metadata"] != nil) ||
		(version == "" || version == v1beta1.GroupVersion.Version) && slices.Contains(kinds, admin.Kind(strings.ToLower(kind)))
}

// admit gives the resource of a document that the API server would take and that stands for an object.
func (b *builder) admit(d *manifests.Document) (v1beta1.Resource, error) {
	id := [3]string{d.GetKind(), cmp.Or(d.GetNamespace(), b.namespace), d.GetName()}
	if !isWarrens(d) {
		if d.GetKind() == "Secret" {
			b.named[id] = d
		}
		return nil, nil
	}
	b.Resources++
	for _, repeat := range d.Repeats() {
		b.refuse(d, "", RuleInvalid, "%s is given twice, and only the last counts", repeat.Key)
		b.Findings[len(b.Findings)-1].Line = repeat.Line
	}
	object, violations, err := schema.Admit(&d.Unstructured, b.namespace)
	for _, v := range violations {
		b.refuse(d, v.Field, RuleInvalid, "%s", v.Message)
	}
	if object == nil {
		name, _, _ := unstructured.NestedString(d.Object, "spec", "name")
		vhost, _, _ := unstructured.NestedString(d.Object, "spec", "vhost")
		b.invalid[admin.Key{Kind: admin.Kind(strings.ToLower(d.GetKind())), Vhost: cmp.Or(vhost, v1beta1.DefaultVhost), Name: cmp.Or(name, d.GetName())}] = true
		return nil, err
	}
	if first := b.named[id]; first != nil && d.GetName() != "" {
		if !reflect.DeepEqual(first.Object["spec"], d.Object["spec"]) {
			b.refuse(d, "metadata.name", RuleConflict, "%s has a %s of this name too, so only one of them will exist", place(first), d.GetKind())
		}
		return nil, nil
	}
	b.named[id] = d
	resource, _ := object.(v1beta1.Resource)
	return resource, nil
}

// group sorts items by their Broker. If only one is ever named, it is taken to be the default one too.
func (b *builder) group(items []Item) map[string][]Item {
	byBroker := map[string][]Item{}
	for _, item := range items {
		var name string
		if ref := item.Resource.GetTarget().BrokerRef; ref != nil {
			name = cmp.Or(ref.Namespace, item.Resource.GetNamespace()) + "/" + ref.Name
		}
		byBroker[name] = append(byBroker[name], item)
	}
	if len(byBroker) == 0 {
		byBroker[""] = nil
	}
	if len(byBroker) == 2 && byBroker[""] != nil {
		return map[string][]Item{slices.Max(slices.Collect(maps.Keys(byBroker))): items}
	}
	return byBroker
}

func (b *builder) plan(name string, items []Item) error {
	p, err := newPlan(name)
	if err != nil {
		return err
	}
	b.Plans = append(b.Plans, p)
	maps.Copy(p.refused, b.invalid)
	var usable []Item
	for _, item := range items {
		if item.Object, err = b.object(item.Resource); err == nil {
			usable = append(usable, item)
		} else {
			p.refused[item.Key()] = true
			b.refuse(item.Document, blame(item.Document, err), RuleRefused, "%v", err)
		}
	}
	sortItems(usable)
	for _, item := range usable {
		if rule, err := p.add(item); err != nil {
			b.refuse(item.Document, blame(item.Document, err), rule, "%v", err)
		}
	}
	return nil
}

// blame gives the argument or field of spec that an error names first, for the sake of its line.
func blame(d *manifests.Document, err error) string {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return strings.ContainsRune(` '":,`, r) })
	for _, table := range [][]string{{"spec", "arguments"}, {"spec", "definition"}, {"spec", "permissions"}, {"spec"}} {
		for _, word := range words {
			if _, found, _ := unstructured.NestedFieldNoCopy(d.Object, append(table, word)...); found {
				return strings.Join(append(table, word), ".")
			}
		}
	}
	return "spec"
}

func (b *builder) object(resource v1beta1.Resource) (admin.Object, error) {
	vhost := cmp.Or(resource.GetVhost(), v1beta1.DefaultVhost)
	switch r := resource.(type) {
	case *v1beta1.Exchange:
		return topology.Exchange(r, vhost)
	case *v1beta1.Queue:
		return topology.Queue(r, vhost)
	case *v1beta1.Binding:
		return topology.Binding(r, vhost)
	case *v1beta1.Policy:
		return topology.Policy(r, vhost)
	case *v1beta1.Vhost:
		return topology.Vhost(r), nil
	case *v1beta1.User:
		username, password := b.credentials(r.Namespace, r.Name)
		return topology.User(r, username, password), nil
	default:
		permission := r.(*v1beta1.Permission)
		var username string
		if ref := permission.Spec.UserReference; ref != nil {
			user := &v1beta1.User{}
			user.Namespace, user.Name = permission.Namespace, ref.Name
			username, _ = b.credentials(user.Namespace, user.Name)
			username = topology.User(user, username, "").Name
		}
		return topology.Permission(permission, vhost, username), nil
	}
}

// credentials gives what a User imports, if its Secret is among the manifests.
func (b *builder) credentials(namespace, userName string) (username, password string) {
	user := b.named[[3]string{"User", namespace, userName}]
	if user == nil {
		return "", ""
	}
	secretName, _, _ := unstructured.NestedString(user.Object, "spec", "importCredentialsSecret", "name")
	secret := b.named[[3]string{"Secret", namespace, secretName}]
	if secret == nil {
		return "", ""
	}
	value := func(key string) string {
		plain, _, _ := unstructured.NestedString(secret.Object, "stringData", key)
		encoded, _, _ := unstructured.NestedString(secret.Object, "data", key)
		// A Secret that is not base64 is the API server's to refuse.
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		return strings.TrimRight(cmp.Or(plain, string(decoded)), "\r\n")
	}
	return value("username"), value("password")
}
