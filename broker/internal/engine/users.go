package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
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
		e.disownShovels(name)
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

// Credentials are a user's name and password.
type Credentials struct{ Username, Password string }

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

// HasAnonymousUser reports whether a user is configured for clients that give no name.
func (e *Engine) HasAnonymousUser() bool { return e.config.AnonymousUser != "" }

// LoginAnonymous logs a client that gives no name in as the anonymous user. Without one it tries guest/guest, as
// RabbitMQ does, which grants nothing that the client could not have asked for.
func (e *Engine) LoginAnonymous(peer *Peer) (Identity, error) {
	if e.HasAnonymousUser() {
		return e.login(e.config.AnonymousUser, peer.Remote.Addr(), func(*auth.User) bool { return true })
	}
	return e.Login(Credentials{guest, guest}, peer.Remote.Addr())
}

// LoginAsGiven is for protocols without SASL. It uses the credentials if there are any, or else the peer's certificate,
// or else the anonymous login. It records its choice in the peer's Mechanism.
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

// SavedLogin stands for a password that was checked once, and holds no password.
type SavedLogin struct {
	account *account
	checked *auth.User
}

// SaveLogin is Login, for a client that will come back without its password.
func (e *Engine) SaveLogin(credentials Credentials, from netip.Addr) (SavedLogin, error) {
	var checked *auth.User
	id, err := e.login(credentials.Username, from, func(u *auth.User) bool {
		checked = u
		return u.HasPassword(credentials.Password)
	})
	return SavedLogin{id.account, checked}, err
}

// ResumeLogin fails once the password has changed or the user was deleted, even if another now has that name.
func (e *Engine) ResumeLogin(saved SavedLogin, from netip.Addr) (Identity, error) {
	id, err := e.login(saved.checked.Name, from, func(u *auth.User) bool { return bytes.Equal(u.PasswordHash, saved.checked.PasswordHash) })
	if err == nil && id.account != saved.account {
		return Identity{}, refuse(AccessRefused, "user '%s' was deleted", saved.checked.Name)
	}
	return id, err
}

// namedVhosts is how many of a user's vhosts a refusal names. AMQP 0-9-1 has 255 bytes for the whole reply.
const namedVhosts = 3

// VhostsOf gives the vhosts in which the user has a permission, sorted.
func (e *Engine) VhostsOf(id Identity) []string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.vhostsOfLocked(id)
}

// vhostsOfLocked takes no vhost's lock, so that a busy vhost does not delay the users of others. The engine's lock is
// enough to read an ACL.
func (e *Engine) vhostsOfLocked(id Identity) (names []string) {
	username := id.User().Name
	if e.accounts[username] != id.account {
		return nil
	}
	for name, v := range e.vhosts {
		if v.acl.Admits(username) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// refuseVhost tells a user which vhosts it may use. Only a user who may list all vhosts learns whether the wanted one
// exists. It needs the engine's lock.
func (e *Engine) refuseVhost(id Identity, wanted string) error {
	user := id.User()
	if _, err := e.vhostLocked(wanted); err != nil && user.SeesEveryVhost() {
		return err
	}
	return refuse(NotAllowed, "access to vhost '%s' refused for user '%s': %s", wanted, user.Name, describeOwnVhosts(e.vhostsOfLocked(id)))
}

func describeOwnVhosts(names []string) string {
	switch {
	case len(names) == 0:
		return "it has no permission in any vhost"
	case len(names) == 1:
		return fmt.Sprintf("its vhost is '%s'", names[0])
	case len(names) <= namedVhosts:
		return fmt.Sprintf("its vhosts are '%s'", strings.Join(names, "', '"))
	}
	return fmt.Sprintf("its vhosts are '%s' and %d more", strings.Join(names[:namedVhosts], "', '"), len(names)-namedVhosts)
}
