package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Definitions is what a broker's export holds.
type Definitions struct {
	Objects []brokerclient.Object
	// Others has what is no object of Warren's.
	Others []Remark
}

// tags are a list, and before RabbitMQ 3.9 one text with commas.
type tags []string

func (t *tags) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) != nil {
		return json.Unmarshal(data, (*[]string)(t))
	}
	*t = strings.FieldsFunc(joined, func(r rune) bool { return r == ',' || r == ' ' })
	return nil
}

type vhostSettings struct {
	DefaultQueueType string `json:"default_queue_type"`
	Tags             tags   `json:"tags"`
}

type vhostExport struct {
	vhostSettings
	Name     string
	Tracing  *bool
	Metadata vhostSettings
}

type userExport struct {
	Name, Password   string
	PasswordHash     string `json:"password_hash"`
	HashingAlgorithm string `json:"hashing_algorithm"`
	Tags             tags
	Limits           brokerclient.Table
}

// queueExport and exchangeExport are durable unless they say otherwise, as on a broker that imports them.
type (
	queueExport    brokerclient.Queue
	exchangeExport brokerclient.Exchange
)

func (q *queueExport) UnmarshalJSON(data []byte) error {
	q.Durable = true
	return json.Unmarshal(data, (*brokerclient.Queue)(q))
}

func (x *exchangeExport) UnmarshalJSON(data []byte) error {
	x.Durable = true
	return json.Unmarshal(data, (*brokerclient.Exchange)(x))
}

// export is the form of definitions.json.
type export struct {
	// An export of one vhost has its name and settings here or, from an older RabbitMQ, nowhere.
	OriginalVhost string `json:"original_vhost_name"`
	Metadata      vhostSettings
	Vhosts        []vhostExport
	Users         []userExport
	Permissions   []brokerclient.Permission
	Policies      []brokerclient.Policy
	Exchanges     []exchangeExport
	Queues        []queueExport
	Bindings      []brokerclient.Binding
	Imports       []brokerclient.Binding `json:"warren_imports"`
	Parameters    []struct {
		Vhost, Component, Name string
		Value                  json.RawMessage
	}
	TopicPermissions []brokerclient.TopicPermission `json:"topic_permissions"`
	GlobalParameters []struct{ Name string }        `json:"global_parameters"`
}

// IsDefinitions reports whether a document is a broker's export.
func IsDefinitions(d *manifests.Document) bool {
	isList := func(key string) bool { _, ok := d.Object[key].([]any); return ok }
	return d.GetKind() == "" && slices.ContainsFunc([]string{
		"vhosts", "users", "permissions", "topic_permissions", "parameters", "policies", "exchanges", "queues", "bindings",
	}, isList)
}

// ReadDefinitions takes an export apart. The vhost, if given, is for objects that name none.
func ReadDefinitions(d *manifests.Document, vhost string) (Definitions, error) {
	var e export
	data, err := json.Marshal(d.Object)
	if err == nil {
		err = json.Unmarshal(data, &e)
	}
	if err != nil {
		return Definitions{}, fmt.Errorf("%s is not in the form of exported definitions: %w", d.File, err)
	}
	vhost = cmp.Or(vhost, e.OriginalVhost, v1beta1.DefaultVhost)
	var read Definitions
	limits := read.addParameters(&e, vhost)
	if e.Vhosts == nil {
		e.Vhosts = []vhostExport{{Name: vhost, Metadata: e.Metadata}}
	}
	for _, v := range e.Vhosts {
		queueType := cmp.Or(v.Metadata.DefaultQueueType, v.DefaultQueueType)
		if queueType == "undefined" {
			queueType = ""
		}
		read.add(brokerclient.Vhost{Name: v.Name, DefaultQueueType: queueType, Tags: slices.Concat(v.Tags, v.Metadata.Tags), Limits: limits[v.Name],
			Tracing: v.Tracing})
	}
	for _, u := range e.Users {
		if u.Password != "" && u.PasswordHash != "" {
			return Definitions{}, fmt.Errorf("%s gives %s both a password and a password_hash: remove one", d.File, brokerclient.UserKey(u.Name))
		}
		read.addUser(u)
	}
	read.addTopology(&e, vhost)
	return read, nil
}

func (d *Definitions) add(object brokerclient.Object) { d.Objects = append(d.Objects, object) }

