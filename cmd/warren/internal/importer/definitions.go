package importer

import (
	"cmp"
	"encoding/json"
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
	Metadata vhostSettings
}

// export is the form of definitions.json.
type export struct {
	// An export of one vhost has its name and settings here or, from an older RabbitMQ, nowhere.
	OriginalVhost string `json:"original_vhost_name"`
	Metadata      vhostSettings
	Vhosts        []vhostExport
	Users         []struct {
		Name   string
		Tags   tags
		Limits brokerclient.Table
	}
	Permissions []brokerclient.Permission
	Policies    []brokerclient.Policy
	Exchanges   []brokerclient.Exchange
	Queues      []brokerclient.Queue
	Bindings    []brokerclient.Binding
	Imports     []brokerclient.Binding `json:"warren_imports"`
	Parameters  []struct {
		Vhost, Component, Name string
		Value                  json.RawMessage
	}
	TopicPermissions []struct{ Vhost, User, Exchange string } `json:"topic_permissions"`
	GlobalParameters []struct{ Name string }                  `json:"global_parameters"`
}

// IsDefinitions reports whether a document is a broker's export.
func IsDefinitions(d *manifests.Document) bool {
	isList := func(key string) bool { _, ok := d.Object[key].([]any); return ok }
	return d.GetKind() == "" && slices.ContainsFunc([]string{"vhosts", "users", "policies", "exchanges", "queues", "bindings"}, isList)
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
		read.add(brokerclient.Vhost{Name: v.Name, DefaultQueueType: queueType, Tags: slices.Concat(v.Tags, v.Metadata.Tags), Limits: limits[v.Name]})
	}
	for _, u := range e.Users {
		read.add(brokerclient.User{Name: u.Name, Tags: u.Tags, Limits: read.limitsOf(brokerclient.UserKey(u.Name), u.Limits)})
	}
	read.addTopology(&e, vhost)
	return read, nil
}

func (d *Definitions) add(object brokerclient.Object) { d.Objects = append(d.Objects, object) }

func (d *Definitions) addTopology(e *export, vhost string) {
	for _, o := range e.Permissions {
		o.Vhost = cmp.Or(o.Vhost, vhost)
		d.add(o)
	}
	for _, o := range e.Policies {
		o.Vhost, o.ApplyTo = cmp.Or(o.Vhost, vhost), cmp.Or(o.ApplyTo, arguments.ApplyToAll)
		d.add(o)
	}
	for _, o := range e.Exchanges {
		o.Vhost, o.Type = cmp.Or(o.Vhost, vhost), cmp.Or(o.Type, arguments.Direct)
		d.add(o)
	}
	for _, o := range e.Queues {
		named, _ := o.Arguments[arguments.QueueType].(string)
		if delete(o.Arguments, arguments.QueueType); named == "undefined" {
			named = ""
		}
		o.Vhost, o.Type = cmp.Or(o.Vhost, vhost), cmp.Or(named, o.Type)
		d.add(o)
	}
	for _, o := range slices.Concat(e.Bindings, e.Imports) {
		if o.Vhost, o.DestinationType = cmp.Or(o.Vhost, vhost), cmp.Or(o.DestinationType, brokerclient.KindQueue); o.Source != "" {
			d.add(o)
		}
	}
}

// addParameters notes what has no resource, and gives the limits of each vhost.
func (d *Definitions) addParameters(e *export, vhost string) map[string]brokerclient.Limits {
	limits := map[string]brokerclient.Limits{}
	leaveOut := func(why, format string, args ...any) {
		d.Others = append(d.Others, Remark{fmt.Sprintf(format, args...), why})
	}
	for _, p := range e.Parameters {
		var table brokerclient.Table
		if p.Vhost = cmp.Or(p.Vhost, vhost); p.Component == "vhost-limits" && json.Unmarshal(p.Value, &table) == nil {
			limits[p.Vhost] = d.limitsOf(brokerclient.VhostKey(p.Vhost), table)
		} else {
			leaveOut(noResource, "%s %q in vhost %q", strings.ReplaceAll(p.Component, "_", " "), p.Name, p.Vhost)
		}
	}
	for _, p := range e.TopicPermissions {
		leaveOut(noResource+", so that user may use every key until you set it through the management API",
			"topic permission of user %q on exchange %q in vhost %q", p.User, p.Exchange, p.Vhost)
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
