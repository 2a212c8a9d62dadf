package controllers_test

import (
	"os"
	"regexp"
	"testing"

	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"
)

func TestKstatusAndTheDocumentedArgoCheckReadEachStateRightly(t *testing.T) {
	w := newSerialWorld(t, shared)
	script := argoHealthCheck()
	reads := func(r *resource, kstatus status.Status, argo string) {
		t.Helper()
		object := r.read()
		w.expect("kstatus of "+r.String(), kstatus, must(status.Compute(object)).Status)
		w.expect("Argo CD health of "+r.String(), argo, runHealthCheck(script, object.Object))
	}
	queue := w.create("Queue", "q", "").ready()
	reads(queue, status.CurrentStatus, "Healthy")
	reads(w.brokerResource, status.CurrentStatus, "Healthy")

	w.put(`{"type": "fanout"}`, "exchanges/%s/taken", w.vhost)
	reads(w.create("Queue", "rival", "name: q, autoDelete: true").is("Conflict"), status.FailedStatus, "Degraded")
	reads(w.create("Exchange", "taken", "").is("Mismatch"), status.FailedStatus, "Degraded")
	reads(w.create("Queue", "bad", "arguments: {x-expires: soon}").is("Rejected"), status.FailedStatus, "Degraded")
	reads(w.tenant().create("Queue", "foreign", "").is("NotAllowed"), status.FailedStatus, "Degraded")
	reads(w.create("Binding", "early", "source: none, destination: q").is("WaitingForDependency"), status.InProgressStatus, "Progressing")
	reads(w.create("Queue", "lost", "brokerRef: {name: none}").is("WaitingForBroker"), status.InProgressStatus, "Progressing")
	reads(w.create("Queue", "paused", "suspend: true").is("Suspended"), status.InProgressStatus, "Suspended")
	full := w.create("Queue", "full", "").ready()
	w.fill("full", 1)
	reads(full.delete().is("DeletionBlocked"), status.TerminatingStatus, "Progressing")

	restartOperator(func() {
		reads(w.create("Queue", "unseen", ""), status.InProgressStatus, "Progressing")
		reads(w.create("Broker", "unseen", ""), status.InProgressStatus, "Progressing")
		reads(queue.edit("deleteIfUnused: false"), status.InProgressStatus, "Progressing")
		w.setProxies(refusing)
	})
	reads(queue.is("BrokerUnreachable"), status.InProgressStatus, "Progressing")
	reads(w.brokerResource.is("BrokerUnreachable"), status.InProgressStatus, "Progressing")
}

// argoHealthCheck takes the Lua script out of the manual.
func argoHealthCheck() string {
	block := regexp.MustCompile("(?s)```yaml\n(data:\n  resource.customizations.*?)```").FindSubmatch(must(os.ReadFile("../docs/operate/gitops.md")))
	var configMap struct{ Data map[string]string }
	check(yaml.Unmarshal(block[1], &configMap))
	var customizations map[string]map[string]string
	check(yaml.Unmarshal([]byte(configMap.Data["resource.customizations"]), &customizations))
	return customizations["warrenmq.io/*"]["health.lua"]
}

func runHealthCheck(script string, object map[string]any) string {
	state := lua.NewState()
	defer state.Close()
	state.SetGlobal("obj", toLua(state, object))
	check(state.DoString(script))
	return state.GetField(state.Get(-1), "status").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch v := value.(type) {
	case string:
		return lua.LString(v)
	case int64:
		return lua.LNumber(v)
	case bool:
		return lua.LBool(v)
	case []any:
		for _, item := range v {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for key, field := range v {
			table.RawSetString(key, toLua(state, field))
		}
	}
	return table
}
