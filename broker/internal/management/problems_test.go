package management_test

import (
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
)

const listProblems = "GET /warren/problems"

func TestAMonitoringUserLearnsThatAVhostIsUnwellAndAnotherTenantDoesNot(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	run(t, b.API(), step{"PUT /vhosts/team", "", 201, ""})
	b.API().AddUser("watcher", "monitoring")
	b.API().AddUser("tenant", "management", "team")
	run(t, b.APIAs("watcher", "watcher"), step{listProblems, "", 200, "[]"})
	run(t, b.API(), step{"PUT /queues/%2F/q", `{"durable": true}`, 201, ""}, step{publishToQueue, publication("q", "m"), 200, ""})
	run(t, b.APIAs("watcher", "watcher"), step{listProblems, "", 200,
		`[{"critical": false, "kind": "vhost", "vhost": "/", "text": "its queues and exchanges have 1 problem, which a user with permissions in it can list"}]`})
	run(t, b.APIAs("tenant", "tenant"), step{listProblems, "", 200, "[]"})
}

func TestAQueueThatIsFullByItsBytesIsAProblem(t *testing.T) {
	t.Parallel()
	run(t, brokertest.Start(t).API(),
		step{"PUT /queues/%2F/q", `{"durable": true, "arguments": {"x-max-length-bytes": 10, "x-overflow": "reject-publish"}}`, 201, ""},
		step{publishToQueue, publication("q", "1234"), 200, ""},
		step{listProblems + "?columns=text", "", 200, `[{"text": "1 message ready, and no consumer"}]`},
		step{publishToQueue, publication("q", "1234"), 200, ""},
		step{publishToQueue, publication("q", "1234"), 400, "is full"},
		step{listProblems, "", 200, "it is full, with 2 messages"})
}

func TestABrokerThatTakesNoMoreConnectionsHasAProblem(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(c *broker.Config) { c.MaxConnections = 1 })
	b.Dial()
	run(t, b.API(), step{listProblems, "", 200, "--max-connections"})
}
