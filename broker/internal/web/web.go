// Package web serves the broker's web page. The page is the files under static, as they are: it is a
// client of the management API like any other, with its user's login and permissions.
package web

import (
	"embed"
	"html"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

//go:embed static
var files embed.FS

// policy lets the page load only its own files, and forbids turning any string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler passes the paths under /api to api, and serves the page on the others.
func Handler(api http.Handler) http.Handler {
	// Not a ServeMux, which would rewrite the API's paths.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api" || strings.HasPrefix(r.URL.Path, "/api/") {
			api.ServeHTTP(w, r)
		} else {
			serveFile(w, r)
		}
	})
}

// WaitingPage stands in for the page on a node with no leader. It needs no other file, and loads the same address again.
func WaitingPage(reason string) []byte {
	return []byte(`<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Warren</title>` +
		"<p>The broker is out of service: " + html.EscapeString(reason) + ".<p>This page goes on by itself when it is back." +
		"<script>setTimeout(() => location.reload(), 1000)</script>")
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache")

	name := path.Join("static", path.Clean("/"+r.URL.Path))
	if name == "static" {
		name = "static/index.html"
	}
	switch info, err := fs.Stat(files, name); {
	case err != nil || info.IsDir():
		http.NotFound(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the page can only be read", http.StatusMethodNotAllowed)
	default:
		http.ServeFileFS(w, r, files, name)
	}
}
