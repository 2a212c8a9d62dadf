package engine

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
)

// namedVhosts is how many of its vhosts a refused client is told. AMQP 0-9-1 has 255 bytes for the whole reply.
const namedVhosts = 3

// VhostsOf gives the vhosts in which the user has a permission, sorted.
func (e *Engine) VhostsOf(id Identity) []string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.vhostsOfLocked(id)
}

// vhostsOfLocked takes no vhost's lock, so a busy vhost delays no other's users. Grants change only under the engine's lock too.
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

// refuseVhost tells a user which vhosts are its own. Only one who may list all vhosts learns whether the wanted one exists.
// It needs the engine's lock.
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
