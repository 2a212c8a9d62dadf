package catalog

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/internal/arguments"
)

// Vhost is a virtual host's settings.
type Vhost struct {
	Name             string   `json:"name"`
	Description      string   `json:"description,omitempty"`
	Tags             []string `json:"tags,omitempty"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Limits           Limits   `json:"limits,omitempty"`
	// Protected keeps the vhost from being deleted.
	Protected bool `json:"protected,omitempty"`
}

// Key implements Record.
func (spec Vhost) Key() string { return KindVhost.Key(spec.Name) }

// Validate says why the vhost could not be stored.
func (spec Vhost) Validate() error {
	if _, err := arguments.ParseQueue(nil, cmp.Or(spec.DefaultQueueType, arguments.Classic)); err != nil {
		return fmt.Errorf("invalid default queue type: %v", err)
	}
	return cmp.Or(CheckRequiredName("vhost name", spec.Name), spec.Limits.Validate(VhostLimits...))
}

// Update takes the wanted settings, but keeps the limits and a protection from deletion.
func (spec *Vhost) Update(wanted Vhost) {
	spec.Description, spec.Tags, spec.DefaultQueueType = wanted.Description, wanted.Tags, wanted.DefaultQueueType
	spec.Protected = spec.Protected || wanted.Protected
}
