package engine

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

func describeBinding(b *binding) catalog.Binding {
	described := catalog.Binding{Source: b.Source.Name, RoutingKey: b.Key, Arguments: b.Arguments}
	if b.Queue != nil {
		described.Destination = b.Queue.Name
	} else {
		described.Destination, described.ToExchange = b.Exchange.Name, true
	}
	return described
}

func (v *vhost) bindingRecord(b *binding) catalog.BindingRecord {
	return catalog.BindingRecord{Vhost: v.name, Binding: describeBinding(b)}
}

func isStored(b *binding) bool {
	if b.Queue != nil {
		return b.Source.Value.Durable && b.Queue.Value.survivesRestart()
	}
	return b.Source.Value.Durable && b.Exchange.Value.Durable
}

// resolveBinding finds both ends of a binding.
func (v *vhost) resolveBinding(b catalog.Binding) (binding, error) {
	source, err := v.exchange(b.Source)
	if err != nil {
		return binding{}, err
	}
	ends := binding{Source: source.node, Key: b.RoutingKey, Arguments: b.Arguments}
	if b.ToExchange {
		destination, err := v.exchange(b.Destination)
		if err != nil {
			return binding{}, err
		}
		ends.Exchange = destination.node
		return ends, nil
	}
	destination, err := v.queue(b.Destination)
	if err != nil {
		return binding{}, err
	}
	ends.Queue = destination.node
	return ends, nil
}

// authorizeBinding finds both ends of a binding that the user may make or remove.
func (c *Connection) authorizeBinding(b catalog.Binding) (binding, error) {
	if b.HasDefaultExchange() {
		return binding{}, errDefaultExchange
	}
	if err := cmp.Or(c.checkAccess(auth.Write, b.DestinationKind(), b.Destination), c.checkAccess(auth.Read, kindExchange, b.Source)); err != nil {
		return binding{}, err
	}
	touchesEvents := b.Source == EventExchange || b.ToExchange && b.Destination == EventExchange
	if touchesEvents && !c.account.user.Load().SeesEveryVhost() {
		return binding{}, refuse(AccessRefused, "%s reports on every vhost: user '%s' needs the tag %s or %s to bind to it",
			EventExchange, c.username, auth.TagMonitoring, auth.TagAdministrator)
	}
	ends, err := c.vhost.resolveBinding(b)
	if err != nil {
		return ends, err
	}
	if ends.Queue != nil {
		err = ends.Queue.Value.checkOwner(c)
	}
	return ends, cmp.Or(err, c.checkTopicAccess(auth.Read, ends.Source.Value, []byte(b.RoutingKey)))
}

// checkBinding says why the binding could not be made from that exchange.
func checkBinding(b catalog.Binding, source *exchangeNode) error {
	if err := source.CheckBinding(b.RoutingKey, b.Arguments.Map()); err != nil {
		return refuse(Precondition, "invalid binding from exchange '%s': %v", b.Source, err)
	}
	return invalid(catalog.CheckName("routing key", b.RoutingKey))
}

func (c *Connection) authorizeNewBinding(b catalog.Binding) (binding, error) {
	ends, err := c.authorizeBinding(b)
	if err != nil {
		return ends, err
	}
	return ends, checkBinding(b, ends.Source)
}

// Bind makes a binding, unless it exists.
func (c *Connection) Bind(b catalog.Binding) error {
	return c.update(func(v *vhost) error {
		ends, err := c.authorizeNewBinding(b)
		if err == nil {
			v.bind(c.username, ends)
		}
		return err
	})
}

// Unbind removes a binding. It reports whether there was one.
func (c *Connection) Unbind(b catalog.Binding) (existed bool, err error) {
	err = c.update(func(v *vhost) error {
		ends, err := c.authorizeBinding(b)
		if err == nil {
			existed = v.unbind(c.username, ends)
		}
		return ignoreNotFound(err)
	})
	return existed, err
}

// ReplaceBinding swaps one binding for another, so that each message is routed by exactly one of
// them, also across a crash. The old one need not exist.
func (c *Connection) ReplaceBinding(old, replacement catalog.Binding) error {
	return c.update(func(v *vhost) error {
		oldEnds, oldErr := c.authorizeBinding(old)
		ends, err := c.authorizeNewBinding(replacement)
		if err := cmp.Or(ignoreNotFound(oldErr), err); err != nil {
			return err
		}
		if made := v.bind(c.username, ends); oldErr == nil && v.router.Find(oldEnds) != made {
			v.unbind(c.username, oldEnds)
		}
		return nil
	})
}

func ignoreNotFound(err error) error {
	if KindOf(err) == NotFound {
		return nil
	}
	return err
}

func (v *vhost) bind(by string, ends binding) *binding {
	b, added := v.router.Bind(ends)
	if !added {
		return b
	}
	record := v.bindingRecord(b)
	if v.engine.events.noteBound(b, by) {
		record.By = by
	}
	if isStored(b) {
		catalog.Put(v.topologyTx(), record)
	}
	v.emitBinding("binding.created", by, b)
	return b
}

func (v *vhost) unbind(by string, ends binding) (existed bool) {
	b := v.router.Unbind(ends)
	if b != nil {
		v.forgetBindings(by, []*binding{b})
	}
	return b != nil
}

// forgetBindings cleans up after bindings that have left the router. An auto-delete exchange is deleted with its last
// binding, which can in turn delete the exchanges upstream of it.
func (v *vhost) forgetBindings(by string, removed []*binding) {
	for i := 0; i < len(removed); i++ {
		b := removed[i]
		if isStored(b) {
			v.topologyTx().Delete(v.bindingRecord(b).Key())
		}
		v.engine.events.noteUnbound(b)
		v.emitBinding("binding.deleted", by, b)
		if source := b.Source.Value; source.AutoDelete && !source.deleted && !b.Source.HasOutgoing() {
			removed = append(removed, v.removeExchange(by, source)...)
		}
	}
}

func (v *vhost) emitBinding(key, by string, b *binding) {
	v.engine.events.emit(key, by, func() fields {
		d := describeBinding(b)
		headers := fields{"vhost": v.name, "source_name": d.Source, "source_kind": kindExchange, "destination_name": d.Destination,
			"destination_kind": d.DestinationKind(), "routing_key": d.RoutingKey, "arguments": d.Arguments.Map()}
		if importer := b.ImportedBy(); importer != "" {
			headers["vhost"], headers["source_vhost"] = importer, exporterOf(b).name
		}
		return headers
	})
}
