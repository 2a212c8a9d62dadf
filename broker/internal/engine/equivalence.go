package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

func inequivalent(object, property string, received, current any) error {
	show := func(value any) string {
		if value == nil {
			return "none"
		}
		return fmt.Sprintf("'%v'", value)
	}
	return refuse(Precondition, "inequivalent arg '%s' for %s: received %s but current is %s",
		property, object, show(received), show(current))
}

func checkSame[T comparable](object, property string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(object, property, received, current)
}

// differences gives the keys on which two argument tables disagree, of those that a redeclare compares.
type differences func(current, wanted map[string]any) []string

func checkSameArguments(object string, received, current message.Table, edited []string, differ differences) error {
	wanted, present := received.Map(), current.Map()
	for _, key := range differ(present, wanted) {
		if !slices.Contains(edited, key) {
			return inequivalent(object, key, wanted[key], present[key])
		}
	}
	return nil
}

// EditQueue replaces a queue's arguments in place. Messages keep the expiry times that they have.
func (c *Connection) EditQueue(name string, args message.Table) error {
	return c.update(func(v *vhost) error {
		q, err := c.queue(auth.Configure, name)
		if err != nil {
			return err
		}
		spec := q.Queue
		spec.Arguments = args
		spec, settings, err := spec.CompleteAs(q.Settings.Type)
		if err != nil {
			return invalid(err)
		}
		edited, err := editedKeys(v.describe(kindQueue, name), q.Arguments, spec.Arguments, q.edited, arguments.QueueDifferences)
		if err := cmp.Or(err, c.checkForwardAccess(kindQueue, name, settings.DeadLetterExchange), v.engine.checkQueueFormat(settings)); err != nil {
			return err
		}
		q.Arguments, q.edited = spec.Arguments, edited
		q.configure()
		q.save()
		q.emit("queue.updated", c.username)
		return nil
	})
}

// EditExchange replaces an exchange's arguments in place.
func (c *Connection) EditExchange(name string, args message.Table) error {
	return c.update(func(v *vhost) error {
		x, err := v.exchange(name)
		if err := cmp.Or(c.checkAccess(auth.Configure, kindExchange, name), err); err != nil {
			return err
		}
		object := v.describe(kindExchange, name)
		if x.builtIn() {
			return refuse(AccessRefused, "the system %s cannot be changed; use a policy", object)
		}
		spec := x.Exchange
		spec.Arguments = slices.Clone(args)
		settings, err := parseExchange(spec)
		if err != nil {
			return err
		}
		edited, err := editedKeys(object, x.Arguments, args, x.edited, arguments.ExchangeDifferences)
		if err := cmp.Or(err, c.checkForwardAccess(kindExchange, name, settings.Alternate)); err != nil {
			return err
		}
		x.Arguments, x.edited = spec.Arguments, edited
		x.node.SetArguments(x.Arguments)
		x.configure()
		x.save()
		x.emit("exchange.updated", c.username)
		return nil
	})
}

// editedKeys adds the keys that an edit changes to those edited before, or names those that cannot change.
func editedKeys(object string, current, wanted message.Table, before []string, differ differences) ([]string, error) {
	changed := differ(current.Map(), wanted.Map())
	if fixed := slices.DeleteFunc(slices.Clone(changed), arguments.Editable); len(fixed) > 0 {
		return nil, refuse(Precondition, "%s cannot be changed on the existing %s", strings.Join(fixed, ", "), object)
	}
	edited := slices.Concat(before, changed)
	slices.Sort(edited)
	return slices.Compact(edited), nil
}
