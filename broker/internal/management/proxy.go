package management

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path"
)

// These headers carry what some proxies do not pass on. The Service proxy of Kubernetes' API server
// removes Authorization, and it unescapes and cleans the path, so that /api/queues/%2F/q becomes /api/queues/q.
const (
	authorizationHeader = "X-Warren-Authorization"
	pathHeader          = "X-Warren-Path"
)

// Proxied gives next each request as it was before it passed through such a proxy.
func Proxied(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization, escapedPath := r.Header.Get(authorizationHeader), r.Header.Get(pathHeader)
		if authorization != "" || escapedPath != "" {
			r = r.Clone(r.Context())
		}
		if authorization != "" {
			r.Header.Set("Authorization", authorization)
		}
		if escapedPath != "" && !restorePath(r.URL, escapedPath) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(badRequest("%s must be the request's own path, with its escapes and without its query", pathHeader)) // fails only if the client has gone
			return
		}
		next.ServeHTTP(w, r)
	})
}

// restorePath takes only another spelling of the same path, so that the header is no way past a proxy that filters by path.
func restorePath(u *url.URL, escaped string) bool {
	unescaped, err := url.PathUnescape(escaped)
	if err != nil || path.Clean(unescaped) != path.Clean(u.Path) {
		return false
	}
	u.Path, u.RawPath = unescaped, escaped
	return true
}
