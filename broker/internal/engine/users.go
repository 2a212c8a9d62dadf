package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// guest has a well-known password, and so may log in only from the broker's own host.
	guest = "guest"
	// internalUser stands in events for the broker itself, under the name that RabbitMQ uses.
	internalUser = "rmq-internal"
)

// Credentials are a user's name and password.
type Credentials struct{ Username, Password string }

// account is a user as open connections see it: changes to the user show at once.
type account struct {
	user        atomic.Pointer[auth.User]
	connections int // guarded by Engine.mu
	channels    atomic.Int64
}

// Identity is a user who has logged in.
type Identity struct{ account *account }

// User gives the user's present settings.
func (id Identity) User() *auth.User { return id.account.user.Load() }

// Login checks a password. The error does not say which part was wrong.
func (e *Engine) Login(credentials Credentials, from netip.Addr) (Identity, error) {
	return e.login(credentials.Username, from, func(u *auth.User) bool { return u.HasPassword(credentials.Password) })
}

// LoginCertified admits the user whose name is the subject of the peer's verified certificate.
func (e *Engine) LoginCertified(peer *Peer) (Identity, error) {
	return e.login(peer.CertificateSubject, peer.Remote.Addr(), func(*auth.User) bool { return true })
}

// LoginAnonymous takes a client that names nobody for guest/guest, as RabbitMQ does.
func (e *Engine) LoginAnonymous(peer *Peer) (Identity, error) {
	return e.Login(Credentials{guest, guest}, peer.Remote.Addr())
}

// LoginAsGiven is for protocols without mechanisms. It goes by the credentials, or without them by
// the peer's certificate, or else anonymously, and notes which in the peer.
func (e *Engine) LoginAsGiven(credentials Credentials, peer *Peer) (Identity, error) {
	switch {
	case credentials != Credentials{}:
		peer.Mechanism = "PLAIN"
		return e.Login(credentials, peer.Remote.Addr())
	case peer.CertificateSubject != "":
		peer.Mechanism = "EXTERNAL"
		return e.LoginCertified(peer)
	default:
		peer.Mechanism = "ANONYMOUS"
		return e.LoginAnonymous(peer)
	}
}

func (e *Engine) login(username string, from netip.Addr, proven func(*auth.User) bool) (Identity, error) {
	e.mu.RLock()
	known := e.accounts[username]
	e.mu.RUnlock()
	user := &auth.Nobody
	if known != nil {
		user = known.user.Load()
	}
	var cause string
	switch valid := proven(user); {
	case known == nil:
		cause = "no such user"
	case !valid:
		cause = "wrong password"
	case username == guest && e.config.Admin.Username != guest && !from.Unmap().IsLoopback():
		cause = "guest may log in only from loopback"
	default:
		return Identity{known}, nil
	}
	username = username[:min(len(username), message.MaxShortString)]
	e.config.Logger.Warn("login refused", "user", username, "from", from, "cause", cause)
	e.events.emit("user.authentication.failure", internalUser, func() fields {
		return fields{"name": username, "peer_host": from.String(), "error": cause}
	})
	return Identity{}, refuse(AccessRefused, "Login was refused. For details see the broker's log.")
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
