package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// reservedPrefix starts the names that only the broker may give.
const reservedPrefix = "amq."

type exchange struct {
	catalog.Exchange
	vhost    *vhost
	node     *exchangeNode
	edited   []string // the arguments that were changed in place, which a redeclare need not match
	policies effectivePolicy
	settings arguments.Exchange
	deleted  bool
	meter    stats.Meter
	// isTopic says that it routes as a topic exchange, so that topic permissions apply.
	isTopic bool
	// memory is nil unless it is of the type that deduplicates.
	memory *idMemory
	// unroutable is nil until a message that was published to it has reached no queue.
	unroutable *unroutableLog
}

var errDefaultExchange = refuse(AccessRefused, "operation not permitted on the default exchange")

// ExchangeTypes gives the names of the types that an exchange can have, sorted.
func ExchangeTypes() []string { return routing.Types() }

func parseExchange(spec catalog.Exchange) (arguments.Exchange, error) {
	if !routing.HasType(spec.Type) {
		return arguments.Exchange{}, refuse(Precondition, "unknown exchange type '%s'", spec.Type)
	}
	settings, err := arguments.ParseExchange(spec.Type, spec.Arguments.Map())
	if err := cmp.Or(err, routing.CheckArguments(spec.Type, spec.Arguments)); err != nil {
		return settings, refuse(Precondition, "invalid arg for exchange '%s': %v", spec.Name, err)
	}
	return settings, invalid(catalog.CheckName("exchange name", spec.Name))
}

func (v *vhost) addBuiltInExchanges() {
	for name, kind := range map[string]string{
		"":            arguments.Direct,
		"amq.direct":  arguments.Direct,
		"amq.fanout":  arguments.Fanout,
		"amq.topic":   arguments.Topic,
		"amq.headers": arguments.Headers,
		"amq.match":   arguments.Headers,
	} {
		v.addExchange(catalog.Exchange{Name: name, Type: kind, Durable: true})
	}
	v.addExchange(catalog.Exchange{Name: TraceExchange, Type: arguments.Topic, Durable: true, Internal: true})
	if v.name == DefaultVhost {
		v.addExchange(catalog.Exchange{Name: EventExchange, Type: arguments.Topic, Durable: true, Internal: true})
	}
}

func (v *vhost) addExchange(spec catalog.Exchange) *exchange {
	spec.Arguments = slices.Clone(spec.Arguments)
	x := &exchange{Exchange: spec, vhost: v, isTopic: arguments.RoutesAs(spec.Type, spec.Arguments.Map()) == arguments.Topic}
	if isGate(x.Type) {
		v.gates++
	}
	if x.Type == arguments.Deduplicating {
		x.memory = v.newIDMemory(kindExchange, x.Name, x.Durable)
	}
	x.node = v.router.AddExchange(spec.Name, spec.Type, spec.Arguments, x)
	return x
}

// configure works out the exchange's settings from its arguments and its policy.
func (x *exchange) configure() {
	// A policy must not be a way to read events or traces, or to catch every message that names no queue.
	if x.Name == "" || x.Name == EventExchange || x.Name == TraceExchange {
		return
	}
	x.policies = effectivePolicy{regular: x.vhost.matchPolicies(kindExchange, "", x.Name).regular}
	x.settings = arguments.EffectiveExchange(x.Arguments.Map(), x.policies.definition())
	if x.node.SetAlternate(x.settings.Alternate); x.memory != nil {
		x.memory.configure(x.settings.Deduplication)
	}
}

func (x *exchange) builtIn() bool { return x.Name == "" || strings.HasPrefix(x.Name, reservedPrefix) }

func (x *exchange) record() catalog.ExchangeRecord {
	return catalog.ExchangeRecord{Vhost: x.vhost.name, Exchange: x.Exchange, Edited: x.edited}
}

func (x *exchange) save() {
	if x.Durable {
		catalog.Put(x.vhost.topologyTx(), x.record())
	}
}

func (x *exchange) emit(key, by string) {
	x.vhost.engine.events.emit(key, by, func() fields {
		return fields{"vhost": x.vhost.name, "name": x.Name, "type": x.Type, "durable": x.Durable,
			"auto_delete": x.AutoDelete, "internal": x.Internal, "arguments": x.Arguments.Map()}
	})
}

