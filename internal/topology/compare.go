package topology

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxShown is how many characters of a value a Difference repeats.
const maxShown = 80

// Difference is one property in which two objects differ.
type Difference struct {
	// Property is the name of a field or an argument. Current and Wanted are its values, as JSON.
	Property, Current, Wanted string

	immutable, argument bool
}

func (d Difference) String() string {
	if d.Current == d.Wanted {
		return d.Property + " differs" // a secret
	}
	return fmt.Sprintf("%s is %.*s, not %.*s", d.Property, maxShown, d.Current, maxShown, d.Wanted)
}

// Differences are the properties in which two objects differ.
type Differences []Difference

func (ds Differences) String() string {
	parts := make([]string, len(ds))
	for i, d := range ds {
		parts[i] = d.String()
	}
	return strings.Join(parts, "; ")
}

// immutable gives the differences that this broker cannot change in place.
func (ds Differences) immutable(broker brokerclient.Info) Differences {
	return slices.DeleteFunc(slices.Clone(ds), func(d Difference) bool {
		return !d.immutable && (!d.argument || broker.EditsArguments())
	})
}

// Compare says how two objects with the same key differ. A queue type or a default queue type
// that either leaves open is no difference, nor is a password that wanted does not have.
func Compare(current, wanted brokerclient.Object) Differences {
	var c comparison
	switch w := wanted.(type) {
	case brokerclient.Exchange:
		c.exchanges(current.(brokerclient.Exchange), w)
	case brokerclient.Queue:
		c.queues(current.(brokerclient.Queue), w)
	case brokerclient.Vhost:
		c.vhosts(current.(brokerclient.Vhost), w)
	case brokerclient.User:
		c.users(current.(brokerclient.User), w)
	case brokerclient.Policy:
		c.policies(current.(brokerclient.Policy), w)
	case brokerclient.Shovel:
		c.shovels(current.(brokerclient.Shovel), w)
	case brokerclient.Binding: // it is all key
	default:
		return tableDifferences(jsonFields(current), jsonFields(wanted))
	}
	return c.found
}

type comparison struct{ found Differences }

func (c *comparison) exchanges(current, wanted brokerclient.Exchange) {
	c.immutable("type", current.Type, wanted.Type)
	c.immutable("durable", current.Durable, wanted.Durable)
	c.immutable("autoDelete", current.AutoDelete, wanted.AutoDelete)
	c.immutable("internal", current.Internal, wanted.Internal)
	c.arguments(current.Arguments, wanted.Arguments)
}

func (c *comparison) queues(current, wanted brokerclient.Queue) {
	if current.Type != "" && wanted.Type != "" {
		c.immutable("type", current.Type, wanted.Type)
	}
	c.immutable("durable", current.Durable, wanted.Durable)
	c.immutable("autoDelete", current.AutoDelete, wanted.AutoDelete)
	c.immutable("exclusive", current.Exclusive, wanted.Exclusive)
	first := len(c.found)
	c.arguments(withoutType(current.Arguments), withoutType(wanted.Arguments))
	for i := first; i < len(c.found); i++ {
		c.found[i].Property = asWritten(wanted, c.found[i].Property)
	}
}

// withoutType drops the argument in which brokers repeat a queue's type.
func withoutType(args brokerclient.Table) brokerclient.Table {
	args = maps.Clone(args)
	delete(args, arguments.QueueType)
	return args
}

func (c *comparison) vhosts(current, wanted brokerclient.Vhost) {
	if current.DefaultQueueType != "" && wanted.DefaultQueueType != "" {
		c.field("defaultQueueType", current.DefaultQueueType, wanted.DefaultQueueType)
	}
	if wanted.Tracing != nil {
		c.field("tracing", current.IsTraced(), *wanted.Tracing)
	}
	c.tags(current.Tags, wanted.Tags)
	c.limits(current.Limits, wanted.Limits)
}

func (c *comparison) users(current, wanted brokerclient.User) {
	if !current.HasPasswordOf(wanted) {
		c.found = append(c.found, Difference{Property: "the password"})
	}
	c.tags(current.Tags, wanted.Tags)
	c.limits(current.Limits, wanted.Limits)
}

// jsonFields serves to compare the kinds in which every field counts, and can change in place.
func jsonFields(object brokerclient.Object) (fields brokerclient.Table) {
	text, _ := brokerclient.Marshal(object) // every object has a JSON form, which is a table
	_ = json.Unmarshal(text, &fields)
	return fields
}

func (c *comparison) policies(current, wanted brokerclient.Policy) {
	c.field("pattern", current.Pattern, wanted.Pattern)
	c.field("applyTo", current.ApplyTo, wanted.ApplyTo)
	c.field("priority", current.Priority, wanted.Priority)
	c.found = append(c.found, tableDifferences(current.Definition, wanted.Definition)...)
}

func (c *comparison) tags(current, wanted []string) {
	set := func(tags []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(tags))), ",")
	}
	c.field("tags", set(current), set(wanted))
}

func (c *comparison) limits(current, wanted brokerclient.Limits) {
	inForce := func(limits brokerclient.Limits) brokerclient.Table {
		set := brokerclient.Table{}
		for name, value := range limits {
			if value >= 0 {
				set[name] = value
			}
		}
		return set
	}
	c.found = append(c.found, tableDifferences(inForce(current), inForce(wanted))...)
}

func (c *comparison) arguments(current, wanted brokerclient.Table) {
	for _, d := range tableDifferences(current, wanted) {
		d.argument, d.immutable = true, !arguments.Editable(d.Property)
		c.found = append(c.found, d)
	}
}

func (c *comparison) field(property string, current, wanted any) {
	if current != wanted {
		c.found = append(c.found, Difference{Property: property, Current: brokerclient.Canonical(current), Wanted: brokerclient.Canonical(wanted)})
	}
}

func (c *comparison) immutable(property string, current, wanted any) {
	if current != wanted {
		c.field(property, current, wanted)
		c.found[len(c.found)-1].immutable = true
	}
}

func tableDifferences(current, wanted brokerclient.Table) Differences {
	show := func(table brokerclient.Table, key string) string {
		if value, set := table[key]; set {
			return brokerclient.Canonical(value)
		}
		return "unset"
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(current)), maps.Keys(wanted))
	slices.Sort(keys)
	var found Differences
	for _, key := range slices.Compact(keys) {
		if is, want := show(current, key), show(wanted, key); is != want {
			found = append(found, Difference{Property: key, Current: is, Wanted: want})
		}
	}
	return found
}
