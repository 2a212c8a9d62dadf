package catalog

import (
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// Policy gives arguments to the queues and exchanges whose names match. Of the policies that match
// an object only the one of highest priority counts, and beside it one operator policy.
type Policy struct {
	Vhost      string        `json:"vhost"`
	Name       string        `json:"name"`
	Operator   bool          `json:"operator,omitempty"`
	Pattern    string        `json:"pattern"`
	ApplyTo    string        `json:"apply_to"`
	Priority   int64         `json:"priority,omitempty"`
	Definition message.Table `json:"definition"`
}

// Key implements Record.
func (p Policy) Key() string { return KindPolicy.Key(p.Vhost, p.Name, strconv.FormatBool(p.Operator)) }

// Validate says why the policy could not be stored. It leaves the pattern to whoever compiles it.
func (p Policy) Validate() error {
	if err := arguments.ValidatePolicy(p.ApplyTo, p.Definition.Map()); err != nil {
		return fmt.Errorf("invalid policy '%s': %v", p.Name, err)
	}
	if p.Operator {
		if err := arguments.CheckOperatorKeys(p.Definition.Map()); err != nil {
			return err
		}
	}
	return CheckRequiredName("policy name", p.Name)
}
