package management

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// policyDefinition is a policy as it is listed, made, exported and imported.
type policyDefinition struct {
	Vhost      string  `json:"vhost,omitempty"`
	Name       string  `json:"name,omitempty"`
	Pattern    string  `json:"pattern"`
	ApplyTo    string  `json:"apply-to"`
	Definition table   `json:"definition"`
	Priority   integer `json:"priority"`
}

// policyKind tells operator policies from regular ones, which have the same routes.
type policyKind struct{ operator bool }

var regularPolicies, operatorPolicies = policyKind{}, policyKind{operator: true}

func (k policyKind) spec(d *policyDefinition) catalog.Policy {
	return catalog.Policy{Vhost: d.Vhost, Name: d.Name, Operator: k.operator, Pattern: d.Pattern,
		ApplyTo: cmp.Or(d.ApplyTo, arguments.ApplyToAll), Priority: int64(d.Priority), Definition: message.Table(d.Definition)}
}

func (k policyKind) read(r *request) ([]policyDefinition, error) {
	all, err := collectFromVhosts(r, r.Engine.Policies)
	all = slices.DeleteFunc(all, func(p catalog.Policy) bool { return p.Operator != k.operator || !r.pathMatches("name", p.Name) })
	return mapSlice(all, func(p *catalog.Policy) policyDefinition {
		return policyDefinition{p.Vhost, p.Name, p.Pattern, p.ApplyTo, table(p.Definition), integer(p.Priority)}
	}), err
}

func (k policyKind) put(r *request) (any, error) {
	var body policyDefinition
	if err := r.decode(&body, "pattern", "definition"); err != nil {
		return nil, err
	}
	body.Vhost, body.Name = r.vhost(), r.name()
	return putResult(r.Engine.PutPolicy(r.user.Name, k.spec(&body)))
}

func (k policyKind) delete(r *request) (any, error) {
	return nil, r.Engine.DeletePolicy(r.user.Name, r.vhost(), r.name(), k.operator)
}
