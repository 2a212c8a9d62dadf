package brokertest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

// API calls a broker's management API as one user.
type API struct {
	broker         *Broker
	user, password string
	t              testing.TB
}

// API gives guest's client.
func (b *Broker) API() API { return b.APIAs("guest", "guest") }

// APIAs gives a client that logs in with these credentials.
func (b *Broker) APIAs(user, password string) API { return API{b, user, password, b.t} }

// Path joins names into a path, in which each stays one segment.
func Path(segments ...string) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteString("/" + url.PathEscape(segment))
	}
	return path.String()
}

// Request makes a request for a path under /api.
func (a API) Request(method, path, body string) *http.Request {
	a.t.Helper()
	request, err := http.NewRequest(method, "http://"+a.broker.Addr("http")+"/api"+path, strings.NewReader(body))
	testenv.Must(a.t, err)
	request.SetBasicAuth(a.user, a.password)
	return request
}

// Send gives the status and the body of the answer to a request.
func Send(t testing.TB, request *http.Request) (status int, reply string) {
	t.Helper()
	response, err := http.DefaultTransport.RoundTrip(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(text)
}

// Call gives the status and the body of the answer.
func (a API) Call(method, path, body string) (status int, reply string) {
	a.t.Helper()
	return Send(a.t, a.Request(method, path, body))
}

// Do is Call for a request that must succeed.
func (a API) Do(method, path, body string) string {
	a.t.Helper()
	status, reply := a.Call(method, path, body)
	if status >= http.StatusMultipleChoices {
		a.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

// Get decodes the answer to a GET that must succeed.
func (a API) Get(path string, into any) {
	a.t.Helper()
	testenv.Must(a.t, json.Unmarshal([]byte(a.Do(http.MethodGet, path, "")), into))
}

// AddUser makes a user whose password is its name, with every permission in the vhosts.
func (a API) AddUser(name, tags string, vhosts ...string) {
	a.t.Helper()
	body, err := json.Marshal(map[string]string{"password": name, "tags": tags})
	testenv.Must(a.t, err)
	a.Do(http.MethodPut, Path("users", name), string(body))
	for _, vhost := range vhosts {
		a.Do(http.MethodPut, Path("permissions", vhost, name), `{"configure": ".*", "write": ".*", "read": ".*"}`)
	}
}
