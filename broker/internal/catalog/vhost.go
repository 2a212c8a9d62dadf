package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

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
	// Tracing is nil where it was never set. An Update then leaves it as it is.
	Tracing *bool `json:"tracing,omitempty"`
}

// IsTraced reports whether the vhost's messages are copied to its trace exchange.
func (spec *Vhost) IsTraced() bool { return spec.Tracing != nil && *spec.Tracing }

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
	spec.Protected, spec.Tracing = spec.Protected || wanted.Protected, cmp.Or(wanted.Tracing, spec.Tracing)
}

// The names of limits on vhosts and users.
const (
	LimitConnections = "max-connections"
	LimitQueues      = "max-queues"
	LimitBytes       = "max-bytes"
	LimitChannels    = "max-channels"
)

// VhostLimits names the limits that a vhost can have.
var VhostLimits = []string{LimitConnections, LimitQueues, LimitBytes}

// Limits maps a limit's name to its value. One that is absent or negative is no limit.
type Limits map[string]int64

// Reached reports whether a count is at the named limit, or over it.
func (l Limits) Reached(name string, count int) bool {
	limit, ok := l[name]
	return ok && limit >= 0 && int64(count) >= limit
}

// With gives a copy that has the other limits too.
func (l Limits) With(other Limits) Limits {
	merged := Limits{}
	maps.Copy(merged, l)
	maps.Copy(merged, other)
	return merged
}

// Validate refuses a limit that is not among the known ones.
func (l Limits) Validate(known ...string) error {
	for name := range l {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown limit '%s'; the limits are %q", name, known)
		}
	}
	return nil
}
