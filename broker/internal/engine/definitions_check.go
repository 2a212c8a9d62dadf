package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// definitionsCheck collects what is wrong with some definitions.
type definitionsCheck struct {
	engine   *Engine
	users    map[string]bool
	vhosts   map[string]vhostCheck
	problems []error
}

func (c *definitionsCheck) report(err error, format string, args ...any) {
	if err != nil {
		c.problems = append(c.problems, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err))
	}
}

// CheckDefinitions gives all that would keep the definitions from being imported whole. It changes nothing.
func (e *Engine) CheckDefinitions(d *Definitions) []error {
	c := &definitionsCheck{engine: e, users: map[string]bool{}, vhosts: map[string]vhostCheck{}}
	for _, user := range e.Users() {
		c.users[user.Name] = true
	}
	for _, user := range d.Users {
		c.report(user.Validate(), "user '%s'", user.Name)
		c.users[user.Name] = true
	}
	for _, p := range d.Parameters {
		c.report(p.Validate(), "global parameter '%s'", p.Name)
	}
	defined := map[string]*catalog.Vhost{}
	for i, spec := range d.Vhosts {
		c.report(spec.Validate(), "vhost '%s'", spec.Name)
		defined[spec.Name] = &d.Vhosts[i]
	}
	for _, name := range slices.Sorted(maps.Keys(d.Inside)) {
		c.checkVhost(name, defined[name], d.Inside[name])
	}
	added := map[string]int{}
	for _, i := range d.Imports {
		c.report(c.checkImport(i, defined, added), "import from '%s' in vhost '%s' to '%s' in vhost '%s'", i.Source, i.SourceVhost, i.Destination, i.Vhost)
	}
	c.checkShovels(d.Shovels)
	return c.problems
}

func (c *definitionsCheck) checkShovels(shovels []catalog.Shovel) {
	e, added := c.engine, map[string]int{}
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, s := range shovels {
		err := e.checkShovel(s, added[s.Vhost])
		if err == nil && s.User != "" && !c.users[s.User] {
			err = refuse(NotFound, "there is no user '%s' for it to run as", s.User)
		}
		c.report(err, "shovel '%s' in vhost '%s'", s.Name, s.Vhost)
		if _, exists := e.shovels[s.Vhost][s.Name]; !exists {
			added[s.Vhost]++
		}
	}
}

// checkImport adds each import that is new to the count for its vhost in added.
func (c *definitionsCheck) checkImport(i catalog.Import, defined map[string]*catalog.Vhost, added map[string]int) error {
	for _, name := range []string{i.SourceVhost, i.Vhost} {
		if _, checked := c.vhosts[name]; !checked {
			if _, missing := c.engine.vhost(name); missing != nil && defined[name] == nil {
				return missing
			}
			c.checkVhost(name, defined[name], &VhostDefinitions{})
		}
	}
	exporter, importer := c.vhosts[i.SourceVhost], c.vhosts[i.Vhost]
	importer.present.lock(nil, exporter.present)
	defer importer.present.unlock()
	source, destination := exporter.exchange(i.Source), importer.queue(i.Destination)
	if err := cmp.Or(c.engine.validateImport(i), checkQueueBinding(i.Binding, source, destination)); err != nil {
		return err
	}
	if exporter.present.router.FindImport(importBetween(i, source, destination)) == nil {
		added[i.Vhost]++
	}
	return importer.present.checkImportLimit(added[i.Vhost])
}

// vhostCheck looks at a vhost as it is, and at a scratch vhost that gets the objects which the definitions would add.
type vhostCheck struct {
	*definitionsCheck
	present, added *vhost
}

