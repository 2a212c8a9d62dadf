package management

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/node"
)

// That a route which is found also works is for TestOddNamesWorkThroughEveryRoute to show.
func TestEveryRouteOfRabbitMQIsServedOrListedAsLeftOut(t *testing.T) {
	list, err := os.ReadFile("testdata/rabbitmq-routes.txt")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../../docs/reference/http-api.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "\n## Routes that are left out\n")
	section, _, _ = strings.Cut(section, "\n## ")
	omitted := map[string]bool{}
	for line := range strings.Lines(string(list)) {
		methods, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		if methods == "#" || methods == "" {
			continue
		}
		for method := range strings.SplitSeq(methods, ",") {
			r := &request{http: &http.Request{Method: method, URL: &url.URL{Path: "/api/" + path}}, reply: httptest.NewRecorder()}
			_, err := r.findRoute()
			switch listed := strings.Contains(section, "`"+path+"`"); {
			case err == nil && listed:
				t.Errorf("%s %s is served, and the docs say that it is left out", method, path)
			case err != nil && !strings.HasPrefix(err.Error(), "Warren leaves this route out: "):
				t.Errorf("%s %s gives no reason, only: %v", method, path, err)
			case err != nil && !listed:
				t.Errorf("%s %s is left out, and the docs do not say so", method, path)
			}
			omitted[path] = err != nil
		}
	}
	for _, o := range unsupportedRoutes {
		if !omitted[o.path] {
			t.Errorf("%s is among the omissions, but is served or is not RabbitMQ's", o.path)
		}
	}
}

func TestEachMemberIsShownAsFarAsItIsKnown(t *testing.T) {
	a := inMemory(t)
	a.Node.Name = "warren@a"
	told := &node.Usage{PID: 7, Uptime: time.Second, DiskFree: 1, DiskFreeLimit: 2, Memory: node.Memory{Resident: 10, Objects: 6, Unused: 3}}
	a.Node.Cluster = func() node.Cluster {
		return node.Cluster{Peers: []string{"a", "b", "c"}, Members: []node.Member{
			{Name: "a", Reachable: true, Ready: true}, {Name: "b", Reachable: true, Ready: true, Usage: told}, {Name: "c"},
		}}
	}
	serve(a, httptest.NewRequest(put, "/api/queues/%2F/q", strings.NewReader(`{"durable": true, "type": "quorum"}`)))
	for target, want := range map[string]string{
		"nodes/warren@b?columns=os_pid,uptime,mem_used,disk_free_alarm":          `{"disk_free_alarm":true,"mem_used":10,"os_pid":"7","uptime":1000}`,
		"nodes/warren@b/memory?columns=memory.total,memory.reserved_unallocated": `{"memory":{"reserved_unallocated":1,"total":{"allocated":9,"erlang":6,"rss":10}}}`,
		"nodes/warren@b/memory/relative?columns=memory.other_proc":               `{"memory":{"other_proc":60}}`,
		"nodes/warren@c?columns=running,mem_used":                                `{"running":false}`,
		"nodes/warren@c/memory":                                                  `{"memory":"not_available"}`,
		"queues/%2F/q?columns=leader,members,online":                             `{"leader":"warren@a","members":["warren@a","warren@b","warren@c"],"online":["warren@a","warren@b"]}`,
		"healthchecks/node/warren@b":                                             `"status":"ok"`,
		"healthchecks/node/warren@c":                                             `"status":"failed"`,
		"health/checks/reached-target-cluster-size":                              `"nodes":["c"]`,
		"health/checks/node-is-quorum-critical":                                  `"queues":[{"name":"q","readable_name":"queue 'q' in vhost '/'","type":"quorum","virtual_host":"/"}]`,
	} {
		if _, reply := serve(a, httptest.NewRequest(get, "/api/"+target, nil)); !strings.Contains(reply, want) {
			t.Errorf("%s gave %s, want %s", target, reply, want)
		}
	}
}
