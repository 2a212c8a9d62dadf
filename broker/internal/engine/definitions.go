package engine

import (
	"maps"
	"slices"
)

// Definitions is a set of objects to import. What it does not name is left as it is. Its JSON
// is part of the data folder's format.
type Definitions struct {
	Users      []User      `json:"users,omitempty"`
	Vhosts     []Vhost     `json:"vhosts,omitempty"`
	Parameters []Parameter `json:"parameters,omitempty"`
	// Inside has what goes into each vhost, by the vhost's name.
	Inside map[string]*VhostDefinitions `json:"inside,omitempty"`
	// Imports are the bindings across vhosts.
	Imports []Import `json:"imports,omitempty"`
}

// VhostDefinitions is what an import puts into one vhost.
type VhostDefinitions struct {
	Limits           Limits            `json:"limits,omitempty"`
	Permissions      []Permission      `json:"permissions,omitempty"`
	TopicPermissions []TopicPermission `json:"topic_permissions,omitempty"`
	Policies         []Policy          `json:"policies,omitempty"`
	Exchanges        []Exchange        `json:"exchanges,omitempty"`
	Queues           []Queue           `json:"queues,omitempty"`
	Bindings         []Binding         `json:"bindings,omitempty"`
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

// steps splits the definitions into small ones, each after those that it refers to.
func (d *Definitions) steps() (steps []*Definitions) {
	step := func() *Definitions {
		steps = append(steps, &Definitions{})
		return steps[len(steps)-1]
	}
	eachChunk(d.Users, func(chunk []User) { step().Users = chunk })
	eachChunk(d.Vhosts, func(chunk []Vhost) { step().Vhosts = chunk })
	eachChunk(d.Parameters, func(chunk []Parameter) { step().Parameters = chunk })
	for _, name := range slices.Sorted(maps.Keys(d.Inside)) {
		in := d.Inside[name]
		// The policies come together: a catch-all without those above it could drop messages.
		*step().In(name) = VhostDefinitions{Limits: in.Limits, Policies: in.Policies}
		eachChunk(in.Permissions, func(chunk []Permission) { step().In(name).Permissions = chunk })
		eachChunk(in.TopicPermissions, func(chunk []TopicPermission) { step().In(name).TopicPermissions = chunk })
		eachChunk(in.Exchanges, func(chunk []Exchange) { step().In(name).Exchanges = chunk })
		eachChunk(in.Queues, func(chunk []Queue) { step().In(name).Queues = chunk })
		eachChunk(in.Bindings, func(chunk []Binding) { step().In(name).Bindings = chunk })
	}
	eachChunk(d.Imports, func(chunk []Import) { step().Imports = chunk })
	return steps
}

func eachChunk[T any](items []T, use func([]T)) {
	for chunk := range slices.Chunk(items, inspectChunk) {
		use(chunk)
	}
}
