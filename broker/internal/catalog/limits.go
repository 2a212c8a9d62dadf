package catalog

import (
	"fmt"
	"maps"
	"slices"
)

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
