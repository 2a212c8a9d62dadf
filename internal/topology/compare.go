package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/arguments"
)

// maxShown is how many characters of a value a Difference repeats.
const maxShown = 80

// Difference is one property in which two objects differ.
type Difference struct {
	// Property is the name of a field or an argument. Current and Wanted are its values, as JSON.
	Property, Current, Wanted string

	fixed, argument bool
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

// Fixed gives the differences that this broker cannot change in place.
func (ds Differences) Fixed(broker admin.Info) Differences {
	return slices.DeleteFunc(slices.Clone(ds), func(d Difference) bool {
		return !d.fixed && (!d.argument || broker.EditsArguments())
	})
}

// Compare says how two objects with the same key differ. A queue type or a default queue type
// that either leaves open is no difference, nor is a password that wanted does not have.
func Compare(current, wanted admin.Object) Differences {
	var c comparison
	switch w := wanted.(type) {
	case admin.Exchange:
		c.exchanges(current.(admin.Exchange), w)
	case admin.Queue:
		c.queues(current.(admin.Queue), w)
	case admin.Vhost:
		c.vhosts(current.(admin.Vhost), w)
	case admin.User:
		c.users(current.(admin.User), w)
	case admin.Permission:
		c.permissions(current.(admin.Permission), w)
	case admin.Policy:
		c.policies(current.(admin.Policy), w)
	}
	return c.found // a binding is all key
}

type comparison struct{ found Differences }

func (c *comparison) exchanges(current, wanted admin.Exchange) {
	c.fixed("type", current.Type, wanted.Type)
	c.fixed("durable", current.Durable, wanted.Durable)
	c.fixed("autoDelete", current.AutoDelete, wanted.AutoDelete)
	c.fixed("internal", current.Internal, wanted.Internal)
	c.arguments(current.Arguments, wanted.Arguments)
}

func (c *comparison) queues(current, wanted admin.Queue) {
	if current.Type != "" && wanted.Type != "" {
		c.fixed("type", current.Type, wanted.Type)
	}
	c.fixed("durable", current.Durable, wanted.Durable)
	c.fixed("autoDelete", current.AutoDelete, wanted.AutoDelete)
	c.fixed("exclusive", current.Exclusive, wanted.Exclusive)
	c.arguments(withoutType(current.Arguments), withoutType(wanted.Arguments))
}

// withoutType drops the argument in which brokers repeat a queue's type.
func withoutType(args admin.Table) admin.Table {
	args = maps.Clone(args)
	delete(args, arguments.QueueType)
	return args
}

func (c *comparison) vhosts(current, wanted admin.Vhost) {
	if current.DefaultQueueType != "" && wanted.DefaultQueueType != "" {
		c.field("defaultQueueType", current.DefaultQueueType, wanted.DefaultQueueType)
	}
	c.tags(current.Tags, wanted.Tags)
	c.limits(current.Limits, wanted.Limits)
}

func (c *comparison) users(current, wanted admin.User) {
	if wanted.Password != "" && !current.HasPassword(wanted.Password) {
		c.found = append(c.found, Difference{Property: "the password"})
	}
	c.tags(current.Tags, wanted.Tags)
	c.limits(current.Limits, wanted.Limits)
}

func (c *comparison) permissions(current, wanted admin.Permission) {
	c.field("configure", current.Configure, wanted.Configure)
	c.field("write", current.Write, wanted.Write)
	c.field("read", current.Read, wanted.Read)
}

func (c *comparison) policies(current, wanted admin.Policy) {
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

func (c *comparison) limits(current, wanted admin.Limits) {
	inForce := func(limits admin.Limits) admin.Table {
		set := admin.Table{}
		for name, value := range limits {
			if value >= 0 {
				set[name] = value
			}
		}
		return set
	}
	c.found = append(c.found, tableDifferences(inForce(current), inForce(wanted))...)
}

func (c *comparison) arguments(current, wanted admin.Table) {
	for _, d := range tableDifferences(current, wanted) {
		d.argument, d.fixed = true, !arguments.Editable(d.Property)
		c.found = append(c.found, d)
	}
}

func (c *comparison) field(property string, current, wanted any) {
	if current != wanted {
		c.found = append(c.found, Difference{Property: property, Current: admin.Canonical(current), Wanted: admin.Canonical(wanted)})
	}
}

func (c *comparison) fixed(property string, current, wanted any) {
	if current != wanted {
		c.field(property, current, wanted)
		c.found[len(c.found)-1].fixed = true
	}
}

func tableDifferences(current, wanted admin.Table) Differences {
	show := func(table admin.Table, key string) string {
		if value, set := table[key]; set {
			return admin.Canonical(value)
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
