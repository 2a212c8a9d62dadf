package plan

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/schema"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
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

// Select closes every plan but that for one Broker, named as NAME or NAMESPACE/NAME. If there is only one,
// it needs no name.
func (s *Set) Select(name string) (*Plan, error) {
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
	// namespace is for the documents that name none. If it is only a stand-in, unnamed has it too.
	namespace, unnamed string
	// named has the documents by kind, namespace and name: Warren's, and the Secrets.
	named map[[3]string]*manifests.Document
	// invalid has the documents that the API server would refuse.
	invalid []*manifests.Document
	// brokers has the Brokers by NAMESPACE/NAME, and labels those of the Namespaces.
	brokers map[string]*v1beta1.Broker
	labels  map[string]map[string]string
}

// Build makes plans of the documents that are Warren's. The namespace, which may be empty, is for those that name none.
func Build(documents []*manifests.Document, faults []manifests.SyntaxError, namespace string) (*Set, error) {
	b := &builder{
		namespace: cmp.Or(namespace, metav1.NamespaceDefault),
		named:     map[[3]string]*manifests.Document{}, brokers: map[string]*v1beta1.Broker{}, labels: map[string]map[string]string{},
	}
	if namespace == "" && !slices.ContainsFunc(documents, func(d *manifests.Document) bool { return isWarrens(d) && d.GetNamespace() == b.namespace }) {
		b.unnamed = b.namespace
	}
	for _, f := range faults {
		b.Findings = append(b.Findings, Finding{File: f.File, Line: f.Line, Severity: Error, Rule: RuleSyntax, Message: f.Message})
	}
	var items []Item
	for _, d := range documents {
		object, err := b.admit(d)
		if err != nil {
			return nil, err
		}
		switch o := object.(type) {
		case *v1beta1.Broker:
			restoreStatus(d, &o.Status)
			b.brokers[o.Namespace+"/"+o.Name] = o
			b.checkSelector(d, "allowedNamespaces", o.Spec.AllowedNamespaces)
			b.checkSelector(d, "sharedVhostNamespaces", o.Spec.SharedVhostNamespaces)
		case v1beta1.Resource:
			restoreStatus(d, o.GetObjectStatus())
			items = append(items, Item{Resource: o, Document: d})
			if vhost, isVhost := o.(*v1beta1.Vhost); isVhost {
				b.checkSelector(d, "allowedNamespaces", vhost.Spec.AllowedNamespaces)
			}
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

// restoreStatus keeps what the operator has settled for a resource that comes from a cluster, such as its vhost.
func restoreStatus[Status any](d *manifests.Document, status *Status) {
	var read Status
	// The API server ignores the status of a manifest, so one that cannot be read is no fault.
	if given, ok := d.Object["status"].(map[string]any); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(given, &read) == nil {
		*status = read
	}
}

func (b *builder) checkSelector(d *manifests.Document, field string, selector *metav1.LabelSelector) {
	if err := tenancy.CheckSelector(field, selector); err != nil {
		b.refuse(d, "spec."+field, RuleRefused, "%v", err)
	}
}

func (b *builder) refuse(d *manifests.Document, field, rule, format string, args ...any) {
	b.Findings = append(b.Findings, At(d, field, Error, rule, format, args...))
}

// isWarrens also holds for near misses of the apiVersion, so that they are reported and not passed over.
func isWarrens(d *manifests.Document) bool {
	version, kind := strings.ToLower(d.GetAPIVersion()), d.GetKind()
	group, _, _ := strings.Cut(version, "/")
	return strings.HasPrefix(strings.TrimSpace(group), "warren") && (kind != "" || d.Object["metadata"] != nil) ||
		(version == "" || version == v1beta1.GroupVersion.Version) && slices.Contains(kinds, brokerclient.Kind(strings.ToLower(kind)))
}

// admit gives the resource of a document that is Warren's, and that the API server would take.
func (b *builder) admit(d *manifests.Document) (runtime.Object, error) {
	id := [3]string{d.GetKind(), cmp.Or(d.GetNamespace(), b.namespace), d.GetName()}
	if !isWarrens(d) {
		switch d.GetKind() {
		case "Secret":
			b.named[id] = d
		case "Namespace":
			b.labels[d.GetName()] = d.GetLabels()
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
		b.invalid = append(b.invalid, d)
		return nil, err
	}
	if first := b.named[id]; first != nil && d.GetName() != "" {
		if !reflect.DeepEqual(first.Object["spec"], d.Object["spec"]) {
			b.refuse(d, "metadata.name", RuleConflict, "%s has a %s of this name too, so only one of them will exist", place(first), d.GetKind())
		}
		return nil, nil
	}
	b.named[id] = d
	return object, nil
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

// newEnvironment gives the surroundings of the items for one Broker. Its name is empty for the operator's default.
func (b *builder) newEnvironment(broker string, items []Item) *environment {
	e := &environment{
		broker: b.brokers[cmp.Or(broker, usualBroker)], labels: b.labels, unnamed: b.unnamed, namespaces: map[string]bool{},
		vhosts: map[string]*v1beta1.Vhost{}, users: map[string]*v1beta1.User{}, exchanges: map[brokerclient.Key][]*v1beta1.Exchange{},
	}
	if all := slices.Collect(maps.Values(b.brokers)); broker == "" && len(all) == 1 {
		e.broker = all[0]
	}
	if e.given, e.located = e.broker != nil, e.broker != nil || broker != ""; !e.given {
		namespace, name, _ := strings.Cut(cmp.Or(broker, usualBroker), "/")
		e.broker = defaultBroker(namespace, name, b.unnamed)
	}
	for namespace := range b.labels {
		e.namespaces[namespace] = true
	}
	for _, item := range items {
		e.namespaces[item.Resource.GetNamespace()] = true
	}
	return e
}

func (b *builder) plan(name string, items []Item) error {
	p, err := newPlan(name)
	if err != nil {
		return err
	}
	b.Plans, p.environment = append(b.Plans, p), b.newEnvironment(name, items)
	p.noteSharing(items)
	exchanges := map[v1beta1.ExchangeReference]Item{}
	noteExchange := func(d *manifests.Document, item Item) {
		if d.GetKind() == "Exchange" {
			exchanges[v1beta1.ExchangeReference{Namespace: cmp.Or(d.GetNamespace(), b.namespace), Name: d.GetName()}] = item
		}
	}
	for _, d := range b.invalid {
		p.refused[b.guessKey(d, p.environment)] = true
		noteExchange(d, Item{})
	}
	var usable []Item
	for _, item := range items {
		noteExchange(item.Document, Item{})
		if item.Object, err = b.object(item.Resource, p.environment.vhostOf(item.Resource)); err != nil {
			p.refused[item.Key()] = true
			b.refuse(item.Document, fieldNamedIn(item.Document, err), RuleRefused, "%v", err)
		} else if item.Object != nil {
			usable = append(usable, item)
		}
	}
	sortItems(usable)
	for _, item := range usable {
		if p.resolve(&item, exchanges) && p.allows(item) && b.add(p, item) {
			noteExchange(item.Document, item)
		}
	}
	Sort(p.Access)
	return nil
}

func (b *builder) add(p *Plan, item Item) bool {
	if vhost, isVhost := item.Object.(brokerclient.Vhost); isVhost {
		// Its owner decides its limits.
		p.environment.recordHolder(item)
		item.Object = p.environment.limited(vhost)
	}
	rule, err := p.add(item)
	if err != nil {
		b.refuse(item.Document, fieldNamedIn(item.Document, err), rule, "%v", err)
		return false
	}
	p.environment.recordHolder(item)
	return true
}

// guessKey gives the object that an invalid document was to make, as far as that can be told.
func (b *builder) guessKey(d *manifests.Document, e *environment) brokerclient.Key {
	return brokerclient.Key{
		Kind: brokerclient.Kind(strings.ToLower(d.GetKind())), Name: cmp.Or(d.Text("spec", "name"), d.GetName()),
		Vhost: cmp.Or(d.Text("spec", "vhost"), e.defaultVhost(cmp.Or(d.GetNamespace(), b.namespace))),
	}
}

// fieldNamedIn gives the argument or field of spec that an error names first, for the sake of its line.
func fieldNamedIn(d *manifests.Document, err error) string {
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

func (b *builder) object(resource v1beta1.Resource, vhost string) (brokerclient.Object, error) {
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
	case *v1beta1.OperatorPolicy:
		return topology.OperatorPolicy(r, vhost)
	case *v1beta1.Shovel:
		return b.shovel(r, vhost)
	case *v1beta1.User:
		return b.user(r)
	case *v1beta1.Permission:
		return topology.Permission(r, vhost, b.username(r.Namespace, r.Spec.UserReference)), nil
	case *v1beta1.TopicPermission:
		return topology.TopicPermission(r, vhost, b.username(r.Namespace, r.Spec.UserReference)), nil
	default:
		return nil, nil // of any other kind, only the schema is checked
	}
}

// user gives a user with what it imports, if its Secret is among the manifests. With an error, it still has its key.
func (b *builder) user(resource *v1beta1.User) (brokerclient.User, error) {
	var secret *manifests.Document
	if d := b.named[[3]string{"User", resource.Namespace, resource.Name}]; d != nil {
		secret = b.named[[3]string{"Secret", resource.Namespace, d.Text("spec", "importCredentialsSecret", "name")}]
	}
	if secret == nil {
		return topology.User(resource, "", ""), nil
	}
	username, _ := secretValue(secret, "username")
	password, _ := secretValue(secret, "password")
	user := topology.User(resource, username, password)
	hash, hashed := secretValue(secret, "passwordHash")
	if !hashed {
		return user, nil
	}
	user, err := user.WithHash(hash)
	if err != nil {
		err = fmt.Errorf("the passwordHash of its importCredentialsSecret %w: correct it, or remove it and give the password", err)
	}
	return user, err
}

// shovel gives a shovel with its URIs, if its Secret is among the manifests or its status says where they lead.
func (b *builder) shovel(resource *v1beta1.Shovel, vhost string) (brokerclient.Shovel, error) {
	shovel, err := topology.Shovel(resource, vhost)
	if err != nil || resource.Spec.URISecret == nil {
		return shovel, err
	}
	if secret := b.named[[3]string{"Secret", resource.Namespace, resource.Spec.URISecret.Name}]; secret != nil {
		return topology.ConnectShovel(shovel, func(key string) string {
			value, _ := secretValue(secret, key)
			return value
		})
	}
	if applied, recorded := topology.AppliedShovel(resource); recorded {
		for _, key := range topology.ShovelURIKeys {
			shovel = shovel.WithURIs(key, applied.URIs(key)...)
		}
	}
	return shovel, nil
}

// username gives that of the User that is referred to, if one is.
func (b *builder) username(namespace string, ref *v1beta1.LocalReference) string {
	if ref == nil {
		return ""
	}
	user, _ := b.user(&v1beta1.User{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ref.Name}}) // the User has its own finding
	return user.Name
}

// secretValue reads a key of a Secret as the operator would.
func secretValue(secret *manifests.Document, key string) (value string, present bool) {
	if _, present, _ = unstructured.NestedFieldNoCopy(secret.Object, "stringData", key); present {
		value = secret.Text("stringData", key)
	} else if _, present, _ = unstructured.NestedFieldNoCopy(secret.Object, "data", key); present {
		decoded, err := base64.StdEncoding.DecodeString(secret.Text("data", key))
		if err != nil {
			return "", false // such a Secret is the API server's to refuse
		}
		value = string(decoded)
	}
	return topology.SecretText(value), present
}
