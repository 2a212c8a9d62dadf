package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
)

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

// PutPermission sets a permission. It holds at once for open connections too.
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

// Permissions gives the permissions and the topic permissions in a vhost, sorted by user.
func (e *Engine) Permissions(vhostName string) (permissions []auth.Permission, topics []auth.TopicPermission, err error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return nil, nil, err
	}
	defer v.unlock()
	permissions, topics = v.acl.All()
	return permissions, topics, nil
}
