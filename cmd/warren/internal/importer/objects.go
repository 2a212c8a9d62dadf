package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// builtInAccounts come with a broker, so they are not carried to another.
var builtInAccounts = map[string]string{"guest": "it is the default account", "warren-admin": "it is the operator's own account"}

// spec is a resource's spec, without the fields that have their default.
type spec map[string]any

func (s spec) set(field string, value, usual any) {
	if value != usual {
		s[field] = value
	}
}

func (s spec) setTable(field string, table brokerclient.Table) {
	if len(table) > 0 {
		s[field] = map[string]any(table)
	}
}

// setList gives a field the texts in order, each once.
func (s spec) setList(field string, texts []string) {
	var list []any
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		list = append(list, text)
		s[field] = list
	}
}

func (s spec) setReference(field, name, namespace, usualNamespace string) {
	ref := spec{"name": name}
	ref.set("namespace", namespace, usualNamespace)
	s[field] = map[string]any(ref)
}

func (s spec) setTagsAndLimits(tags []string, limits brokerclient.Limits) {
	s.setList("tags", tags)
	table := brokerclient.Table{}
	for name, value := range limits {
		table[strings.TrimPrefix(name, "max-")] = value
	}
	if bytes, limited := limits[brokerclient.MaxBytes]; limited {
		table["bytes"] = resource.NewQuantity(bytes, resource.BinarySI).String()
	}
	s.setTable("limits", table)
}

// convert drafts a manifest for each object of a broker.
func (im *importer) convert(all []brokerclient.Object) {
	objects := im.choose(all)
	place := newPlacement(objects, im.options.Namespace)
	exports := im.chooseImports(objects, place)
	keys := slices.SortedFunc(maps.Keys(objects), func(a, b brokerclient.Key) int {
		return cmp.Or(plan.Rank(a.Kind)-plan.Rank(b.Kind), slices.Compare(sortable(a), sortable(b)))
	})
	names := im.names.assign(keys, place.namespace)
	var users []string
	for _, key := range keys {
		s := spec{}
		if key.Vhost != "" {
			s["vhost"] = key.Vhost
		}
		switch key.Kind {
		case brokerclient.KindUser:
			s["vhost"] = place.home(key.Name)
			im.newSecret(s, key, names[key]).SetNamespace(place.namespace(key))
			users = append(users, key.Name)
		case brokerclient.KindPermission:
			if name, imported := names[brokerclient.UserKey(key.Name)]; imported && place.namespace(brokerclient.UserKey(key.Name)) == place.namespace(key) {
				s["userReference"] = map[string]any{"name": name}
			} else {
				s["user"] = key.Name
			}
		case brokerclient.KindBinding:
		default:
			s.set("name", key.Name, names[key])
		}
		im.fill(s, objects[key])
		if key.IsImport() {
			delete(s, "source")
			s.setReference("sourceRef", names[key.Source()], place.namespace(key.Source()), place.namespace(key))
		}
		s.setList("exportTo", exports[key])
		im.newResource(key.String(), strings.ToUpper(string(key.Kind[:1]))+string(key.Kind[1:]), names[key], s).SetNamespace(place.namespace(key))
	}
	if len(users) > 0 {
		im.note("the passwords of "+text.Names(users), "an export has only their hashes. Add the key password to each user's Secret; "+
			"without it the operator makes up a new one, and gives it in the Secret NAME-user-credentials")
	}
}

func sortable(k brokerclient.Key) []string {
	return []string{k.Vhost, k.SourceVhost, k.Name, string(k.DestinationKind), k.Destination, k.RoutingKey, k.Arguments}
}

// choose gives the objects that need a resource.
func (im *importer) choose(all []brokerclient.Object) map[brokerclient.Key]brokerclient.Object {
	only := im.options.Vhost
	admitted := map[string]bool{}
	for _, object := range all {
		if p, isPermission := object.(brokerclient.Permission); isPermission && p.Vhost == only {
			admitted[p.User] = true
		}
	}
	chosen := map[brokerclient.Key]brokerclient.Object{}
	for _, object := range all {
		key := object.Key()
		switch {
		case only != "" && key.Vhost != only && key.SourceVhost == only:
			im.leaveOut(key.String(), "its queue is in another vhost than --vhost, so its Exchange is not exported")
		case only != "" && key.Vhost != only && key != brokerclient.VhostKey(only) && (key.Kind != brokerclient.KindUser || !admitted[key.Name]):
		case im.options.NoUsers && (key.Kind == brokerclient.KindUser || key.Kind == brokerclient.KindPermission):
		case key.Kind == brokerclient.KindUser && builtInAccounts[key.Name] != "":
			im.leaveOut(key.String()+" and its permissions", builtInAccounts[key.Name])
		case key.Kind == brokerclient.KindPermission && builtInAccounts[key.Name] != "":
		case (topology.BuiltIn(key) || isNamespacesVhost(key)) && !hasSettings(object):
		case isPlainParkedQueue(object) && !slices.ContainsFunc(all, func(other brokerclient.Object) bool { return sendsTo(other, key) }):
		default:
			chosen[key] = object
		}
	}
	return chosen
}