func (v *vhost) exchange(name string) (*exchange, error) {
	node := v.router.Exchange(name)
	if node == nil {
		return nil, refuse(NotFound, "no %s", v.describe(kindExchange, name))
	}
	return node.Value, nil
}

// DeclareExchange creates an exchange, or checks that the one of that name is equivalent.
func (c *Connection) DeclareExchange(spec catalog.Exchange) (created bool, err error) {
	settings, invalidSpec := parseExchange(spec)
	if spec.Name == "" {
		return false, cmp.Or(invalidSpec, errDefaultExchange)
	}
	err = c.update(func(v *vhost) error {
		if err := cmp.Or(c.checkAccess(auth.Configure, kindExchange, spec.Name), invalidSpec); err != nil {
			return err
		}
		if node := v.router.Exchange(spec.Name); node != nil {
			return node.Value.checkEquivalent(spec)
		}
		if strings.HasPrefix(spec.Name, reservedPrefix) {
			return refuse(AccessRefused, "exchange name '%s' contains reserved prefix 'amq.*'", spec.Name)
		}
		if err := cmp.Or(c.checkForwardAccess(kindExchange, spec.Name, settings.Alternate), v.engine.checkExchangeFormat(spec)); err != nil {
			return err
		}
		v.createExchange(c.username, spec)
		created = true
		return nil
	})
	return created, err
}

func (v *vhost) createExchange(by string, spec catalog.Exchange) {
	x := v.addExchange(spec)
	x.configure()
	x.save()
	x.emit("exchange.created", by)
}

func (x *exchange) checkEquivalent(spec catalog.Exchange) error {
	object := x.vhost.describe(kindExchange, x.Name)
	return cmp.Or(
		checkSame(object, "type", spec.Type, x.Type),
		checkSame(object, "durable", spec.Durable, x.Durable),
		checkSame(object, "auto_delete", spec.AutoDelete, x.AutoDelete),
		checkSame(object, "internal", spec.Internal, x.Internal),
		checkSameArguments(object, spec.Arguments, x.Arguments, x.edited, arguments.ExchangeDifferences),
	)
}

// CheckExchange is a passive declare: it fails unless the exchange exists.
func (c *Connection) CheckExchange(name string) error {
	if name == "" {
		return errDefaultExchange
	}
	return c.update(func(v *vhost) error {
		_, err := v.exchange(name)
		return cmp.Or(c.checkVhostAccess(), err)
	})
}

// DeleteExchange removes an exchange and its bindings. It reports whether there was one.
func (c *Connection) DeleteExchange(name string, ifUnused bool) (existed bool, err error) {
	if name == "" {
		return false, errDefaultExchange
	}
	err = c.update(func(v *vhost) error {
		if strings.HasPrefix(name, reservedPrefix) {
			return refuse(AccessRefused, "deletion of system %s not allowed", v.describe(kindExchange, name))
		}
		node := v.router.Exchange(name)
		if err := c.checkAccess(auth.Configure, kindExchange, name); err != nil || node == nil {
			return err
		}
		if ifUnused && node.HasOutgoing() {
			return refuse(Precondition, "%s in use", v.describe(kindExchange, name))
		}
		existed = true
		v.deleteExchange(c.username, node.Value)
		return nil
	})
	return existed, err
}

func (v *vhost) deleteExchange(by string, x *exchange) {
	if !x.deleted {
		v.forgetBindings(by, v.removeExchange(by, x))
	}
}

// removeExchange removes only the exchange. It gives its bindings, which the caller passes to forgetBindings.
func (v *vhost) removeExchange(by string, x *exchange) []*binding {
	if x.deleted = true; isGate(x.Type) {
		v.gates--
	}
	if x.memory != nil {
		x.memory.clear()
	}
	if x.Durable && !x.builtIn() {
		v.topologyTx().Delete(x.record().Key())
	}
	x.emit("exchange.deleted", by)
	for _, b := range slices.Collect(x.node.Imports()) {
		v.removeImport(by, b)
	}
	return v.router.RemoveExchange(x.node)
}