func (c *definitionsCheck) checkVhost(name string, defined *catalog.Vhost, d *VhostDefinitions) {
	present, missing := c.engine.vhost(name)
	if missing != nil && defined == nil {
		c.report(missing, "create the vhost first, or add it to \"vhosts\"")
		return
	}
	if missing != nil {
		present = newVhost(c.engine, catalog.Vhost{Name: name})
	}
	present.mu.Lock()
	spec, queues := present.spec, present.limitedQueues()
	present.mu.Unlock()
	if defined != nil {
		spec.Update(*defined)
	}
	spec.Limits = spec.Limits.With(d.Limits)
	c.report(cmp.Or(d.Limits.Validate(catalog.VhostLimits...), c.engine.checkByteLimit(d.Limits), c.engine.checkDefaultType(spec)), "vhost '%s'", name)

	v := vhostCheck{c, present, newVhost(c.engine, spec)}
	c.vhosts[name] = v
	v.checkAccess(d)
	inChunks(present, d.Exchanges, func(x catalog.Exchange) { v.reportIn(v.checkExchange(x), kindExchange, x.Name) })
	inChunks(present, d.Queues, func(q catalog.Queue) { v.reportIn(v.checkQueue(q), kindQueue, q.Name) })
	inChunks(present, d.Bindings, func(b catalog.Binding) {
		c.report(v.checkBinding(b), "binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, name)
	})
	if added := v.added.limitedQueues(); added > 0 && spec.Limits.Reached(catalog.LimitQueues, queues+added-1) {
		c.report(fmt.Errorf("%d queues would pass its limit of %d", queues+added, spec.Limits[catalog.LimitQueues]), "vhost '%s'", name)
	}
}

func (v vhostCheck) reportIn(err error, kind, name string) {
	v.report(err, "%s '%s' in vhost '%s'", kind, name, v.present.name)
}

func (v vhostCheck) checkAccess(d *VhostDefinitions) {
	for _, p := range d.Permissions {
		v.reportIn(cmp.Or(v.checkUser(p.User), p.Validate()), "permission of", p.User)
	}
	for _, p := range d.TopicPermissions {
		v.reportIn(cmp.Or(v.checkUser(p.User), p.Validate()), "topic permission of", p.User)
	}
	for _, p := range d.Policies {
		v.reportIn(cmp.Or(p.Validate(), v.engine.checkPattern(p), v.engine.checkPolicyFormat(p)), "policy", p.Name)
	}
}

func (v vhostCheck) checkUser(name string) error {
	if !v.users[name] {
		return refuse(NotFound, "there is no such user")
	}
	return nil
}

func (v vhostCheck) exchange(name string) *exchangeNode {
	return cmp.Or(v.present.router.Exchange(name), v.added.router.Exchange(name))
}

func (v vhostCheck) queue(name string) *queueNode {
	return cmp.Or(v.present.router.Queue(name), v.added.router.Queue(name))
}

func (v vhostCheck) checkExchange(spec catalog.Exchange) error {
	if _, err := parseExchange(spec); err != nil {
		return err
	} else if err := v.engine.checkExchangeFormat(spec); err != nil {
		return err
	}
	if node := v.exchange(spec.Name); node != nil {
		return node.Value.checkEquivalent(spec)
	}
	if strings.HasPrefix(spec.Name, reservedPrefix) {
		return refuse(AccessRefused, "the prefix %s is reserved", reservedPrefix)
	}
	v.added.addExchange(spec)
	return nil
}

func (v vhostCheck) checkQueue(spec catalog.Queue) error {
	spec, settings, invalidSpec := spec.Complete(v.added.spec.DefaultQueueType)
	if node := v.queue(spec.Name); node != nil {
		return cmp.Or(invalidSpec, node.Value.checkEquivalent(nil, spec))
	}
	v.added.addQueue(spec) // even an invalid one, or each of its bindings would be a problem too
	if strings.HasPrefix(spec.Name, reservedPrefix) && !strings.HasPrefix(spec.Name, generatedQueuePrefix) {
		return refuse(AccessRefused, "the prefix %s is reserved", reservedPrefix)
	}
	return cmp.Or(invalidSpec, catalog.CheckRequiredName("queue name", spec.Name), v.engine.checkQueueFormat(settings))
}

var errNoSource = refuse(NotFound, "there is no such source")

func (v vhostCheck) checkBinding(b catalog.Binding) error {
	switch source := v.exchange(b.Source); {
	case b.HasDefaultExchange():
		return errDefaultExchange
	case !b.ToExchange:
		return checkQueueBinding(b, source, v.queue(b.Destination))
	case source == nil:
		return errNoSource
	case v.exchange(b.Destination) == nil:
		return refuse(NotFound, "there is no such destination exchange")
	default:
		return checkBinding(b, source)
	}
}

func checkQueueBinding(b catalog.Binding, source *exchangeNode, destination *queueNode) error {
	switch {
	case source == nil:
		return errNoSource
	case destination == nil || destination.Value.isReplyQueue:
		return refuse(NotFound, "there is no such destination queue")
	}
	return cmp.Or(destination.Value.checkOwner(nil), checkBinding(b, source))
}
