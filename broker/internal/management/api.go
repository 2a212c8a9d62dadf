// Package management serves RabbitMQ's management HTTP API, and Warren's extensions to it, over one engine.
//
// routes.go lists every route with who may use it. A handler gives a value, which is sent as JSON, or an error.
// The handlers are in one file for each kind of object, such as queues.go. What they share is in api.go (routing a
// request), access.go (who may), body.go (reading JSON), reply.go (results and errors) and the package query.
package management

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/management/query"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/shovel"
)

// API is the handler of all paths under /api.
type API struct {
	Engine  *engine.Engine
	Shovels *shovel.Supervisor
	Node    *node.Node
	Logger  *slog.Logger

	crossOrigin http.CrossOriginProtection
	marks       marks
	tickets     tickets
	transfers   transfers
}

// request is one call of a route.
type request struct {
	*API
	http       *http.Request
	reply      http.ResponseWriter
	query      url.Values
	parameters map[string]string // the path's, unescaped

	access   accessRule
	identity engine.Identity
	user     *auth.User
	// connection is to the vhost in the path, on the routes of vhostUsers.
	connection *engine.Connection

	replicaSet replicaSet // read once, when the first quorum queue is shown
}

// route is a method and a path under /api, in which {name} stands for one segment.
type route struct {
	method, path string
	access       accessRule
	handle       handler
}

type handler func(*request) (any, error)

func (a *API) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r := &request{API: a, http: incoming, reply: w, query: incoming.URL.Query()}
	result, err := r.serve()
	if _, done := result.(sent); done && err == nil {
		return
	}
	if _, fixed := result.(response); err == nil && !fixed && result != nil && incoming.Method == http.MethodGet {
		result, err = query.Apply(r.query, result)
	}
	if err != nil {
		result = r.errorResponse(err)
	}
	r.send(result)
}

func (r *request) serve() (any, error) {
	if err := r.crossOrigin.Check(r.http); err != nil {
		return nil, refuse(http.StatusForbidden, "forbidden", "a page of another site may not change the broker: %v", err)
	}
	matched, err := r.findRoute()
	if err != nil {
		return nil, err
	}
	if err := r.authorize(matched.access); err != nil {
		return nil, err
	}
	return matched.handle(r)
}

// findRoute takes the first route that fits. http.ServeMux will not do: it reads the segment %2F,
// which is the default vhost, as a trailing slash, and it resolves a queue named "..".
func (r *request) findRoute() (*route, error) {
	segments, ok := splitPath(r.http.URL)
	if !ok {
		return nil, errNotFound
	}
	method := r.http.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	var allowed []string
	for i := range routes {
		candidate := &routes[i]
		if r.parameters, ok = candidate.match(segments); ok && candidate.method == method {
			return candidate, nil
		} else if ok && !slices.Contains(allowed, candidate.method) {
			allowed = append(allowed, candidate.method)
		}
	}
	if len(allowed) == 0 {
		return nil, notFoundError(segments)
	}
	r.reply.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this path takes %s", strings.Join(allowed, ", "))
}

// splitPath gives the unescaped segments after /api, and passes over a trailing slash.
func splitPath(u *url.URL) ([]string, bool) {
	// EscapedPath alone would turn %2F into a slash in a path that also has an unescaped letter.
	path, ok := strings.CutPrefix(cmp.Or(u.RawPath, u.EscapedPath()), "/api/")
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	for i, segment := range segments {
		var err error
		if segments[i], err = url.PathUnescape(segment); err != nil {
			return nil, false
		}
	}
	return segments, ok
}

func (rt *route) match(segments []string) (parameters map[string]string, ok bool) {
	for part := range strings.SplitSeq(rt.path, "/") {
		name, variable := strings.CutPrefix(part, "{")
		if len(segments) == 0 || !variable && part != segments[0] {
			return nil, false
		}
		if variable {
			if parameters == nil {
				parameters = map[string]string{}
			}
			parameters[strings.TrimSuffix(name, "}")] = segments[0]
		}
		segments = segments[1:]
	}
	return parameters, len(segments) == 0
}

// loggedPath is the path without the password that one route has in it.
func (r *request) loggedPath() string {
	if _, secret := r.parameters["password"]; secret {
		return "/api/auth/hash_password/…"
	}
	return r.http.URL.EscapedPath()
}

func (r *request) vhost() string { return r.parameters["vhost"] }

func (r *request) name() string { return r.parameters["name"] }

// pathMatches reports whether the path has this value for a parameter, or none.
func (r *request) pathMatches(parameter, value string) bool {
	wanted, named := r.parameters[parameter]
	return !named || wanted == value
}

// option reads a query parameter that is true or false.
func (r *request) option(name string) (bool, error) { return query.Bool(r.query, name) }
