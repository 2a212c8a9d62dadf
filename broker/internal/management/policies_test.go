package management_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func fill(api brokertest.API, queue string, messages int) {
	for i := range messages {
		api.Do(http.MethodPost, "/exchanges/%2F/amq.default/publish", publication(queue, fmt.Sprint(i)))
	}
}

func TestPoliciesApplyAtOnceByPriority(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	api.Do(http.MethodPut, "/queues/%2F/orders", `{"arguments": {"x-max-length": 6}}`)
	fill(api, "orders", 8)
	const look = "GET /queues/%2F/orders?columns=messages,policy,operator_policy,effective_policy_definition"
	run(t, api,
		step{"PUT /policies/%2F/loose", `{"pattern": "^ord", "priority": 1, "definition": {"max-length": 7, "expires": 9000000}}`, 201, ""},
		step{look, "", 200, `{"messages": 6, "policy": "loose", "effective_policy_definition": {"max-length": 7, "expires": 9000000}}`},
		step{"PUT /policies/%2F/low", `{"pattern": "", "definition": {"max-length": 1}}`, 201, ""},
		step{"PUT /policies/%2F/exchanges", `{"pattern": "^orders", "priority": 9, "apply-to": "exchanges", "definition": {"max-length": 1}}`, 201, ""},
		step{"PUT /policies/%2F/quorum", `{"pattern": "", "priority": 9, "definition": {"max-length": 1, "delivery-limit": 1}}`, 201, ""},
		step{"PUT /policies/%2F/tight", `{"pattern": "^(?!amq)", "priority": 2, "definition": {"max-length": 4}}`, 201, ""},
		step{look, "", 200, `{"messages": 4, "policy": "tight", "effective_policy_definition": {"max-length": 4}}`},
		step{"PUT /operator-policies/%2F/cap", `{"pattern": "", "definition": {"max-length": 3}}`, 201, ""},
		step{look, "", 200, `{"messages": 3, "policy": "tight", "operator_policy": "cap", "effective_policy_definition": {"max-length": 3}}`},
		step{"PUT /operator-policies/%2F/cap", `{"pattern": "", "definition": {"max-length": 5}}`, 204, ""},
		step{look, "", 200, `"effective_policy_definition":{"max-length":4}`},
		step{"DELETE /policies/%2F/tight", "", 204, ""},
		step{"DELETE /policies/%2F/loose", "", 204, ""},
		step{look, "", 200, `{"messages": 1, "policy": "low", "operator_policy": "cap", "effective_policy_definition": {"max-length": 1}}`},
	)
}

func TestAPolicyGivesAnExchangeItsAlternate(t *testing.T) {
	t.Parallel()
	run(t, brokertest.Start(t).API(),
		step{"PUT /queues/%2F/rest", "", 201, ""},
		step{"POST /bindings/%2F/e/amq.fanout/q/rest", "", 201, ""},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("k", ""), 200, `{"routed": false}`},
		step{"PUT /policies/%2F/p", `{"pattern": "direct$", "definition": {"alternate-exchange": "amq.fanout"}}`, 201, ""},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("k", ""), 200, `{"routed": true}`},
		step{"DELETE /policies/%2F/p", "", 204, ""},
		step{"POST /exchanges/%2F/amq.direct/publish", publication("k", ""), 200, `{"routed": false}`},
	)
}

func TestBadPoliciesAreRefusedByName(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	for i := range 20 {
		api.Do(http.MethodPut, fmt.Sprint("/queues/%2F/", strings.Repeat("a", 60), i), "")
	}
	run(t, api,
		step{"PUT /policies/%2F/p", `{"pattern": "(", "definition": {"max-length": 1}}`, 400, "invalid regular expression"},
		step{"PUT /policies/%2F/p", `{"pattern": "^(?=a)(a+)+$", "definition": {"max-length": 1}}`, 400, "simplify it"},
		step{"PUT /policies/%2F/p", `{"pattern": "", "definition": {"ha-mode": "all"}}`, 400, "ha-mode"},
		step{"PUT /operator-policies/%2F/p", `{"pattern": "", "definition": {"dead-letter-exchange": "x"}}`, 400, "cannot set dead-letter-exchange"},
		step{"PUT /policies/missing/p", policyBody, 404, "vhost 'missing' not found"},
		step{"GET /policies", "", 200, `[]`},
	)
}

func TestAVhostGivesItsDefaultTypeAndCanBeProtected(t *testing.T) {
	t.Parallel()
	run(t, brokertest.Start(t).API(),
		step{"PUT /vhosts/v", `{"default_queue_type": "mirrored"}`, 400, "classic, quorum or stream"},
		step{"PUT /vhosts/v", `{"tracing": "perhaps"}`, 400, "not true or false"},
		step{"PUT /vhosts/v", `{"default_queue_type": "quorum", "tracing": "false"}`, 201, ""},
		step{"PUT /queues/v/durable", `{"durable": true}`, 201, ""},
		step{"PUT /queues/v/transient", "", 201, ""},
		step{"GET /queues/v?columns=type", "", 200, `[{"type": "quorum"}, {"type": "classic"}]`},
		step{"POST /vhosts/v/deletion/protection", "", 204, ""},
		step{"PUT /vhosts/v", `{"description": "still protected"}`, 204, ""},
		step{"DELETE /vhosts/v", "", 412, "protected"},
		step{"DELETE /warren/vhosts/v", "", 412, "protected"},
		step{"DELETE /vhosts/v/deletion/protection", "", 204, ""},
		step{"DELETE /vhosts/v", "", 204, ""},
	)
}
