package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/arguments"
)

// The names of limits on vhosts and users.
const (
	LimitConnections = "max-connections"
	LimitQueues      = "max-queues"
	LimitBytes       = "max-bytes"
	LimitChannels    = "max-channels"
)

var vhostLimits = []string{LimitConnections, LimitQueues, LimitBytes}

// Limits maps a limit's name to its value. One that is absent or negative is no limit.
type Limits map[string]int64

func (l Limits) reached(name string, count int) bool {
	limit, ok := l[name]
	return ok && limit >= 0 && int64(count) >= limit
}

// with gives a copy that has the other limits too.
func (l Limits) with(other Limits) Limits {
	merged := Limits{}
	maps.Copy(merged, l)
	maps.Copy(merged, other)
	return merged
}

func (l Limits) validate(known ...string) error {
	for name := range l {
		if !slices.Contains(known, name) {
			return refuse(Precondition, "unknown limit '%s'; the limits are %q", name, known)
		}
	}
	return nil
}

// Vhost is a virtual host's settings.
type Vhost struct {
	Name             string   `json:"name"`
	Description      string   `json:"description,omitempty"`
	Tags             []string `json:"tags,omitempty"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Limits           Limits   `json:"limits,omitempty"`
	// Protected makes DeleteVhost fail with ErrProtected.
	Protected bool `json:"protected,omitempty"`
}

// ErrProtected refuses to delete a protected vhost.
var ErrProtected = refuse(Precondition, "the vhost is protected from deletion; lift the protection first")

// Validate says why the vhost could not be stored.
func (spec Vhost) Validate() error {
	if _, err := arguments.ParseQueue(nil, cmp.Or(spec.DefaultQueueType, arguments.Classic)); err != nil {
		return refuse(Precondition, "invalid default queue type: %v", err)
	}
	return cmp.Or(checkGivenName("vhost name", spec.Name), spec.Limits.validate(vhostLimits...))
}

// Adopt takes the wanted settings, but keeps the limits and a protection from deletion.
func (spec *Vhost) Adopt(wanted Vhost) {
	spec.Description, spec.Tags, spec.DefaultQueueType = wanted.Description, wanted.Tags, wanted.DefaultQueueType
	spec.Protected = spec.Protected || wanted.Protected
}

// PutVhost creates a vhost or changes its settings. edit gets the present ones, or just the name.
// The user who creates a vhost gets every permission in it.
func (e *Engine) PutVhost(by, name string, edit func(spec *Vhost, exists bool) error) (created bool, err error) {
	err = e.administer(func() (CommitIndex, error) {
		created = e.vhosts[name] == nil
		return e.putVhost(by, name, edit)
	})
	return created, err
}

func (e *Engine) putVhost(by, name string, edit func(spec *Vhost, exists bool) error) (CommitIndex, error) {
	v, exists := e.vhosts[name]
	before := Vhost{Name: name}
	if exists {
		before = v.spec
	}
	spec := before
	spec.Limits = maps.Clone(spec.Limits)
	if err := cmp.Or(edit(&spec, exists), spec.Validate()); err != nil {
		return 0, err
	}
	if err := e.checkByteLimit(spec.Limits); err != nil {
		return 0, err
	}
	if !exists {
		v = e.addVhost(spec)
	}
	return v.run(func() error {
		v.spec = spec
		v.applyLimits()
		v.define().Put(vhostKey(name), encodeRecord(spec))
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
		return v.setPermission(by, fullPermission(name, by))
	})
}

// checkByteLimit refuses a limit that a leader of an older release would not enforce.
func (e *Engine) checkByteLimit(limits Limits) error {
	if _, set := limits[LimitBytes]; set {
		return e.needFormat(tenantsFormat, "the limit "+LimitBytes)
	}
	return nil
}

func (v *vhost) emit(key, by string) {
	v.engine.events.emit(key, by, func() fields {
		return fields{"name": v.name, "description": v.spec.Description, "tags": v.spec.Tags,
			"default_queue_type": cmp.Or(v.spec.DefaultQueueType, arguments.Classic), "protected_from_deletion": v.spec.Protected}
	})
}

// emitLimits reports a change to the limits of a vhost or a user, which whose names.
func (e *Engine) emitLimits(kind, by string, before, after Limits, whose fields) {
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

func (e *Engine) addVhost(spec Vhost) *vhost {
	v := newVhost(e, spec)
	e.vhosts[spec.Name] = v
	if spec.Name == DefaultVhost {
		e.events.home.Store(v)
	}
	return v
}

// DeleteVhost removes a vhost with all that is in it, and ends its connections.
// With ifDrained it gives a *NotDrainedError instead if any queue holds a message.
func (e *Engine) DeleteVhost(by, name string, ifDrained bool) error {
	return e.administerVhost(name, func(v *vhost) error {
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
		v.define().Delete(vhostKey(name))
		delete(e.vhosts, name)
		e.retired.add(&v.meter.total)
		e.retiredSizes.add(&v.sizes)
		e.retiredImported += v.imported
		for c := range e.connections {
			if c.vhost == v {
				c.client.Disconnect(v.closed)
			}
		}
		v.emit("vhost.deleted", by)
		return nil
	})
}

// clear empties a closed vhost. It takes several holds for many queues, since one would hold up the
// commits of every vhost. A crash meanwhile leaves the vhost with the rest of them.
func (v *vhost) clear(by string) {
	for _, node := range slices.Collect(v.router.Queues()) {
		if node.Value.delete(by); v.isSpent() {
			v.yield()
		}
	}
	for _, node := range slices.Collect(v.router.Exchanges()) {
		v.deleteExchange(by, node.Value)
	}
	v.forgetRetained()
	for key := range v.policies {
		v.forgetPolicy(by, key)
	}
	for user := range v.grants {
		v.forgetUser(by, user)
	}
}
