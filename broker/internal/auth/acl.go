package auth

import (
	"maps"
	"slices"
)

// ACL is the access control list of one vhost: the permissions of all its users.
type ACL struct {
	permissions map[string]*compiledPermission         // by user
	topics      map[string]map[string]*TopicPermission // by user and exchange
}

type compiledPermission struct {
	Permission
	patterns [accessCount]*Pattern
}

// NewACL gives a list that lets nobody in.
func NewACL() ACL {
	return ACL{map[string]*compiledPermission{}, map[string]map[string]*TopicPermission{}}
}

// Admits reports whether the user may enter the vhost. Topic permissions alone do not allow that.
func (l ACL) Admits(user string) bool { return l.permissions[user] != nil }

// Allows reports whether the user has that access to the queue or exchange with this name.
// It caches its answers, so unlike Admits it counts as a write to the list.
func (l ACL) Allows(user string, access Access, name string) bool {
	p := l.permissions[user]
	return p != nil && p.patterns[access].matchesCached(name)
}

// Topic gives the user's topic permission on an exchange. Without one, any routing key is allowed.
func (l ACL) Topic(user, exchange string) *TopicPermission { return l.topics[user][exchange] }

// TopicExchanges gives the exchanges on which the user has topic permissions, sorted.
func (l ACL) TopicExchanges(user string) []string { return slices.Sorted(maps.Keys(l.topics[user])) }

// Set adds or replaces a permission, unless it is invalid.
func (l ACL) Set(p Permission) error {
	patterns, err := p.compile()
	if err == nil {
		l.permissions[p.User] = &compiledPermission{p, patterns}
	}
	return err
}

// SetTopic adds or replaces a topic permission, unless it is invalid.
func (l ACL) SetTopic(p TopicPermission) error {
	if err := p.Validate(); err != nil {
		return err
	}
	if l.topics[p.User] == nil {
		l.topics[p.User] = map[string]*TopicPermission{}
	}
	l.topics[p.User][p.Exchange] = &p
	return nil
}

// Delete removes a user's permission.
func (l ACL) Delete(user string) { delete(l.permissions, user) }

// DeleteTopic removes a user's topic permission on one exchange.
func (l ACL) DeleteTopic(user, exchange string) {
	if delete(l.topics[user], exchange); len(l.topics[user]) == 0 {
		delete(l.topics, user)
	}
}

// Permissions gives all of them, sorted by user.
func (l ACL) Permissions() (all []Permission) {
	for _, user := range slices.Sorted(maps.Keys(l.permissions)) {
		all = append(all, l.permissions[user].Permission)
	}
	return all
}

// TopicPermissions gives all of them, sorted by user and exchange.
func (l ACL) TopicPermissions() (all []TopicPermission) {
	for _, user := range slices.Sorted(maps.Keys(l.topics)) {
		for _, exchange := range l.TopicExchanges(user) {
			all = append(all, *l.topics[user][exchange])
		}
	}
	return all
}
