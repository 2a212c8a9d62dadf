package management

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/shovel"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// inMemory gives an API over an empty broker that needs no disk and no sockets.
func inMemory(t *testing.T) *API {
	quiet := slog.New(slog.DiscardHandler)
	s, err := store.Open("data", store.Options{FS: simfs.New(1), Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	e, err := engine.Open(s, engine.Config{
		Logger: quiet, Admin: engine.Credentials{Username: "fuzzer", Password: "fuzzer"}, MaxMessageBytes: 1 << 20, MaxConnections: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	shovels := shovel.Start(e, shovel.Config{Logger: quiet})
	t.Cleanup(shovels.Close)
	return &API{Engine: e, Shovels: shovels, Logger: quiet, Node: &node.Node{
		DiskFree: func() int64 { return 0 }, CertificateExpiry: func() time.Time { return time.Time{} },
		Cluster: func() node.Cluster {
			return node.Cluster{Peers: []string{"n"}, Members: []node.Member{{Name: "n", Ready: true}}}
		},
	}}
}

func serve(a *API, request *http.Request) (status int, reply string) {
	request.SetBasicAuth("fuzzer", "fuzzer")
	recorder := httptest.NewRecorder()
	a.ServeHTTP(recorder, request)
	return recorder.Code, recorder.Body.String()
}

func TestGuestLogsInOnlyFromLoopback(t *testing.T) {
	a := inMemory(t)
	serve(a, httptest.NewRequest(put, "/api/users/guest", strings.NewReader(`{"password": "guest", "tags": "management"}`)))
	for from, want := range map[string]int{"127.0.0.1:1": 200, "[::1]:1": 200, "192.0.2.1:1": 401, "": 401} {
		request, recorder := httptest.NewRequest(get, "/api/whoami", nil), httptest.NewRecorder()
		request.SetBasicAuth("guest", "guest")
		request.RemoteAddr = from
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		if a.ServeHTTP(recorder, request); recorder.Code != want {
			t.Errorf("from %q it gave %d", from, recorder.Code)
		}
	}
}

func sampleDefinitions(f *testing.F) string {
	text, err := os.ReadFile("testdata/definitions.json")
	if err != nil {
		f.Fatal(err)
	}
	return string(text)
}

// FuzzImport checks that an import is refused whole or taken whole, and that an export of the result imports again.
func FuzzImport(f *testing.F) {
	f.Add(sampleDefinitions(f))
	f.Add(`{"queues": [{"vhost": "/", "name": "q", "arguments": {"x-max-length": 1}}], "exchanges": [{"vhost": "/", "name": "x", "type": "x-consistent-hash"}],
		"bindings": [{"vhost": "/", "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "1"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "fuzzer") {
			t.Skip("it could lock this test out")
		}
		// What cannot be read never reaches a broker, so none is started for it.
		if im := new(importer); im.readFile([]byte(text)) != nil || len(im.problems) > 0 {
			return
		}
		a := inMemory(t)
		call := func(a *API, method, body string) (int, string) {
			return serve(a, httptest.NewRequest(method, "/api/definitions", strings.NewReader(body)))
		}
		_, before := call(a, get, "")
		status, reply := call(a, post, text)
		_, after := call(a, get, "")
		switch {
		case status == http.StatusBadRequest && after == before:
		case status != http.StatusNoContent:
			t.Fatalf("%d %s, and the broker went from\n%s\nto\n%s", status, reply, before, after)
		default:
			if status, reply := call(inMemory(t), post, after); status != http.StatusNoContent {
				t.Fatalf("%d %s for the export\n%s", status, reply, after)
			}
		}
	})
}

// FuzzRequest checks that no path, query or body is the broker's fault.
func FuzzRequest(f *testing.F) {
	definitions := sampleDefinitions(f)
	for i, r := range routes {
		target := strings.NewReplacer("{vhost}", "caf%C3%A9", "{name}", "orders", "{exchange}", "sales", "{user}", "shop", "{kind}", "q").Replace(r.path)
		query := []string{"?columns=name,arguments.id,metadata.tags.x", "?page=1&sort=value.max-queues&name=o&use_regex=true", "?columns=queues.arguments.id,value.x"}[i%3]
		f.Add(r.method, target+query, `{"value": 1, "tags": "", "count": 1, "ackmode": "ack_requeue_true", "encoding": "auto",
			"routing_key": "", "payload": "", "payload_encoding": "base64", "properties": {"headers": {"CC": []}}, "arguments": {}}`)
	}
	f.Fuzz(func(t *testing.T, method, target, body string) {
		request, err := http.NewRequest(method, "/api/"+target, strings.NewReader(body))
		if err != nil {
			t.Skip()
		}
		a := inMemory(t)
		serve(a, httptest.NewRequest(post, "/api/definitions", strings.NewReader(definitions)))
		if status, reply := serve(a, request); status >= http.StatusInternalServerError && !strings.Contains(reply, `"status":"failed"`) {
			t.Fatal(status, reply)
		}
	})
}
