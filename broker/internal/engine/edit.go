package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// EditQueue replaces a queue's arguments in place. Messages keep the expiry times that they have.
func (c *Connection) EditQueue(name string, args message.Table) error {
	return c.update(func(v *vhost) error {
		q, err := c.queue(auth.Configure, name)
		if err != nil {
			return err
		}
		spec := q.Queue
		spec.Arguments = args
		spec, settings, err := spec.Complete(q.Settings.Type)
		if err != nil {
			return invalid(err)
		}
		edited, err := editedKeys(v.describe(kindQueue, name), q.Arguments, spec.Arguments, q.edited, arguments.QueueDifferences)
		if err := cmp.Or(err, c.checkForwardAccess(kindQueue, name, settings.DeadLetterExchange)); err != nil {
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
