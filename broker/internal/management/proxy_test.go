package management_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	pathpkg "path"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/management"
)

// throughServiceProxy is the request as Kubernetes' API server passes it on, from a client that has set both headers.
func throughServiceProxy(request *http.Request) *http.Request {
	request.Header.Set("X-Warren-Authorization", request.Header.Get("Authorization"))
	request.Header.Set("X-Warren-Path", request.URL.EscapedPath())
	request.Header.Del("Authorization")
	request.URL.Path, request.URL.RawPath = pathpkg.Clean(request.URL.Path), ""
	return request
}

func TestTheLoginAndThePathSurviveAProxyThatDropsOneAndCleansTheOther(t *testing.T) {
	b := brokertest.Start(t)
	for _, name := range []string{"plain", "a/b", "..", "100%", "%2F", "очередь"} {
		target := path("queues", "/", name)
		if status, reply := brokertest.Send(t, throughServiceProxy(b.API().Request(http.MethodPut, target+"?unused=1", ""))); status != http.StatusCreated {
			t.Fatalf("declaring %q gave %d %s", name, status, reply)
		}
		run(t, b.API(), step{"GET " + target + "?columns=name", "", 200, `{"name": ` + quote(name) + `}`})
	}

	wrong := throughServiceProxy(b.APIAs("guest", "wrong").Request(http.MethodGet, "/whoami", ""))
	wrong.SetBasicAuth("guest", "guest")
	if status, _ := brokertest.Send(t, wrong); status != http.StatusUnauthorized {
		t.Errorf("a wrong password in X-Warren-Authorization gave %d", status)
	}

	elsewhere := b.API().Request(http.MethodGet, "/whoami", "")
	elsewhere.Header.Set("X-Warren-Path", "/api/users")
	if status, reply := brokertest.Send(t, elsewhere); status != http.StatusBadRequest || !strings.Contains(reply, "X-Warren-Path") {
		t.Errorf("a header with another path gave %d %s", status, reply)
	}
}

func FuzzThePathHeaderLeadsToNoOtherPath(f *testing.F) {
	for _, seed := range []string{"/api/queues/%2F/q", "/api/users", "%", "/api/queues/q?x", "api/queues/q"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		request := &http.Request{URL: &url.URL{Path: "/api/queues/q"}, Header: http.Header{"X-Warren-Path": {header}}}
		management.Proxied(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if pathpkg.Clean(r.URL.Path) != "/api/queues/q" {
				t.Errorf("%q led to %q", header, r.URL.Path)
			}
		})).ServeHTTP(httptest.NewRecorder(), request)
	})
}
