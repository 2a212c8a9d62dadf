package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/internal/arguments"
)

type policyKey struct {
	name     string
	operator bool
}

type policy struct {
	catalog.Policy
	names      *auth.Pattern
	definition map[string]any
}

// effectivePolicy is the policy and the operator policy that apply to an object. Either may be nil.
type effectivePolicy struct{ regular, operator *policy }

func (p *policy) appliesTo(kind, queueType string) bool {
	if kind == kindExchange {
		return p.ApplyTo == arguments.ApplyToAll || p.ApplyTo == arguments.ApplyToExchanges
	}
	return arguments.PolicyFitsQueue(p.ApplyTo, p.definition, queueType)
}

func (p *policy) matches(kind, name string) bool {
	if kind == kindQueue && name == arguments.ParkedQueue {
		return p.Pattern == arguments.ParkedPattern
	}
	return p.names.Matches(name)
}

func (p *policy) outranks(other *policy) bool {
	return other == nil || cmp.Or(cmp.Compare(p.Priority, other.Priority), cmp.Compare(other.Name, p.Name)) > 0
}

func (p *policy) name() string {
	if p == nil {
		return ""
	}
	return p.Name
}

func (v *vhost) matchPolicies(kind, queueType, name string) (g effectivePolicy) {
	for _, p := range v.policies {
		best := &g.regular
		if p.Operator {
			best = &g.operator
		}
		if p.outranks(*best) && p.matches(kind, name) && p.appliesTo(kind, queueType) {
			*best = p
		}
	}
	return g
}

func (q *liveQueue) matchPolicies(queueType string) effectivePolicy {
	if q.isReplyQueue || q.isEventFeed() {
		return effectivePolicy{}
	}
	return q.vhost.matchPolicies(kindQueue, queueType, q.Name)
}

// isEventFeed reports whether the queue is exclusive and bound to the event exchange. No policy applies to such a
// queue. Otherwise another user of its vhost could drop the events of every vhost, or dead-letter them to itself. An
// exclusive queue of the configured administrator also counts before its first binding, so that a policy cannot expire
// it first.
func (q *liveQueue) isEventFeed() bool {
	if q.owner == nil || q.vhost.name != DefaultVhost {
		return false
	}
	unbound := true
	for b := range q.node.Incoming() {
		if unbound = false; b.Source.Name == EventExchange {
			return true
		}
	}
	return unbound && q.isAdministrators()
}

func (q *liveQueue) isAdministrators() bool {
	return q.owner != nil && q.owner.username == q.vhost.engine.config.Admin.Username
}

// reviewEventFeed is called when a binding is made or removed, which may begin or end an event feed.
func reviewEventFeed(b *binding) {
	if b.Queue == nil {
		return
	}
	if q := b.Queue.Value; q.owner != nil && !q.deleted && (b.Source.Name == EventExchange || q.isAdministrators()) {
		q.configure()
	}
}

// definition merges the two policies.
func (g effectivePolicy) definition() map[string]any {
	var regular, operator map[string]any
	if g.regular != nil {
		regular = g.regular.definition
	}
	if g.operator != nil {
		operator = g.operator.definition
	}
	return arguments.MergePolicies(regular, operator)
}

func (v *vhost) addPolicy(p catalog.Policy) error {
	names, err := auth.CompilePattern(p.Pattern)
	if err == nil {
		v.policies[policyKey{p.Name, p.Operator}] = &policy{p, names, p.Definition.Map()}
	}
	return err
}

// policyQuotaTime is how long one critical section matches patterns. Their cost cannot be counted in bytes.
const policyQuotaTime = 2 * time.Millisecond

// applyPolicies applies the present policies to all objects, in as many critical sections as that takes. If only one
// policy has changed, it skips the objects that this policy does not match and did not apply to.
func (v *vhost) applyPolicies(by string, changed ...policyKey) {
	concerns := func(kind, name string, g effectivePolicy) bool {
		if len(changed) != 1 {
			return true
		}
		key, present := changed[0], v.policies[changed[0]]
		return g.regular.is(key) || g.operator.is(key) || present != nil && present.matches(kind, name)
	}
	exchanges, queues := slices.Collect(v.router.Exchanges()), slices.Collect(v.router.Queues())
	began := time.Now()
	goOn := func() bool {
		if time.Since(began) > policyQuotaTime {
			_ = v.yield()
			began = time.Now()
		}
		return v.closed == nil
	}
	for _, node := range exchanges {
		if x := node.Value; goOn() && !x.deleted && concerns(kindExchange, x.Name, x.policies) {
			x.configure()
		}
	}
	for _, node := range queues {
		if q := node.Value; goOn() && !q.deleted && concerns(kindQueue, q.Name, q.policies) {
			q.applyPolicies(by)
		}
	}
}

