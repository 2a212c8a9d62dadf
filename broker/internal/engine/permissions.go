package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

// The kinds of object that permissions cover.
const (
	kindExchange = "exchange"
	kindQueue    = "queue"
)

// defaultExchangeAlias is the name under which permissions know the default exchange.
const defaultExchangeAlias = "amq.default"

// checkAccess is the one access check, for every protocol and for HTTP.
func (c *Connection) checkAccess(access auth.Access, kind, name string) error {
	if kind == kindExchange {
		name = cmp.Or(name, defaultExchangeAlias)
	}
	if c.vhost.acl.Allows(c.username, access, name) {
		return nil
	}
	return refuse(AccessRefused, "%s access to %s refused for user '%s'", access, c.vhost.describe(kind, name), c.username)
}

// MayDeleteQueue says why the user could not delete a queue of that name, whether or not there is one.
func (c *Connection) MayDeleteQueue(name string) error {
	return c.run(func(*vhost) error { return c.checkAccess(auth.Configure, kindQueue, name) })
}

// checkVhostAccess is for operations that need no permission on an object, such as a passive declare. The user must
// still have access to the vhost.
func (c *Connection) checkVhostAccess() error {
	if !c.vhost.acl.Admits(c.username) {
		return refuse(AccessRefused, "access to vhost '%s' refused for user '%s'", c.vhost.name, c.username)
	}
	return nil
}

// checkTopicAccess checks routing keys against the user's topic permission on an exchange, if it has one.
func (c *Connection) checkTopicAccess(access auth.Access, x *exchange, keys ...[]byte) error {
	if !x.isTopic {
		return nil
	}
	permission := c.vhost.acl.Topic(c.username, x.Name)
	for _, key := range keys {
		if permission != nil && !c.topics.Allows(permission, access, key) {
			return refuse(AccessRefused, "%s access to topic '%s' in %s refused for user '%s'",
				access, key, c.vhost.describe(kindExchange, x.Name), c.username)
		}
	}
	return nil
}

// checkForwardAccess checks the naming of a dead-letter or alternate exchange. That amounts to reading from the object
// and writing to the exchange.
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

func (v *vhost) setPermission(by string, p auth.Permission) error {
	if err := v.acl.Set(p); err != nil {
		return invalid(err)
	}
	v.cancelForbiddenConsumers(p.User)
	catalog.Put(v.topologyTx(), p)
	v.engine.events.emit("permission.created", by, func() fields {
		return fields{"vhost": v.name, "user": p.User, "configure": p.Configure, "write": p.Write, "read": p.Read}
	})
	return nil
}

func (v *vhost) setTopicPermission(by string, p auth.TopicPermission) error {
	if err := v.acl.SetTopic(p); err != nil {
		return invalid(err)
	}
	catalog.Put(v.topologyTx(), p)
	v.engine.events.emit("topic.permission.created", by, func() fields {
		return fields{"vhost": v.name, "user": p.User, "exchange": p.Exchange, "write": p.Write, "read": p.Read}
	})
	return nil
}

func (v *vhost) clearPermission(by, user string) {
	v.acl.Delete(user)
	v.topologyTx().Delete(auth.Permission{Vhost: v.name, User: user}.Key())
	v.engine.events.emit("permission.deleted", by, func() fields { return fields{"vhost": v.name, "user": user} })
	v.cancelForbiddenConsumers(user)
}

func (v *vhost) clearTopicPermission(by, user, exchange string) {
	v.acl.DeleteTopic(user, exchange)
	v.topologyTx().Delete(auth.TopicPermission{Vhost: v.name, User: user, Exchange: exchange}.Key())
	v.engine.events.emit("topic.permission.deleted", by, func() fields {
		return fields{"vhost": v.name, "user": user, "exchange": exchange}
	})
}

func (v *vhost) forgetUser(by, user string) {
	if v.acl.Admits(user) {
		v.clearPermission(by, user)
	}
	for _, exchange := range v.acl.TopicExchanges(user) {
		v.clearTopicPermission(by, user, exchange)
	}
}

// changeACL changes what an existing user may do in an existing vhost. That takes both locks, so that either is enough to read the ACL.
func (e *Engine) changeACL(vhostName, user string, change func(*vhost) error) error {
	return e.update(func() error {
		v, err := e.vhostLocked(vhostName)
		if err != nil {
			return err
		}
		if e.accounts[user] == nil {
			return refuse(NotFound, "user '%s' not found", user)
		}
		return v.run(nil, change)
	})
}

// PutPermission sets a permission. It applies at once, to open connections too.
func (e *Engine) PutPermission(by string, p auth.Permission) (created bool, err error) {
	err = e.changeACL(p.Vhost, p.User, func(v *vhost) error {
		created = !v.acl.Admits(p.User)
		return v.setPermission(by, p)
	})
	return created, err
}

// DeletePermission withdraws a user's access to a vhost.
func (e *Engine) DeletePermission(by, vhostName, user string) error {
	return e.changeACL(vhostName, user, func(v *vhost) error {
		if !v.acl.Admits(user) {
			return refuse(NotFound, "user '%s' has no permission in vhost '%s'", user, vhostName)
		}
		v.clearPermission(by, user)
		return nil
	})
}

// PutTopicPermission sets a topic permission. It reports whether that is the user's first in the vhost.
func (e *Engine) PutTopicPermission(by string, p auth.TopicPermission) (created bool, err error) {
	err = e.changeACL(p.Vhost, p.User, func(v *vhost) error {
		created = len(v.acl.TopicExchanges(p.User)) == 0
		return v.setTopicPermission(by, p)
	})
	return created, err
}

// DeleteTopicPermissions removes a user's topic permissions on the named exchanges, or on all if none is named.
func (e *Engine) DeleteTopicPermissions(by, vhostName, user string, exchanges ...string) error {
	return e.changeACL(vhostName, user, func(v *vhost) error {
		err := refuse(NotFound, "user '%s' has no such topic permission in vhost '%s'", user, vhostName)
		for _, exchange := range v.acl.TopicExchanges(user) {
			if len(exchanges) == 0 || slices.Contains(exchanges, exchange) {
				v.clearTopicPermission(by, user, exchange)
				err = nil
			}
		}
		return err
	})
}

// Permissions gives those in a vhost, sorted by user.
func (e *Engine) Permissions(vhostName string) ([]auth.Permission, error) {
	return inspect(e, vhostName, func(v *vhost) ([]auth.Permission, error) { return v.acl.Permissions(), nil })
}

// TopicPermissions gives those in a vhost, sorted by user.
func (e *Engine) TopicPermissions(vhostName string) ([]auth.TopicPermission, error) {
	return inspect(e, vhostName, func(v *vhost) ([]auth.TopicPermission, error) { return v.acl.TopicPermissions(), nil })
}
