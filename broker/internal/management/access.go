package management

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// audience says who may use a route. What a user may do to a queue or an exchange is left to the
// engine's own check, through visit.
type audience struct {
	// tags has those of which a user needs one.
	tags []string
	// everywhere has the tags that reach vhosts in which their user has no permission.
	everywhere []string
	// vhost, if set, takes the place of one in the path.
	vhost string
}

var (
	adminTags       = []string{auth.TagAdministrator}
	monitoringTags  = []string{auth.TagMonitoring, auth.TagAdministrator}
	policymakerTags = []string{auth.TagPolicymaker, auth.TagAdministrator}

	// members see into their own vhosts.
	members = audience{tags: auth.ManagementTags, everywhere: adminTags}
	// watchers are members, and monitoring users see every vhost.
	watchers     = audience{tags: auth.ManagementTags, everywhere: monitoringTags}
	monitors     = audience{tags: monitoringTags, everywhere: monitoringTags}
	policymakers = audience{tags: policymakerTags, everywhere: adminTags}
	// What is global is not for the policymaker of one team's vhost.
	globalPolicymakers = audience{tags: policymakerTags, everywhere: adminTags, vhost: "/"}
	admins             = audience{tags: adminTags, everywhere: adminTags}
)

func unauthorized(format string, args ...any) error {
	return refuse(http.StatusUnauthorized, "not_authorised", format, args...)
}

// admit logs the user in, and checks its tags and its access to the vhost in the path.
func (r *request) admit(to audience) error {
	if err := r.login(); err != nil {
		// The challenge would make a browser open its own dialog over the page's form.
		if r.http.Header.Get("X-Requested-With") == "" {
			r.reply.Header().Set("WWW-Authenticate", `Basic realm="Warren", charset="UTF-8"`)
		}
		return refuse(http.StatusUnauthorized, "not_authorized", "%v", err)
	}
	r.audience = to
	if !r.user.HasTag(to.tags...) {
		return unauthorized("user '%s' needs one of the tags %s", r.user.Name, strings.Join(to.tags, ", "))
	}
	if vhost, named := r.parameters["vhost"]; named {
		return r.reach(vhost)
	}
	if to.vhost != "" {
		return r.reach(to.vhost)
	}
	return nil
}

func (r *request) login() (err error) {
	switch username, password, given := r.http.BasicAuth(); {
	case given:
		r.identity, err = r.Engine.Login(engine.Credentials{Username: username, Password: password}, r.remoteAddr())
	case r.hasTicket():
		r.identity, err = r.redeemTicket()
	default:
		err = unauthorized("log in with basic authentication")
	}
	if err == nil {
		r.user = r.identity.User()
	}
	return err
}

func (r *request) remoteAddr() netip.Addr {
	from, _ := netip.ParseAddrPort(r.http.RemoteAddr) // the zero value is not loopback
	return from.Addr()
}

func (r *request) reach(vhost string) error {
	if r.user.HasTag(r.audience.everywhere...) {
		return nil
	}
	_, err := r.Engine.ConnectForRequest(r.identity, vhost)
	return err
}

// reachable gives the vhosts that the user may see on this route, sorted.
func (r *request) reachable() []string {
	if r.user.HasTag(r.audience.everywhere...) {
		return r.Engine.VhostNames()
	}
	return r.Engine.VhostsOf(r.identity)
}

// maySee gives a check for many vhosts. Unlike reach, it words no refusal, which takes a look at every vhost.
func (r *request) maySee() func(vhost string) bool {
	reachable := sync.OnceValue(r.reachable)
	return func(vhost string) bool {
		_, found := slices.BinarySearch(reachable(), vhost)
		return found
	}
}

// visit acts in the path's vhost with the user's permissions there.
func (r *request) visit() (*engine.Connection, error) {
	return r.Engine.ConnectForRequest(r.identity, r.vhost())
}

// gather joins what read gives for the vhost in the path or, with none there, for each that the user may see.
func gather[T any](r *request, read func(vhost string) ([]T, error)) ([]T, error) {
	if vhost, named := r.parameters["vhost"]; named {
		return read(vhost)
	}
	var all []T
	for _, vhost := range r.reachable() {
		// A vhost that has gone meanwhile has nothing to add.
		switch items, err := read(vhost); {
		case err != nil && engine.KindOf(err) != engine.NotFound:
			return nil, err
		case all == nil:
			all = items
		default:
			all = append(all, items...)
		}
	}
	return all, nil
}

func convert[From, To any](items []From, view func(*From) To) []To {
	views := make([]To, len(items))
	for i := range items {
		views[i] = view(&items[i])
	}
	return views
}