func (p *policy) is(key policyKey) bool { return p != nil && policyKey{p.Name, p.Operator} == key }

func (q *liveQueue) applyPolicies(by string) {
	before := q.policies
	if q.configure(); q.policies == before {
		return
	}
	event := "queue.policy.updated"
	if q.policies == (effectivePolicy{}) {
		event = "queue.policy.cleared"
	}
	q.vhost.engine.events.emit(event, by, func() fields {
		return cmp.Or(q.policies.regular, q.policies.operator).describe(fields{"vhost": q.vhost.name, "name": q.Name, "type": q.Settings.Type})
	})
}

// describe adds the policy, if there is one, to an event.
func (p *policy) describe(event fields) fields {
	if p != nil {
		event["pattern"], event["apply-to"], event["priority"], event["definition"] = p.Pattern, p.ApplyTo, p.Priority, p.definition
	}
	return event
}

func (v *vhost) forgetPolicy(by string, key policyKey) {
	v.topologyTx().Delete(v.policies[key].Key())
	delete(v.policies, key)
	event := "policy.cleared"
	if key.operator {
		event = "operator.policy.cleared"
	}
	v.engine.events.emit(event, by, func() fields { return fields{"vhost": v.name, "name": key.name} })
}

func (v *vhost) setPolicies(by string, policies ...catalog.Policy) error {
	keys := make([]policyKey, len(policies))
	for i, p := range policies {
		if err := v.addPolicy(p); err != nil {
			return err
		}
		keys[i] = policyKey{p.Name, p.Operator}
		catalog.Put(v.topologyTx(), p)
	}
	v.applyPolicies(by, keys...)
	for _, key := range keys {
		v.engine.events.emit("policy.set", by, func() fields { return v.policies[key].describe(fields{"vhost": v.name, "name": key.name}) })
	}
	return nil
}

// PutPolicy sets a policy and applies it to what exists.
func (e *Engine) PutPolicy(by string, p catalog.Policy) (created bool, err error) {
	if err := cmp.Or(p.Validate(), e.checkPattern(p)); err != nil {
		return false, invalid(err)
	}
	if err := e.checkPolicyFormat(p); err != nil {
		return false, err
	}
	err = e.run(p.Vhost, func(v *vhost) error {
		created = v.policies[policyKey{p.Name, p.Operator}] == nil
		return v.setPolicies(by, p)
	})
	return created, cmp.Or(err, e.Sync())
}

// checkPattern refuses a pattern that is invalid, or would keep the vhost locked for long. It tries the pattern with no lock held.
func (e *Engine) checkPattern(p catalog.Policy) error {
	trial, err := auth.CompilePattern(p.Pattern)
	if err != nil || !trial.Backtracks {
		return err
	}
	// A vhost that is yet to be made has no names.
	names, _ := inspect(e, p.Vhost, func(v *vhost) (names []string, _ error) {
		for node := range v.router.Queues() {
			names = append(names, node.Name)
		}
		for node := range v.router.Exchanges() {
			names = append(names, node.Name)
		}
		return names, nil
	})
	return trial.CheckSpeed(names)
}

// DeletePolicy removes a policy or an operator policy, and updates the objects that it applied to.
func (e *Engine) DeletePolicy(by, vhostName, name string, operator bool) error {
	err := e.run(vhostName, func(v *vhost) error {
		key := policyKey{name, operator}
		if v.policies[key] == nil {
			return refuse(NotFound, "no %s", v.describe("policy", name))
		}
		v.forgetPolicy(by, key)
		v.applyPolicies(by, key)
		return nil
	})
	return cmp.Or(err, e.Sync())
}

// Policies gives a vhost's policies of both kinds, sorted by name.
func (e *Engine) Policies(vhostName string) ([]catalog.Policy, error) {
	return inspect(e, vhostName, func(v *vhost) (policies []catalog.Policy, _ error) {
		for _, p := range v.policies {
			policies = append(policies, p.Policy)
		}
		slices.SortFunc(policies, func(a, b catalog.Policy) int { return cmp.Compare(a.Name, b.Name) })
		return policies, nil
	})
}
