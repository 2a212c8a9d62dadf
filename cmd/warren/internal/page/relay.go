// Package page shows a broker's web page, logged in, to one browser on this machine.
package page

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	cookieName = "warren-open"
	// ticketPath would give the browser a login that outlasts the command.
	ticketPath = "/api/warren/ticket"
)

// Relay passes a browser's requests on to a broker. Every user of the machine and every web site can reach its
// port, so it serves only the browser that was first to follow its link.
type Relay struct {
	host, place string
	token       string
	spent       atomic.Bool
	// A cookie goes to every port of its host. So it is limited to the path root, which other servers cannot guess.
	cookie, root string
	broker       http.Handler
}

// NewRelay gives the handler for a loopback HOST:PORT. The transport leads to the broker, and adds the login.
func NewRelay(host, vhost string, transport http.RoundTripper) *Relay {
	r := &Relay{
		host: host, place: "#/overview?" + url.Values{"vhost": {vhost}}.Encode(),
		token: rand.Text(), cookie: rand.Text(), root: "/" + rand.Text(),
	}
	r.broker = &httputil.ReverseProxy{
		Transport: transport, Rewrite: keepPagesHeaders, ErrorHandler: explainFailure,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	return r
}

// Link gives the address that lets one browser in.
func (r *Relay) Link() string { return "http://" + r.host + "/?token=" + r.token }

func same(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	origin := request.Header.Get("Origin")
	switch {
	case request.Host != r.host, origin != "" && origin != "http://"+r.host:
		http.Error(w, "Only the page at http://"+r.host+" is served.", http.StatusForbidden)
	case request.Method == http.MethodGet && same(request.URL.Query().Get("token"), r.token) && !r.spent.Swap(true):
		// Strict would hold the cookie back from this redirect, if the link was followed from a file or another site.
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: r.cookie, Path: r.root + "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, request, r.root+"/"+r.place, http.StatusSeeOther)
	case r.admits(request):
		http.StripPrefix(r.root, r.broker).ServeHTTP(w, request)
	default:
		http.Error(w, "The link of warren open lets one browser in, once. Run the command again for a new one.", http.StatusForbidden)
	}
}

func (r *Relay) admits(request *http.Request) bool {
	// Another site may lead to the page, and may fetch nothing else.
	if site := request.Header.Get("Sec-Fetch-Site"); strings.HasSuffix(site, "-site") && request.URL.Path != r.root+"/" {
		return false
	}
	rest, inRoot := strings.CutPrefix(request.URL.Path, r.root+"/")
	return inRoot && path.Clean("/"+rest) != ticketPath &&
		slices.ContainsFunc(request.CookiesNamed(cookieName), func(cookie *http.Cookie) bool { return same(cookie.Value, r.cookie) })
}

// keepPagesHeaders drops the rest: the browser's cookies, and what the API server on the way would act on.
func keepPagesHeaders(r *httputil.ProxyRequest) {
	r.Out.Header = http.Header{}
	for _, name := range []string{"Accept", "Content-Type", "X-Requested-With"} {
		if value := r.In.Header.Get(name); value != "" {
			r.Out.Header.Set(name, value)
		}
	}
}

// explainFailure answers as the management API would, so that the page shows the reason.
func explainFailure(w http.ResponseWriter, _ *http.Request, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadGateway)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": "bad_gateway", "reason": err.Error()}) // fails only if the browser has gone
}