// addUser takes a user with no password and no hash to have none, as a broker does.
func (d *Definitions) addUser(u userExport) {
	user := brokerclient.User{Name: u.Name, Password: u.Password, Tags: u.Tags, Limits: d.limitsOf(brokerclient.UserKey(u.Name), u.Limits)}
	if u.Password == "" {
		hashed, err := user.WithHash(u.PasswordHash)
		if err == nil && u.PasswordHash != "" && u.HashingAlgorithm != "" && u.HashingAlgorithm != hashed.HashingAlgorithm {
			err = errors.New("is not of its hashing_algorithm")
		}
		if err == nil {
			user = hashed
		} else {
			d.Others = append(d.Others, Remark{"the password of " + user.Key().String(),
				fmt.Sprintf("its password_hash %s. Add the key password to its Secret, or the operator makes up a new one", err)})
		}
	}
	d.add(user)
}

func (d *Definitions) addPolicy(policy brokerclient.Policy, vhost string) {
	policy.Vhost, policy.ApplyTo = cmp.Or(policy.Vhost, vhost), cmp.Or(policy.ApplyTo, arguments.ApplyToAll)
	d.add(policy)
}

// addFirst passes over a queue or an exchange that the file has had already. Of other kinds, a broker keeps the last.
func (d *Definitions) addFirst(object brokerclient.Object, seen map[brokerclient.Key]bool) {
	if !seen[object.Key()] {
		seen[object.Key()] = true
		d.add(object)
	}
}

func (d *Definitions) addTopology(e *export, vhost string) {
	for _, o := range e.TopicPermissions {
		o.Vhost = cmp.Or(o.Vhost, vhost)
		d.add(o)
	}
	for _, o := range e.Permissions {
		o.Vhost = cmp.Or(o.Vhost, vhost)
		d.add(o)
	}
	for _, o := range e.Policies {
		d.addPolicy(o, vhost)
	}
	seen := map[brokerclient.Key]bool{}
	for _, o := range e.Exchanges {
		o.Vhost, o.Type = cmp.Or(o.Vhost, vhost), cmp.Or(o.Type, arguments.Direct)
		d.addFirst(brokerclient.Exchange(o), seen)
	}
	for _, o := range e.Queues {
		named, _ := o.Arguments[arguments.QueueType].(string)
		if delete(o.Arguments, arguments.QueueType); named == "undefined" {
			named = ""
		}
		o.Vhost, o.Type = cmp.Or(o.Vhost, vhost), cmp.Or(named, o.Type)
		d.addFirst(brokerclient.Queue(o), seen)
	}
	for _, o := range slices.Concat(e.Bindings, e.Imports) {
		if o.Vhost, o.DestinationType = cmp.Or(o.Vhost, vhost), cmp.Or(o.DestinationType, brokerclient.KindQueue); o.Source != "" {
			d.add(o)
		}
	}
}

// addParameters adds the operator policies and the shovels, notes what has no resource, and gives the limits of each vhost.
func (d *Definitions) addParameters(e *export, vhost string) map[string]brokerclient.Limits {
	limits := map[string]brokerclient.Limits{}
	leaveOut := func(why, format string, args ...any) {
		d.Others = append(d.Others, Remark{fmt.Sprintf(format, args...), why})
	}
	for _, p := range e.Parameters {
		var table brokerclient.Table
		policy, why := brokerclient.Policy{Operator: true}, "its value is not in the form of exported definitions"
		switch p.Vhost = cmp.Or(p.Vhost, vhost); p.Component {
		case "vhost-limits":
			if json.Unmarshal(p.Value, &table) == nil {
				limits[p.Vhost] = d.limitsOf(brokerclient.VhostKey(p.Vhost), table)
				continue
			}
		case "operator_policy":
			if json.Unmarshal(p.Value, &policy) == nil {
				policy.Vhost, policy.Name = p.Vhost, p.Name
				d.addPolicy(policy, vhost)
				continue
			}
		case "shovel":
			if json.Unmarshal(p.Value, &table) == nil {
				d.add(brokerclient.Shovel{Vhost: p.Vhost, Name: p.Name, Definition: table})
				continue
			}
		default:
			why = noResource
		}
		leaveOut(why, "%s %q in vhost %q", strings.ReplaceAll(p.Component, "_", " "), p.Name, p.Vhost)
	}
	for _, p := range e.GlobalParameters {
		// Every broker makes these for itself.
		if !slices.Contains([]string{"cluster_name", "internal_cluster_id", "cluster_tags", "imported_definition_hash_value"}, p.Name) {
			leaveOut(noResource, "global parameter %q", p.Name)
		}
	}
	return limits
}

// limitsOf gives the limits that are in force. A negative one is none.
func (d *Definitions) limitsOf(owner brokerclient.Key, table brokerclient.Table) brokerclient.Limits {
	limits := brokerclient.Limits{}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if n, whole := table[name].(int64); !whole {
			d.Others = append(d.Others, Remark{fmt.Sprintf("limit %q of %s", name, owner), brokerclient.Canonical(table[name]) + " is not a whole number"})
		} else if n >= 0 {
			limits[name] = n
		}
	}
	return limits
}
