package engine

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

// Definitions is a set of objects to import. What it does not name is left as it is. Its JSON
// is part of the data folder's format.
type Definitions struct {
	Users      []auth.User         `json:"users,omitempty"`
	Vhosts     []catalog.Vhost     `json:"vhosts,omitempty"`
	Parameters []catalog.Parameter `json:"parameters,omitempty"`
	// Inside has what goes into each vhost, by the vhost's name.
	Inside map[string]*VhostDefinitions `json:"inside,omitempty"`
	// Imports are the bindings across vhosts.
	Imports []catalog.Import `json:"imports,omitempty"`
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

// steps splits the definitions into small ones, each after those that it refers to.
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
		// The policies come together: a catch-all without those above it could drop messages.
		*step().In(name) = VhostDefinitions{Limits: in.Limits, Policies: in.Policies}
		eachChunk(in.Permissions, func(chunk []auth.Permission) { step().In(name).Permissions = chunk })
		eachChunk(in.TopicPermissions, func(chunk []auth.TopicPermission) { step().In(name).TopicPermissions = chunk })
		eachChunk(in.Exchanges, func(chunk []catalog.Exchange) { step().In(name).Exchanges = chunk })
		eachChunk(in.Queues, func(chunk []catalog.Queue) { step().In(name).Queues = chunk })
		eachChunk(in.Bindings, func(chunk []catalog.Binding) { step().In(name).Bindings = chunk })
	}
	eachChunk(d.Imports, func(chunk []catalog.Import) { step().Imports = chunk })
	return steps
}

func eachChunk[T any](items []T, use func([]T)) {
	for chunk := range slices.Chunk(items, chunkSize) {
		use(chunk)
	}
}
