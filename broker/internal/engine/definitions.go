package engine

import (
	"cmp"
	"maps"
	"slices"
)

// Definitions is a set of objects to import. What it does not name is left as it is.
type Definitions struct {
	Users      []User
	Vhosts     []Vhost
	Parameters []Parameter
	// Inside has what goes into each vhost, by the vhost's name.
	Inside map[string]*VhostDefinitions
}

// VhostDefinitions is what an import puts into one vhost.
type VhostDefinitions struct {
	Limits           Limits
	Permissions      []Permission
	TopicPermissions []TopicPermission
	Policies         []Policy
	Exchanges        []Exchange
	Queues           []Queue
	Bindings         []Binding
}

// In gives the definitions for one vhost, to be added to.
func (d *Definitions) In(vhost string) *VhostDefinitions {
	if d.Inside == nil {
		d.Inside = map[string]*VhostDefinitions{}
	}
	if d.Inside[vhost] == nil {
		d.Inside[vhost] = &VhostDefinitions{}
	}
	return d.Inside[vhost]
}

// Import applies definitions in which CheckDefinitions found nothing wrong, and returns once they are
// stored. It needs no permissions, and works in chunks, so that clients go on meanwhile.
func (e *Engine) Import(by string, d *Definitions) error {
	err := e.administer(func() (Commit, error) { return 0, e.importGlobals(by, d) })
	for _, name := range slices.Sorted(maps.Keys(d.Inside)) {
		if err == nil {
			err = e.importInto(by, name, d.Inside[name])
		}
	}
	return cmp.Or(err, e.Wait(e.store.Begin().End()))
}

func (e *Engine) importGlobals(by string, d *Definitions) error {
	for _, wanted := range d.Users {
		if _, err := e.putUser(by, wanted.Name, func(user *User, _ bool) error { user.Adopt(wanted); return nil }); err != nil {
			return err
		}
	}
	for _, wanted := range d.Vhosts {
		if _, err := e.putVhost(by, wanted.Name, func(spec *Vhost, _ bool) error { spec.Adopt(wanted); return nil }); err != nil {
			return err
		}
	}
	for _, p := range d.Parameters {
		e.putParameter(by, p)
	}
	for name, inside := range d.Inside {
		if err := e.importAccess(by, name, inside); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) importAccess(by, vhostName string, d *VhostDefinitions) error {
	v, err := e.vhostLocked(vhostName)
	if err == nil && len(d.Limits) > 0 {
		_, err = e.putVhost(by, vhostName, func(spec *Vhost, _ bool) error { spec.Limits = spec.Limits.with(d.Limits); return nil })
	}
	if err != nil {
		return err
	}
	return cmp.Or(
		changeInChunks(v, d.Permissions, func(p Permission) error { return v.setPermission(by, p) }),
		changeInChunks(v, d.TopicPermissions, func(p TopicPermission) error { return v.setTopicPermission(by, p) }),
	)
}

func (e *Engine) importInto(by, vhostName string, d *VhostDefinitions) error {
	v, err := e.vhost(vhostName)
	if err != nil {
		return err
	}
	if len(d.Policies) > 0 {
		if _, err := v.run(func() error { return v.setPolicies(by, d.Policies...) }); err != nil {
			return err
		}
	}
	importer := &Connection{vhost: v, username: by}
	return cmp.Or(
		changeInChunks(v, d.Exchanges, func(spec Exchange) error {
			if v.router.Exchange(spec.Name) == nil {
				v.createExchange(by, spec)
			}
			return nil
		}),
		changeInChunks(v, d.Queues, func(spec Queue) error {
			spec, _, err := spec.complete(spec.typeByDefault(v.spec.DefaultQueueType))
			if err == nil && v.router.Queue(spec.Name) == nil {
				importer.createQueue(spec)
			}
			return err
		}),
		changeInChunks(v, d.Bindings, func(b Binding) error {
			ends, err := v.resolveBinding(b)
			if err == nil {
				err = b.Validate(ends.Source.Type) // the source may have been replaced since the check
			}
			if err == nil {
				v.bind(by, ends)
			}
			return err
		}),
	)
}

// changeInChunks is inChunks for changes. It stops at the first error, and does not wait for the store.
func changeInChunks[T any](v *vhost, items []T, change func(T) error) error {
	for chunk := range slices.Chunk(items, inspectChunk) {
		_, err := v.run(func() error {
			for _, item := range chunk {
				if err := change(item); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
