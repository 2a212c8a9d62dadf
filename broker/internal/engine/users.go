package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
)

const (
	// guest has a well-known password, and so may log in only from the broker's own host.
	guest = "guest"
	// internalUser stands in events for the broker itself, under the name that RabbitMQ uses.
	internalUser = "rmq-internal"
)

// account is a user as open connections see it: changes to the user show at once.
type account struct {
	user        atomic.Pointer[auth.User]
	connections int // guarded by Engine.mu
	channels    atomic.Int64
}

// PutUser creates a user or changes it. edit gets the present settings, or just the name.
func (e *Engine) PutUser(by, name string, edit func(user *auth.User, exists bool) error) (created bool, err error) {
	err = e.update(func() error {
		created = e.accounts[name] == nil
		return e.putUser(by, name, edit)
	})
	return created, err
}

func (e *Engine) putUser(by, name string, edit func(user *auth.User, exists bool) error) error {
	known, exists := e.accounts[name]
	before := &auth.User{Name: name}
	if exists {
		before = known.user.Load()
	}
	user := *before
	user.Limits = maps.Clone(user.Limits)
	if err := cmp.Or(edit(&user, exists), invalid(user.Validate())); err != nil {
		return err
	}
	e.setUser(user)
	// Before the record is written: a crash must not leave the bindings without the tag.
	if before.SeesEveryVhost() && !user.SeesEveryVhost() {
		e.events.revoke(by, name)
	}
	e.emitUserChange(by, before, &user, exists)
	e.put(user)
	return nil
}

func (e *Engine) emitUserChange(by string, before, user *auth.User, existed bool) {
	named := func() fields { return fields{"name": user.Name} }
	switch {
	case !existed:
		e.events.emit("user.created", by, named)
	case slices.Equal(before.PasswordHash, user.PasswordHash):
	case len(user.PasswordHash) == 0:
		e.events.emit("user.password.cleared", by, named)
	default:
		e.events.emit("user.password.changed", by, named)
	}
	if !existed || !slices.Equal(before.Tags, user.Tags) {
		e.events.emit("user.tags.set", by, func() fields { return fields{"name": user.Name, "tags": user.Tags} })
	}
	e.emitLimits("user", by, before.Limits, user.Limits, fields{"username": user.Name})
}

func (e *Engine) setUser(user auth.User) {
	if e.accounts[user.Name] == nil {
		e.accounts[user.Name] = &account{}
	}
	e.accounts[user.Name].user.Store(&user)
}

// DeleteUser removes a user and its permissions, and ends its connections.
func (e *Engine) DeleteUser(by, name string) error {
	return e.update(func() error {
		known := e.accounts[name]
		if known == nil {
			return refuse(NotFound, "user '%s' not found", name)
		}
		// Permissions go first: a crash must not leave them to a later user of this name.
		for _, v := range e.vhosts {
			if err := v.run(nil, func(*vhost) error { v.forgetUser(by, name); return nil }); err != nil {
				return err
			}
		}
		delete(e.accounts, name)
		for c := range e.connections {
			if c.account == known {
				c.client.Disconnect(refuse(Forced, "user '%s' is deleted", name))
			}
		}
		e.events.emit("user.deleted", by, func() fields { return fields{"name": name} })
		e.remove(known.user.Load())
		return nil
	})
}

// Users gives every user, sorted by name.
func (e *Engine) Users() []*auth.User {
	e.mu.RLock()
	defer e.mu.RUnlock()
	users := make([]*auth.User, 0, len(e.accounts))
	for _, name := range slices.Sorted(maps.Keys(e.accounts)) {
		users = append(users, e.accounts[name].user.Load())
	}
	return users
}

// User gives one user.
func (e *Engine) User(name string) (*auth.User, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if known := e.accounts[name]; known != nil {
		return known.user.Load(), nil
	}
	return nil, refuse(NotFound, "user '%s' not found", name)
}
