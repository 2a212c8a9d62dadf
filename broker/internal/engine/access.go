package engine

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/internal/arguments"
)

// The kinds of object that permissions cover.
const (
	kindExchange = "exchange"
	kindQueue    = "queue"
)

// defaultExchangeAlias is the name under which permissions know the default exchange.
const defaultExchangeAlias = "amq.default"

// checkAccess is the one access check, for every protocol and for HTTP.
func (c *Connection) checkAccess(r auth.Access, kind, name string) error {
	if kind == kindExchange {
		name = cmp.Or(name, defaultExchangeAlias)
	}
	if c.vhost.acl.Allows(c.username, r, name) {
		return nil
	}
	return refuse(AccessRefused, "%s access to %s refused for user '%s'", r, c.vhost.describe(kind, name), c.username)
}

// MayDeleteQueue says why the user could not delete a queue of that name, whether or not there is one.
func (c *Connection) MayDeleteQueue(name string) error {
	return c.run(func(*vhost) error { return c.checkAccess(auth.Configure, kindQueue, name) })
}

// checkVhostAccess is the check for what needs no right, such as a passive declare: the user must still be let into the vhost.
func (c *Connection) checkVhostAccess() error {
	if !c.vhost.acl.Admits(c.username) {
		return refuse(AccessRefused, "access to vhost '%s' refused for user '%s'", c.vhost.name, c.username)
	}
	return nil
}

// checkTopicAccess checks routing keys against the user's topic permission on an exchange, if it has one.
func (c *Connection) checkTopicAccess(r auth.Access, x *exchange, keys ...[]byte) error {
	if x.Type != arguments.Topic {
		return nil
	}
	permission := c.vhost.acl.Topic(c.username, x.Name)
	for _, key := range keys {
		if permission != nil && !c.topics.Allows(permission, r, key) {
			return refuse(AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
				r, key, c.vhost.describe(kindExchange, x.Name), c.username)
		}
	}
	return nil
}

// checkForwardAccess checks what naming a dead-letter or alternate exchange amounts to: reading from the
// object and writing to that exchange.
func (c *Connection) checkForwardAccess(kind, name string, to *string) error {
	if to == nil {
		return nil
	}
	return cmp.Or(c.checkAccess(auth.Read, kind, name), c.checkAccess(auth.Write, kindExchange, *to))
}

// cancelForbiddenConsumers needs the engine's lock too.
func (v *vhost) cancelForbiddenConsumers(user string) {
	if account := v.engine.accounts[user]; account == nil || account.connections == 0 {
		return
	}
	var forbidden []*Consumer
	for node := range v.router.Queues() {
		for _, consumer := range node.Value.consumers {
			c := consumer.session.connection
			if c.username == user && (c.checkVhostAccess() != nil || !consumer.queue.isReplyQueue && c.checkAccess(auth.Read, kindQueue, node.Name) != nil) {
				forbidden = append(forbidden, consumer)
			}
		}
	}
	for _, consumer := range forbidden {
		consumer.cancelByBroker()
	}
}
