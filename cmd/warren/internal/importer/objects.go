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
			user := objects[key].(brokerclient.User)
			im.newSecret(s, user, names[key]).SetNamespace(place.namespace(key))
			if user.Password != "" || user.PasswordHash != "" {
				users = append(users, key.Name)
			}
		case brokerclient.KindPermission, brokerclient.KindTopicPermission:
			if name, imported := names[brokerclient.UserKey(key.Name)]; imported && place.namespace(brokerclient.UserKey(key.Name)) == place.namespace(key) {
				s["userReference"] = map[string]any{"name": name}
			} else {
				s["user"] = key.Name
				if !imported {
					im.note(key.String(), "the definitions have no such user, so it will wait until something makes one")
				}
			}
		case brokerclient.KindShovel:
			s.set("name", key.Name, names[key])
			im.newURISecret(s, objects[key].(brokerclient.Shovel), names[key], place.namespace(key))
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
		im.newResource(key.String(), resourceKind(key.Kind), names[key], s).SetNamespace(place.namespace(key))
	}
	im.notePasswords(users)
}

func resourceKind(kind brokerclient.Kind) string {
	twoWords := map[brokerclient.Kind]string{brokerclient.KindTopicPermission: "TopicPermission", brokerclient.KindOperatorPolicy: "OperatorPolicy"}
	return cmp.Or(twoWords[kind], strings.ToUpper(string(kind[:1]))+string(kind[1:]))
}

func sortable(k brokerclient.Key) []string {
	return []string{k.Vhost, k.SourceVhost, k.Name, k.Exchange, string(k.DestinationKind), k.Destination, k.RoutingKey, k.Arguments}
}

// choose gives the objects that need a resource.
func (im *importer) choose(all []brokerclient.Object) map[brokerclient.Key]brokerclient.Object {
	only := im.options.Vhost
	admitted := map[string]bool{}
	for _, object := range all {
		if key := object.Key(); key.IsPermission() && key.Vhost == only {
			admitted[key.Name] = true
		}
	}
	chosen := map[brokerclient.Key]brokerclient.Object{}
	for _, object := range all {
		key := object.Key()
		switch {
		case only != "" && key.Vhost != only && key.SourceVhost == only:
			im.leaveOut(key.String(), "its queue is in another vhost than --vhost, so its Exchange is not exported")
		case only != "" && key.Vhost != only && key != brokerclient.VhostKey(only) && (key.Kind != brokerclient.KindUser || !admitted[key.Name]):
		case im.options.NoUsers && (key.Kind == brokerclient.KindUser || key.IsPermission()):
		case key.Kind == brokerclient.KindUser && builtInAccounts[key.Name] != "":
			im.leaveOut(key.String()+" and its permissions", builtInAccounts[key.Name])
		case key.IsPermission() && builtInAccounts[key.Name] != "":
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
	return isVhost && (len(v.Limits)+len(v.Tags) > 0 || v.IsTraced() || v.DefaultQueueType != "" && v.DefaultQueueType != arguments.Classic)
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
		return o.Vhost == queue.Vhost && o.Definition[arguments.PolicyKey(arguments.DeadLetterRoutingKey)] == queue.Name
	}
	return false
}

// newSecret keeps a user's name and password, which only a Secret can give.
func (im *importer) newSecret(s spec, user brokerclient.User, name string) *manifests.Document {
	data := map[string]any{"username": user.Name}
	if user.Password != "" {
		data["password"] = user.Password
	} else if !user.LeavesPasswordOpen() {
		data["passwordHash"] = user.PasswordHash
	}
	if strings.TrimRight(user.Password, "\r\n") != user.Password {
		im.leaveOut("the line break that ends the password of "+user.Key().String(), "the operator drops it, so give the Secret a passwordHash instead")
	}
	name = secretName(name, "login")
	s["importCredentialsSecret"] = map[string]any{"name": name}
	return im.newDocument("Secret of "+user.Key().String(), "v1", "Secret", name, map[string]any{"stringData": data})
}

// secretName names the Secret that a resource reads.
func secretName(resource, purpose string) string {
	return strings.TrimRight(resource[:min(len(resource), 240)], ".-") + "-" + purpose
}

// notePasswords warns that the manifests hold these users' secrets.
func (im *importer) notePasswords(users []string) {
	if len(users) > 0 {
		im.note("the passwords of "+text.Names(users), "their Secrets have them, or their hashes, so keep those out of Git")
	}
}

func (im *importer) fill(s spec, object brokerclient.Object) {
	what := object.Key().String()
	switch o := object.(type) {
	case brokerclient.Vhost:
		s.set("defaultQueueType", o.DefaultQueueType, "")
		s.set("tracing", o.IsTraced(), false)
		s.setTagsAndLimits(o.Tags, o.Limits)
		if topology.BuiltIn(o.Key()) {
			s["allowedNamespaces"] = map[string]any{} // or else this resource would shut other namespaces out of it
		}
	case brokerclient.User:
		s.setTagsAndLimits(o.Tags, o.Limits)
		im.noteTags(what, o.Tags)
	case brokerclient.Permission:
		s["permissions"] = map[string]any{"configure": o.Configure, "write": o.Write, "read": o.Read}
	case brokerclient.TopicPermission:
		s["permissions"] = map[string]any{"exchange": o.Exchange, "write": o.Write, "read": o.Read}
	case brokerclient.Policy:
		s["pattern"] = o.Pattern
		s.set("applyTo", o.ApplyTo, usualApplyTo(o.Operator))
		s.set("priority", o.Priority, int64(0))
		im.setDefinition(s, what, o)
	case brokerclient.Shovel:
		fillShovel(s, o)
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

func usualApplyTo(operatorPolicy bool) string {
	if operatorPolicy {
		return arguments.ApplyToQueues
	}
	return arguments.ApplyToAll
}

// setDefinition writes what Warren can have of a policy's definition, and what that applies to.
func (im *importer) setDefinition(s spec, what string, policy brokerclient.Policy) {
	kept, dropped := plan.Supported(policy)
	if len(kept.Definition) == 0 {
		s["definition"] = map[string]any(policy.Definition) // so that the whole policy is left out, with the broker's reason
		return
	}
	s["definition"] = map[string]any(kept.Definition)
	if len(dropped) == 0 {
		return
	}
	var changes []string
	if kept.ApplyTo != policy.ApplyTo {
		s["applyTo"], changes = kept.ApplyTo, append(changes, "applyTo: "+kept.ApplyTo)
	}
	for _, key := range slices.Sorted(maps.Keys(kept.Definition)) {
		if policy.Definition[key] == nil {
			changes = append(changes, fmt.Sprintf("%s: %v", key, kept.Definition[key]))
		}
	}
	why := "Warren has no such setting"
	if len(changes) > 0 {
		why += ". The policy gets " + strings.Join(changes, " and ") + ", only so that it governs what it did"
	}
	im.leaveOut(text.Names(dropped)+" in "+what, why)
}

func (im *importer) noteTags(what string, tags []string) {
	for _, tag := range tags {
		if tag == "administrator" || tag == "monitoring" || tag == "impersonator" {
			im.note(what, "the tag "+tag+" can be given only in the Broker's own namespace")
		}
	}
}