// hasSettings reports whether an object that needs no resource has been changed.
func hasSettings(object brokerclient.Object) bool {
	v, isVhost := object.(brokerclient.Vhost)
	return isVhost && (len(v.Limits)+len(v.Tags) > 0 || v.DefaultQueueType != "" && v.DefaultQueueType != arguments.Classic)
}

// isPlainParkedQueue reports whether an object is the queue that the broker makes by itself when it parks a message.
func isPlainParkedQueue(object brokerclient.Object) bool {
	q, isQueue := object.(brokerclient.Queue)
	return isQueue && topology.IsParkedQueue(q) && len(topology.Compare(q, brokerclient.Queue{Type: arguments.Classic, Durable: true})) == 0
}

// sendsTo reports whether an object names a queue as the place for its messages, and so needs it from the start.
func sendsTo(object brokerclient.Object, queue brokerclient.Key) bool {
	switch o := object.(type) {
	case brokerclient.Binding:
		return o.Vhost == queue.Vhost && o.DestinationType == queue.Kind && o.Destination == queue.Name
	case brokerclient.Queue:
		return o.Vhost == queue.Vhost && o.Arguments[arguments.DeadLetterRoutingKey] == queue.Name
	case brokerclient.Policy:
		return o.Vhost == queue.Vhost && o.Definition[strings.TrimPrefix(arguments.DeadLetterRoutingKey, "x-")] == queue.Name
	}
	return false
}

// newSecret keeps a user's name, which only a Secret can give.
func (im *importer) newSecret(user spec, key brokerclient.Key, name string) *manifests.Document {
	name = strings.TrimRight(name[:min(len(name), 240)], ".-") + "-login"
	user["importCredentialsSecret"] = map[string]any{"name": name}
	return im.newDocument("Secret of "+key.String(), "v1", "Secret", name, map[string]any{"stringData": map[string]any{"username": key.Name}})
}

func (im *importer) fill(s spec, object brokerclient.Object) {
	what := object.Key().String()
	switch o := object.(type) {
	case brokerclient.Vhost:
		s.set("defaultQueueType", o.DefaultQueueType, "")
		s.setTagsAndLimits(o.Tags, o.Limits)
		if topology.BuiltIn(o.Key()) {
			s["allowedNamespaces"] = map[string]any{} // or else this resource would shut other namespaces out of it
		}
	case brokerclient.User:
		s.setTagsAndLimits(o.Tags, o.Limits)
		im.noteTags(what, o.Tags)
	case brokerclient.Permission:
		s["permissions"] = map[string]any{"configure": o.Configure, "write": o.Write, "read": o.Read}
	case brokerclient.Policy:
		s["pattern"] = o.Pattern
		s.set("applyTo", o.ApplyTo, arguments.ApplyToAll)
		s.set("priority", o.Priority, int64(0))
		s["definition"] = im.supported(what, o.Definition)
	case brokerclient.Exchange:
		s["type"] = o.Type
		s.set("durable", o.Durable, true)
		s.set("autoDelete", o.AutoDelete, false)
		s.set("internal", o.Internal, false)
		s.setTable("arguments", o.Arguments)
	case brokerclient.Queue:
		s.set("type", o.Type, "")
		s.set("durable", o.Durable, true)
		s.set("autoDelete", o.AutoDelete, false)
		s.setSettings(o)
	case brokerclient.Binding:
		s["source"], s["destination"] = o.Source, o.Destination
		s.set("destinationType", string(o.DestinationType), string(brokerclient.KindQueue))
		s.set("routingKey", o.RoutingKey, "")
		s.setTable("arguments", o.Arguments)
		for _, name := range slices.Sorted(maps.Keys(o.Arguments)) {
			if o.Arguments[name] == "undefined" {
				im.note(what, fmt.Sprintf(`RabbitMQ also exports a header without a value as "undefined": if %q is to match any value, make it null`, name))
			}
		}
	}
}

// supported gives a policy's definition without the keys that Warren refuses. If that is all of them,
// it keeps them, so that the whole policy is left out with the broker's reason.
func (im *importer) supported(what string, definition brokerclient.Table) map[string]any {
	policy, dropped := plan.Supported(brokerclient.Policy{Definition: definition})
	if len(policy.Definition) == 0 {
		return definition
	}
	if len(dropped) > 0 {
		im.leaveOut(text.Names(dropped)+" in "+what, "Warren has no such setting")
	}
	return policy.Definition
}

func (im *importer) noteTags(what string, tags []string) {
	for _, tag := range tags {
		if tag == "administrator" || tag == "monitoring" || tag == "impersonator" {
			im.note(what, "the tag "+tag+" can be given only in the Broker's own namespace")
		}
	}
}
