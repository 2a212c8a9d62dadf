package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestWhatIsServedWithoutALogin(t *testing.T) {
	b := brokertest.Start(t)
	for _, c := range []struct {
		request, sent  string
		status         int
		header, wanted string
	}{
		{"GET /", "", http.StatusOK, "Content-Security-Policy", "default-src 'none'; script-src 'self';"},
		{"GET /main.js", "", http.StatusOK, "Content-Type", "text/javascript"},
		{"GET /views/", "", http.StatusNotFound, "X-Content-Type-Options", "nosniff"},
		{"GET /../web.go", "", http.StatusNotFound, "X-Content-Type-Options", "nosniff"},
		{"PUT /", "", http.StatusMethodNotAllowed, "Allow", "GET"},
		{"GET /api/whoami", "", http.StatusUnauthorized, "WWW-Authenticate", "Basic"},
		{"GET /api/whoami", "X-Requested-With", http.StatusUnauthorized, "WWW-Authenticate", ""},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequest(method, "http://"+b.Addr("http")+path, nil)
		testenv.Must(t, err)
		if c.sent != "" {
			request.Header.Set(c.sent, "fetch")
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		testenv.Must(t, err)
		response.Body.Close()
		got := response.Header.Get(c.header)
		if response.StatusCode != c.status || !strings.HasPrefix(got, c.wanted) || c.wanted == "" && got != "" {
			t.Errorf("%+v: got %d and %q", c, response.StatusCode, got)
		}
	}
}
