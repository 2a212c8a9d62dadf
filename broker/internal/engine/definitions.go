package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Definitions is a set of objects to import. Objects that it does not name are left as they are. Its JSON is part of
// the data folder's format.
type Definitions struct {
	Users      []auth.User         `json:"users,omitempty"`
	Vhosts     []catalog.Vhost     `json:"vhosts,omitempty"`
	Parameters []catalog.Parameter `json:"parameters,omitempty"`
	// Inside has what goes into each vhost, by the vhost's name.
	Inside map[string]*VhostDefinitions `json:"inside,omitempty"`
	// Imports are the bindings across vhosts.
	Imports []catalog.Import `json:"imports,omitempty"`
	Shovels []catalog.Shovel `json:"shovels,omitempty"`
}

// VhostDefinitions is what an import puts into one vhost.
type VhostDefinitions struct {
	Limits           catalog.Limits         `json:"limits,omitempty"`
	Permissions      []auth.Permission      `json:"permissions,omitempty"`
	TopicPermissions []auth.TopicPermission `json:"topic_permissions,omitempty"`
	Policies         []catalog.Policy       `json:"policies,omitempty"`
	Exchanges        []catalog.Exchange     `json:"exchanges,omitempty"`
	Queues           []catalog.Queue        `json:"queues,omitempty"`
	Bindings         []catalog.Binding      `json:"bindings,omitempty"`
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

// steps splits the definitions into small sets. Each object comes after those that it refers to.
func (d *Definitions) steps() (steps []*Definitions) {
	step := func() *Definitions {
		steps = append(steps, &Definitions{})
		return steps[len(steps)-1]
	}
	eachChunk(d.Users, func(chunk []auth.User) { step().Users = chunk })
	eachChunk(d.Vhosts, func(chunk []catalog.Vhost) { step().Vhosts = chunk })
	eachChunk(d.Parameters, func(chunk []catalog.Parameter) { step().Parameters = chunk })
	for _, name := range slices.Sorted(maps.Keys(d.Inside)) {
		in := d.Inside[name]
		// The policies are applied together: a catch-all without those that outrank it could drop messages.
		*step().In(name) = VhostDefinitions{Limits: in.Limits, Policies: in.Policies}
		eachChunk(in.Permissions, func(chunk []auth.Permission) { step().In(name).Permissions = chunk })
		eachChunk(in.TopicPermissions, func(chunk []auth.TopicPermission) { step().In(name).TopicPermissions = chunk })
		eachChunk(in.Exchanges, func(chunk []catalog.Exchange) { step().In(name).Exchanges = chunk })
		eachChunk(in.Queues, func(chunk []catalog.Queue) { step().In(name).Queues = chunk })
		eachChunk(in.Bindings, func(chunk []catalog.Binding) { step().In(name).Bindings = chunk })
	}
	eachChunk(d.Imports, func(chunk []catalog.Import) { step().Imports = chunk })
	eachChunk(d.Shovels, func(chunk []catalog.Shovel) { step().Shovels = chunk })
	return steps
}

func eachChunk[T any](items []T, use func([]T)) {
	for chunk := range slices.Chunk(items, chunkSize) {
		use(chunk)
	}
}

var errImportInterrupted = refuse(Unavailable, "the broker is stopping; it finishes the import when it starts again")

// ImportDefinitions applies definitions that CheckDefinitions has passed, and returns once they are stored. A crash
// leaves all of them or none. It checks no permissions, and works in steps so that clients can go on meanwhile.
func (e *Engine) ImportDefinitions(by string, d *Definitions) error {
	var j *journal
	e.write(func(tx store.Tx) { j = newJournal(tx) })
	for _, step := range d.steps() {
		entry := &message.Message{Body: catalog.Encode(step)}
		e.write(func(tx store.Tx) { tx.Publish(entry, j.end()) })
		if e.store.Throttle(); e.stopping.Load() {
			e.dropJournal(j)
			return ErrShutdown
		}
	}
	e.write(func(tx store.Tx) { j.commit(e.store, tx, catalog.ImportJournal, "") })
	return e.applyDefinitions(by, j)
}

func (e *Engine) resumeDefinitions(j *journal) {
	defer e.recoverJournalPanic()
	if err := e.applyDefinitions(internalUser, j); err != nil {
		e.config.Logger.Error("an import could not be finished", "reason", err)
	}
}

func (e *Engine) applyDefinitions(by string, j *journal) error {
	var damage error
	for {
		entries, read := j.read(1)
		var step Definitions
		switch {
		case !read:
			time.Sleep(shortageInterval)
		case len(entries) == 0:
			return cmp.Or(e.Wait(e.dropJournal(j)), damage)
		case json.Unmarshal(entries[0].Message.Body, &step) != nil:
			damage = refuse(Unavailable, "a part of the import was damaged on disk; import it again")
		default:
			if err := e.applyDefinitionsStep(by, &step); err != nil {
				// Everything was checked, so the outcome is the same as if the other change had come just after the import.
				e.config.Logger.Warn("a part of an import is left out, as another change overtook it", "reason", err)
			}
		}
		if e.stopping.Load() || e.store.Err() != nil {
			return errImportInterrupted // the next start may repeat this step, which does no harm
		} else if !read {
			continue
		}
		e.write(func(tx store.Tx) { j.remove(tx, &entries[0]) })
		e.store.Throttle()
	}
}

func (e *Engine) applyDefinitionsStep(by string, d *Definitions) error {
	err := e.importGlobals(by, d)
	for name, inside := range d.Inside {
		err = errors.Join(err, e.run(name, func(v *vhost) error { return v.importTopology(by, inside) }))
	}
	for _, i := range d.Imports {
		err = errors.Join(err, e.changeImports(by, nil, &i))
	}
	return err
}

func (e *Engine) importGlobals(by string, d *Definitions) (problems error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	report := func(err error) { problems = errors.Join(problems, err) }
	for _, wanted := range d.Users {
		report(e.putUser(by, wanted.Name, func(user *auth.User, _ bool) error { user.Update(wanted); return nil }))
	}
	for _, wanted := range d.Vhosts {
		report(e.putVhost(by, wanted.Name, func(spec *catalog.Vhost, _ bool) error { spec.Update(wanted); return nil }))
	}
	for _, p := range d.Parameters {
		e.putParameter(by, p)
	}
	for _, s := range d.Shovels {
		report(e.putShovel(by, s))
	}
	for name, inside := range d.Inside {
		v := e.vhosts[name]
		if v == nil {
			continue // applyDefinitionsStep reports it
		}
		if len(inside.Limits) > 0 {
			report(e.putVhost(by, name, func(spec *catalog.Vhost, _ bool) error { spec.Limits = spec.Limits.With(inside.Limits); return nil }))
		}
		report(v.run(nil, func(*vhost) error { return v.importAccess(by, inside) }))
	}
	return problems
}

// importAccess needs the engine's lock too.
func (v *vhost) importAccess(by string, d *VhostDefinitions) (problems error) {
	for _, p := range d.Permissions {
		if v.engine.accounts[p.User] != nil {
			problems = errors.Join(problems, v.setPermission(by, p))
		}
	}
	for _, p := range d.TopicPermissions {
		if v.engine.accounts[p.User] != nil {
			problems = errors.Join(problems, v.setTopicPermission(by, p))
		}
	}
	return problems
}

func (v *vhost) importTopology(by string, d *VhostDefinitions) (problems error) {
	for _, spec := range d.Exchanges {
		if v.router.Exchange(spec.Name) == nil {
			v.createExchange(by, spec)
		}
	}
	for _, spec := range d.Queues {
		spec, _, err := spec.Complete(v.spec.DefaultQueueType)
		if problems = errors.Join(problems, err); err == nil && v.router.Queue(spec.Name) == nil {
			v.createQueue(by, spec)
		}
	}
	for _, b := range d.Bindings {
		_, err := v.bindUnchecked(by, b) // an end may have been replaced since the check
		problems = errors.Join(problems, err)
	}
	if len(d.Policies) > 0 {
		problems = errors.Join(problems, v.setPolicies(by, d.Policies...))
	}
	return problems
}
