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
	LimitChannels    = "max-channels"
)

// Limits maps a limit's name to its value. One that is absent or negative is no limit.
type Limits map[string]int64

func (l Limits) reached(name string, count int) bool {
	limit, ok := l[name]
	return ok && limit >= 0 && int64(count) >= limit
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
}

// Validate says why the vhost could not be stored.
func (spec Vhost) Validate() error {
	if _, err := arguments.ParseQueue(nil, cmp.Or(spec.DefaultQueueType, arguments.Classic)); err != nil {
		return refuse(Precondition, "invalid default queue type: %v", err)
	}
	return cmp.Or(checkGivenName("vhost name", spec.Name), spec.Limits.validate(LimitConnections, LimitQueues))
}

// PutVhost creates a vhost or changes its settings. edit gets the present ones, or just the name.
// The user who creates a vhost gets every permission in it.
func (e *Engine) PutVhost(by, name string, edit func(spec *Vhost, exists bool) error) (created bool, err error) {
	err = e.administer(func() (Commit, error) {
		v, exists := e.vhosts[name]
		spec := Vhost{Name: name}
		if exists {
			spec = v.spec
			spec.Limits = maps.Clone(spec.Limits)
		}
		if err := cmp.Or(edit(&spec, exists), spec.Validate()); err != nil {
			return 0, err
		}
		if created = !exists; created {
			v = e.addVhost(spec)
		}
		return v.run(func() error {
			v.spec = spec
			v.define().Put(vhostKey(name), encodeRecord(spec))
			if exists {
				e.events.emit("vhost.updated", by, func() fields { return fields{"name": name} })
				return nil
			}
			e.events.emit("vhost.created", by, func() fields { return fields{"name": name} })
			if e.accounts[by] == nil {
				return nil
			}
			return v.setPermission(by, fullPermission(name, by))
		})
	})
	return created, err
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
		if ifDrained {
			if err := v.checkDrained(); err != nil {
				return err
			}
		}
		v.clear(by)
		v.define().Delete(vhostKey(name))
		v.closed = refuse(Forced, "broker forced connection closure with reason 'vhost '%s' is deleted'", name)
		delete(e.vhosts, name)
		e.retired.add(&v.meter.total)
		for c := range e.connections {
			if c.vhost == v {
				c.client.Disconnect(v.closed)
			}
		}
		e.events.emit("vhost.deleted", by, func() fields { return fields{"name": name} })
		return nil
	})
}

func (v *vhost) clear(by string) {
	for _, node := range slices.Collect(v.router.Queues()) {
		node.Value.delete(by)
	}
	for _, node := range slices.Collect(v.router.Exchanges()) {
		v.deleteExchange(by, node.Value)
	}
	for key := range v.policies {
		v.forgetPolicy(by, key)
	}
	for user := range v.grants {
		v.forgetUser(by, user)
	}
}
