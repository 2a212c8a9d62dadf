package engine

import (
	"cmp"
	"maps"
	"slices"
)

// Permission says which exchanges and queues of a vhost a user may configure, write to and read from.
type Permission struct {
	Vhost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// TopicPermission says which keys a user may publish and bind with on one topic exchange.
// {username}, {vhost} and {client_id} in a pattern stand for those of the connection.
type TopicPermission struct {
	Vhost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// grant is all that one user may do in one vhost.
type grant struct {
	permission *Permission // nil if the user has only topic permissions, and so no access
	patterns   [rightCount]*pattern
	topics     map[string]TopicPermission // by exchange
}

func fullPermission(vhost, user string) Permission { return Permission{vhost, user, ".*", ".*", ".*"} }

func (p Permission) compile() (patterns [rightCount]*pattern, err error) {
	for r, source := range [rightCount]string{configure: p.Configure, write: p.Write, read: p.Read} {
		if patterns[r], err = compilePermission(source); err != nil {
			break
		}
	}
	return patterns, err
}

// Validate says why the permission could not be stored.
func (p Permission) Validate() error {
	_, err := p.compile()
	return err
}

// Validate says why the topic permission could not be stored.
func (p TopicPermission) Validate() error {
	return cmp.Or(checkName("exchange name", p.Exchange), Permission{Write: p.Write, Read: p.Read}.Validate())
}

func (v *vhost) admits(user string) bool {
	g := v.grants[user]
	return g != nil && g.permission != nil
}

func (v *vhost) grantOf(user string) *grant {
	if v.grants[user] == nil {
		v.grants[user] = &grant{topics: map[string]TopicPermission{}}
	}
	return v.grants[user]
}

func (v *vhost) grantPermission(p Permission) error {
	patterns, err := p.compile()
	if err == nil {
		g := v.grantOf(p.User)
		g.permission, g.patterns = &p, patterns
	}
	return err
}

func (v *vhost) grantTopics(p TopicPermission) error {
	err := p.Validate()
	if err == nil {
		v.grantOf(p.User).topics[p.Exchange] = p
	}
	return err
}

func (v *vhost) setPermission(by string, p Permission) error {
	if err := v.grantPermission(p); err != nil {
		return err
	}
	v.cancelForbiddenConsumers(p.User)
	v.define().Put(permissionKey(v.name, p.User), encodeRecord(p))
	v.engine.events.emit("permission.created", by, func() fields {
		return fields{"vhost": v.name, "user": p.User, "configure": p.Configure, "write": p.Write, "read": p.Read}
	})
	return nil
}

func (v *vhost) setTopicPermission(by string, p TopicPermission) error {
	if err := v.grantTopics(p); err != nil {
		return err
	}
	v.define().Put(topicPermissionKey(v.name, p.User, p.Exchange), encodeRecord(p))
	v.engine.events.emit("topic.permission.created", by, func() fields {
		return fields{"vhost": v.name, "user": p.User, "exchange": p.Exchange, "write": p.Write, "read": p.Read}
	})
	return nil
}

func (v *vhost) clearPermission(by, user string) {
	v.grants[user].permission = nil
	v.define().Delete(permissionKey(v.name, user))
	v.engine.events.emit("permission.deleted", by, func() fields { return fields{"vhost": v.name, "user": user} })
	v.cancelForbiddenConsumers(user)
}

func (v *vhost) clearTopicPermission(by, user, exchange string) {
	delete(v.grants[user].topics, exchange)
	v.define().Delete(topicPermissionKey(v.name, user, exchange))
	v.engine.events.emit("topic.permission.deleted", by, func() fields {
		return fields{"vhost": v.name, "user": user, "exchange": exchange}
	})
}

func (v *vhost) forgetUser(by, user string) {
	g := v.grants[user]
	if g == nil {
		return
	}
	if g.permission != nil {
		v.clearPermission(by, user)
	}
	for exchange := range g.topics {
		v.clearTopicPermission(by, user, exchange)
	}
	delete(v.grants, user)
}

// administerGrant runs a change to what an existing user may do in an existing vhost.
func (e *Engine) administerGrant(vhostName, user string, change func(*vhost) error) error {
	return e.administerVhost(vhostName, func(v *vhost) error {
		if e.accounts[user] == nil {
			return refuse(NotFound, "user '%s' not found", user)
		}
		return change(v)
	})
}

// PutPermission sets a permission. It holds at once for open connections too.
func (e *Engine) PutPermission(by string, p Permission) (created bool, err error) {
	err = e.administerGrant(p.Vhost, p.User, func(v *vhost) error {
		created = !v.admits(p.User)
		return v.setPermission(by, p)
	})
	return created, err
}

// DeletePermission withdraws a user's access to a vhost.
func (e *Engine) DeletePermission(by, vhostName, user string) error {
	return e.administerGrant(vhostName, user, func(v *vhost) error {
		if !v.admits(user) {
			return refuse(NotFound, "user '%s' has no permission in vhost '%s'", user, vhostName)
		}
		v.clearPermission(by, user)
		return nil
	})
}

// PutTopicPermission sets a topic permission. It reports whether that is the user's first in the vhost.
func (e *Engine) PutTopicPermission(by string, p TopicPermission) (created bool, err error) {
	err = e.administerGrant(p.Vhost, p.User, func(v *vhost) error {
		created = len(v.grantOf(p.User).topics) == 0
		return v.setTopicPermission(by, p)
	})
	return created, err
}

// DeleteTopicPermissions removes a user's topic permissions on the named exchanges, or on all if none is named.
func (e *Engine) DeleteTopicPermissions(by, vhostName, user string, exchanges ...string) error {
	return e.administerGrant(vhostName, user, func(v *vhost) error {
		err := refuse(NotFound, "user '%s' has no such topic permission in vhost '%s'", user, vhostName)
		for exchange := range v.grantOf(user).topics {
			if len(exchanges) == 0 || slices.Contains(exchanges, exchange) {
				v.clearTopicPermission(by, user, exchange)
				err = nil
			}
		}
		return err
	})
}

// Permissions gives the permissions and the topic permissions in a vhost, sorted by user.
func (e *Engine) Permissions(vhostName string) (permissions []Permission, topics []TopicPermission, err error) {
	err = e.inspect(vhostName, func(v *vhost) error {
		for _, user := range slices.Sorted(maps.Keys(v.grants)) {
			g := v.grants[user]
			if g.permission != nil {
				permissions = append(permissions, *g.permission)
			}
			for _, exchange := range slices.Sorted(maps.Keys(g.topics)) {
				topics = append(topics, g.topics[exchange])
			}
		}
		return nil
	})
	return permissions, topics, err
}
