package metrics

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// How many scrapes with series for each object run at once. Each takes memory for every queue that it shows.
// Tenants take turns apart from the monitors, so that they cannot keep those waiting.
const (
	monitorScrapes = 2
	tenantScrapes  = 1
)

// viewer is who scrapes the series that name objects, and what of them it may see.
type viewer struct {
	// engine is nil on a node that runs none. Such a node knows no users, and no objects either.
	engine *engine.Engine
	all    bool
	// Without all, it sees the objects in these vhosts, and there the connections of this user.
	own  []string
	user string
}

func (v viewer) seesVhost(name string) bool {
	_, isOwn := slices.BinarySearch(v.own, name)
	return v.all || isOwn
}

func (v viewer) seesClient(o engine.ClientInfo) bool { return v.all || o.User == v.user }

// authenticator lets in the scrapes that name objects.
type authenticator struct {
	engine            func() *engine.Engine
	monitors, tenants chan struct{}
}

// requireLogin asks for a login, and then makes the request wait for its turn.
func (a authenticator) requireLogin(handle func(http.ResponseWriter, *http.Request, viewer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, refusal := a.login(r)
		if refusal != "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="Warren", charset="UTF-8"`)
			http.Error(w, refusal, http.StatusUnauthorized)
			return
		}
		running := a.tenants
		if who.all {
			running = a.monitors
		}
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
			handle(w, r, who)
		case <-r.Context().Done():
		}
	}
}

func (a authenticator) login(r *http.Request) (who viewer, refusal string) {
	e := a.engine()
	if e == nil {
		return viewer{}, ""
	}
	username, password, given := r.BasicAuth()
	if !given {
		return who, "these series name queues and connections: log in as a user with the tag monitoring, or scrape the totals at /metrics"
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero value is not loopback
	identity, err := e.Login(engine.Credentials{Username: username, Password: password}, from.Addr())
	if err != nil {
		return who, err.Error()
	}
	switch user := identity.User(); {
	case user.SeesEveryVhost():
		return viewer{engine: e, all: true}, ""
	case user.HasTag(auth.ManagementTags...):
		return viewer{engine: e, own: e.VhostsOf(identity), user: user.Name}, ""
	}
	return who, "the user needs one of the tags " + strings.Join(auth.ManagementTags, ", ")
}
