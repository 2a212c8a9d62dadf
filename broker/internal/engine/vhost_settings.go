package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/internal/arguments"
)

// ErrProtected refuses to delete a protected vhost.
var ErrProtected = refuse(Precondition, "the vhost is protected from deletion; lift the protection first")

// PutVhost creates a vhost or changes its settings. edit gets the present ones, or just the name.
// The user who creates a vhost gets every permission in it.
func (e *Engine) PutVhost(by, name string, edit func(spec *catalog.Vhost, exists bool) error) (created bool, err error) {
	err = e.update(func() error {
		created = e.vhosts[name] == nil
		return e.putVhost(by, name, edit)
	})
	return created, err
}

func (e *Engine) putVhost(by, name string, edit func(spec *catalog.Vhost, exists bool) error) error {
	v, exists := e.vhosts[name]
	before := catalog.Vhost{Name: name}
	if exists {
		before = v.spec
	}
	spec := before
	spec.Limits = maps.Clone(spec.Limits)
	if err := cmp.Or(edit(&spec, exists), invalid(spec.Validate())); err != nil {
		return err
	}
	if err := e.checkByteLimit(spec.Limits); err != nil {
		return err
	}
	if !exists {
		v = e.addVhost(spec)
	}
	return v.run(nil, func(*vhost) error {
		v.spec = spec
		v.applyLimits()
		catalog.Put(v.topologyTx(), spec)
		switch {
		case !exists:
			v.emit("vhost.created", by)
		case maps.Equal(before.Limits, spec.Limits):
			v.emit("vhost.updated", by)
		}
		e.emitLimits("vhost", by, before.Limits, spec.Limits, fields{"vhost": name})
		if exists || e.accounts[by] == nil {
			return nil
		}
		return v.setPermission(by, auth.FullPermission(name, by))
	})
}

// checkByteLimit refuses a limit that a leader of an older release would not enforce.
func (e *Engine) checkByteLimit(limits catalog.Limits) error {
	if _, set := limits[catalog.LimitBytes]; set {
		return e.needFormat(tenantsFormat, "the limit "+catalog.LimitBytes)
	}
	return nil
}

func (v *vhost) emit(key, by string) {
	v.engine.events.emit(key, by, func() fields {
		return fields{"name": v.name, "description": v.spec.Description, "tags": v.spec.Tags,
			"default_queue_type": cmp.Or(v.spec.DefaultQueueType, arguments.Classic), "protected_from_deletion": v.spec.Protected}
	})
}

// emitLimits reports a change to the limits of a vhost or a user. whose says which one.
func (e *Engine) emitLimits(kind, by string, before, after catalog.Limits, whose fields) {
	if maps.Equal(before, after) {
		return
	}
	key := kind + ".limits.set"
	if len(after) == 0 {
		key = kind + ".limits.cleared"
	}
	e.events.emit(key, by, func() fields {
		whose["name"] = "limits"
		for name, limit := range after {
			whose[name] = limit
		}
		return whose
	})
}

func (e *Engine) addVhost(spec catalog.Vhost) *vhost {
	v := newVhost(e, spec)
	e.vhosts[spec.Name] = v
	if spec.Name == DefaultVhost {
		e.events.vhost.Store(v)
	}
	return v
}

// DeleteVhost removes a vhost with all that is in it, and ends its connections.
// With ifDrained it gives a *NotDrainedError instead if any queue holds a message.
func (e *Engine) DeleteVhost(by, name string, ifDrained bool) error {
	return e.update(func() error {
		v, err := e.vhostLocked(name)
		if err != nil {
			return err
		}
		return v.run(nil, func(*vhost) error { return v.delete(by, ifDrained) })
	})
}

// delete needs the engine's lock too.
func (v *vhost) delete(by string, ifDrained bool) error {
	e, name := v.engine, v.name
	if v.spec.Protected {
		return ErrProtected
	}
	if ifDrained {
		if err := v.checkDrained(); err != nil {
			return err
		}
	}
	v.closed = refuse(Forced, "broker forced connection closure with reason 'vhost '%s' is deleted'", name)
	v.deleted = true
	v.clear(by)
	v.topologyTx().Delete(v.spec.Key())
	delete(e.vhosts, name)
	e.retired.Add(&v.queues.Meter.Total)
	e.retiredSizes.Add(&v.sizes)
	e.retiredImported += v.imported
	for c := range e.connections {
		if c.vhost == v {
			c.client.Disconnect(v.closed)
		}
	}
	v.emit("vhost.deleted", by)
	return nil
}

// clear empties a closed vhost. With many queues it takes several critical sections, since one would delay the commits
// of every vhost. A crash meanwhile leaves the vhost with the rest of its queues.
func (v *vhost) clear(by string) {
	for _, node := range slices.Collect(v.router.Queues()) {
		if node.Value.delete(by); v.QuotaUsed() {
			_ = v.yield() // it is closed already
		}
	}
	for _, node := range slices.Collect(v.router.Exchanges()) {
		v.deleteExchange(by, node.Value)
	}
	v.forgetRetained()
	for key := range v.policies {
		v.forgetPolicy(by, key)
	}
	permissions, topics := v.acl.All()
	for _, p := range permissions {
		v.clearPermission(by, p.User)
	}
	for _, p := range topics {
		v.clearTopicPermission(by, p.User, p.Exchange)
	}
}
