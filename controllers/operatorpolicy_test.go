package controllers_test

import (
	"fmt"
	"testing"
)

func TestOperatorPolicyLimitsATeamThatCannotLiftIt(t *testing.T) {
	platform, team, _ := newTeams(t)
	limit := platform.in(team.vhost).create("OperatorPolicy", "limit", "pattern: '', definition: {max-length: 2}").is("WaitingForDependency", team.vhost)
	team.create("Queue", "q", "maxLength: 50").ready()
	team.create("Policy", "limit", "pattern: '', priority: 9, definition: {max-length: 40}").ready()
	limit.ready()
	for _, name := range []string{"limit", "higher"} {
		own := team.create("OperatorPolicy", name, "pattern: '', priority: 9, definition: {max-length: 30}").is("NotAllowed", "only the Broker's own namespace")
		own.delete().gone()
	}
	team.fill("q", 5)
	team.await("messages", 2, func() any { return team.depth("q") })
	if onWarren() { // RabbitMQ's listing lags, and here no other follows
		team.await("queues in the status", 1, func() any { return limit.field("status", "queues") })
	}

	definition := func() any { return team.object("operator-policies", "limit")["definition"] }
	team.put(`{"pattern": "", "apply-to": "queues", "definition": {"max-length": 99}}`, "operator-policies/%s/limit", team.vhost)
	team.await("definition after a change", "map[max-length:2]", definition)
	team.remove("operator-policies/%s/limit", team.vhost)
	team.await("definition after a delete", "map[max-length:2]", definition)
	limit.hasEvent("Warning Repaired", "operator policy")

	limit.edit("definition: {delivery-limit: 3}").is("Ready", "do not take delivery-limit")
	limit.edit("definition: {dead-letter-exchange: x}").is("Rejected", "cannot set dead-letter-exchange")
	limit.delete().gone()
	team.expect("operator policy and policy left", "false true", fmt.Sprint(team.has("operator-policies", "limit"), team.has("policies", "limit")))
}
