package management

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/engine"
)

const (
	ticketScheme = "Ticket "
	ticketLife   = 12 * time.Hour
	// ticketsPerUser is how many one user may have. A further one ends the oldest.
	ticketsPerUser = 100
)

// tickets let a login to the web page survive a reload without the browser storing a password. They are
// in memory alone, so a restart or a change of leader ends them all.
type tickets struct {
	mu     sync.Mutex // guards the rest
	issued map[ticketDigest]ticket
	byUser map[string][]ticketDigest // oldest first, with those that were ended early
	swept  time.Time
}

// ticketDigest is looked up in place of the ticket, so that the time of a lookup tells nothing of one.
type ticketDigest [sha256.Size]byte

func digestTicket(authorization string) ticketDigest { return sha256.Sum256([]byte(authorization)) }

type ticket struct {
	login   engine.SavedLogin
	expires time.Time
}

// issue gives a value for the header Authorization.
func (t *tickets) issue(user string, login engine.SavedLogin, now time.Time) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.issued == nil {
		t.issued, t.byUser = map[ticketDigest]ticket{}, map[string][]ticketDigest{}
	}
	if now.Sub(t.swept) > ticketLife {
		t.swept = now
		for name := range t.byUser {
			t.forgetEnded(name, now)
		}
	}
	t.forgetEnded(user, now)
	own := t.byUser[user]
	if len(own) == ticketsPerUser {
		delete(t.issued, own[0])
		own = own[1:]
	}
	authorization := ticketScheme + rand.Text()
	digest := digestTicket(authorization)
	t.issued[digest], t.byUser[user] = ticket{login, now.Add(ticketLife)}, append(own, digest)
	return authorization
}

func (t *tickets) forgetEnded(user string, now time.Time) {
	t.byUser[user] = slices.DeleteFunc(t.byUser[user], func(digest ticketDigest) bool {
		ended := !now.Before(t.issued[digest].expires)
		if ended {
			delete(t.issued, digest)
		}
		return ended
	})
	if len(t.byUser[user]) == 0 {
		delete(t.byUser, user)
	}
}

func (t *tickets) find(authorization string, now time.Time) (login engine.SavedLogin, holds bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.issued[digestTicket(authorization)]
	return found.login, now.Before(found.expires)
}

func (t *tickets) end(authorization string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.issued, digestTicket(authorization))
}

func (r *request) authorization() string { return r.http.Header.Get("Authorization") }

func (r *request) hasTicket() bool { return strings.HasPrefix(r.authorization(), ticketScheme) }

func (r *request) redeemTicket() (engine.Identity, error) {
	if login, holds := r.tickets.find(r.authorization(), time.Now()); holds {
		if identity, err := r.Engine.ResumeLogin(login, r.remoteAddr()); err == nil && identity.User().HasTag(auth.ManagementTags...) {
			return identity, nil
		}
		r.tickets.end(r.authorization())
	}
	return engine.Identity{}, unauthorized("the ticket has ended; log in again")
}

// issueTicket asks for the password, or else a copy of a ticket could get one that outlasts the logout.
func (r *request) issueTicket() (any, error) {
	username, password, given := r.http.BasicAuth()
	if !given {
		return nil, unauthorized("only a password gets a ticket")
	}
	login, err := r.Engine.SaveLogin(engine.Credentials{Username: username, Password: password}, r.remoteAddr())
	if err != nil {
		return nil, err
	}
	return response{http.StatusCreated, object{"authorization": r.tickets.issue(username, login, time.Now())}}, nil
}

// endTicket ends the one that the request came with.
func (r *request) endTicket() (any, error) {
	r.tickets.end(r.authorization())
	return nil, nil
}
