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

// accessRule says who may use a route. What a user may do to a queue or an exchange is left to the engine, which checks
// it on the request's connection.
type accessRule struct {
	// tags has those of which a user needs one.
	tags []string
	// allVhosts has the tags that give access even to vhosts in which their user has no permission.
	allVhosts []string
	// vhost, if set, takes the place of one in the path.
	vhost string
}

var (
	adminTags       = []string{auth.TagAdministrator}
	monitoringTags  = []string{auth.TagMonitoring, auth.TagAdministrator}
	policymakerTags = []string{auth.TagPolicymaker, auth.TagAdministrator}

	// managementUsers see into their own vhosts.
	managementUsers = accessRule{tags: auth.ManagementTags, allVhosts: adminTags}
	// vhostUsers act with their permissions in the vhost, so even an administrator needs one. Their requests have a connection.
	vhostUsers = accessRule{tags: auth.ManagementTags}
	// managementOrMonitoring is managementUsers, except that monitoring users see every vhost.
	managementOrMonitoring = accessRule{tags: auth.ManagementTags, allVhosts: monitoringTags}
	monitoringUsers        = accessRule{tags: monitoringTags, allVhosts: monitoringTags}
	policymakers           = accessRule{tags: policymakerTags, allVhosts: adminTags}
	// What is global is not for the policymaker of one team's vhost.
	globalPolicymakers = accessRule{tags: policymakerTags, allVhosts: adminTags, vhost: "/"}
	admins             = accessRule{tags: adminTags, allVhosts: adminTags}
)

func unauthorized(format string, args ...any) error {
	return refuse(http.StatusUnauthorized, "not_authorised", format, args...)
}

// authorize logs the user in, and checks its tags and its access to the vhost in the path.
func (r *request) authorize(to accessRule) error {
	if err := r.login(); err != nil {
		// The challenge would make a browser open its own dialog over the page's form.
		if r.http.Header.Get("X-Requested-With") == "" {
			r.reply.Header().Set("WWW-Authenticate", `Basic realm="Warren", charset="UTF-8"`)
		}
		return refuse(http.StatusUnauthorized, "not_authorized", "%v", err)
	}
	r.access = to
	if !r.user.HasTag(to.tags...) {
		return unauthorized("user '%s' needs one of the tags %s", r.user.Name, strings.Join(to.tags, ", "))
	}
	if vhost, named := r.parameters["vhost"]; named {
		return r.checkVhostAccess(vhost)
	}
	if to.vhost != "" {
		return r.checkVhostAccess(to.vhost)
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

func (r *request) checkVhostAccess(vhost string) (err error) {
	if !r.user.HasTag(r.access.allVhosts...) {
		r.connection, err = r.Engine.ConnectForRequest(r.identity, vhost)
	}
	return err
}

// visibleVhosts gives the vhosts that the user may see on this route, sorted.
func (r *request) visibleVhosts() []string {
	if r.user.HasTag(r.access.allVhosts...) {
		return r.Engine.VhostNames()
	}
	return r.Engine.VhostsOf(r.identity)
}

// maySee gives a check for many vhosts. It is cheaper than checkVhostAccess, which looks at every vhost to word each refusal.
func (r *request) maySee() func(vhost string) bool {
	reachable := sync.OnceValue(r.visibleVhosts)
	return func(vhost string) bool {
		_, found := slices.BinarySearch(reachable(), vhost)
		return found
	}
}

// collectFromVhosts joins what read gives for the vhost in the path or, with none there, for each that the user may see.
func collectFromVhosts[T any](r *request, read func(vhost string) ([]T, error)) ([]T, error) {
	if vhost, named := r.parameters["vhost"]; named {
		return read(vhost)
	}
	var all []T
	for _, vhost := range r.visibleVhosts() {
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
