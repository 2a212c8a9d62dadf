package management_test

import (
	_ "embed"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

//go:embed testdata/definitions.json
var shopDefinitions string

func export(api brokertest.API) string { return api.Do(http.MethodGet, "/definitions", "") }

func checkShop(t *testing.T, b *brokertest.Broker) {
	t.Helper()
	run(t, b.APIAs("shop", "open sesame"),
		step{"GET /vhosts?columns=name,tags,protected_from_deletion", "", 200, `[{"name": "café", "tags": ["eu"], "protected_from_deletion": true}]`},
		step{"GET /queues/café/orders?columns=type,effective_policy_definition", "", 200,
			`{"type": "quorum", "effective_policy_definition": {"dead-letter-exchange": "unsold", "max-length": 1000}}`},
		step{"GET /queues/café/audit", "", 200, `"arguments":{"id":9007199254740993,"weight":1.0,"x-queue-type":"classic"}`},
		step{"POST /exchanges/café/amq.topic/publish", publication("order.paid", ""), 200, `{"routed": true}`},
		step{"POST /exchanges/café/sales/publish", publication("refund", ""), 401, "topic 'refund'"},
		step{"DELETE /queues/café/audit", "", 401, "configure access"},
		step{"GET /vhost-limits", "", 200, `[{"vhost": "café", "value": {"max-queues": 3}}]`},
		step{"GET /user-limits", "", 200, `[{"user": "shop", "value": {"max-channels": 50}}]`},
		step{"GET /cluster-name", "", 200, `{"name": "shop"}`},
	)
	run(t, b.API(), step{"GET /global-parameters/internal_cluster_id", "", 200, "warren-cluster-id"})
}

func TestDefinitionsSurviveARestartAndATripToAnotherBroker(t *testing.T) {
	t.Parallel()
	first, second := brokertest.Start(t), brokertest.Start(t)
	first.API().Do(http.MethodPost, "/definitions", shopDefinitions)
	checkShop(t, first)
	exported := export(first.API())

	// What lasts only as long as a connection is no definition.
	ch := first.Channel()
	must(t, only(ch.QueueDeclare("private", false, false, true, false, nil)))
	must(t, ch.QueueBind("private", "", "amq.fanout", false, nil))
	first.API().Do(http.MethodPost, "/definitions", shopDefinitions)
	run(t, first.API(), step{"GET /definitions", "", 200, exported})

	first.RestartWithoutHandover()
	second.API().Do(http.MethodPost, "/definitions", exported)
	for _, b := range []*brokertest.Broker{first, second} {
		checkShop(t, b)
		run(t, b.API(), step{"GET /definitions", "", 200, exported})
	}
}

func TestDeletionsSurviveARestart(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	empty := export(api)
	api.Do(http.MethodPost, "/definitions", shopDefinitions)
	for _, target := range []string{"/vhosts/café/deletion/protection", "/vhosts/café", "/users/shop", "/global-parameters/cluster_name"} {
		api.Do(http.MethodDelete, target, "")
	}
	b.RestartWithoutHandover()
	run(t, api, step{"GET /definitions", "", 200, empty})
}

func TestOneVhostsDefinitionsGoIntoAnother(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	api.Do(http.MethodPost, "/definitions", shopDefinitions)
	exported := api.Do(http.MethodGet, "/definitions/café", "")
	run(t, api,
		step{"POST /definitions/copy", exported, 404, "vhost 'copy' not found"},
		step{"PUT /vhosts/copy", "", 201, ""},
		step{"POST /definitions/copy", shopDefinitions, 400, `\"users\" cannot go into one vhost`},
		step{"POST /definitions", exported, 400, "import into one vhost"},
		step{"POST /definitions/copy", exported, 204, ""},
		step{"GET /definitions/copy", "", 200, exported},
	)
}

func TestAnImportWithAnyProblemChangesNothing(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	api.Do(http.MethodPut, "/queues/%2F/existing", `{"durable": true}`)
	before := export(api)
	addQueue := func(queue string) [2]string { return [2]string{`"queues": [`, `"queues": [` + queue + `,`} }
	for problem, edit := range map[string][2]string{
		`component \"federation\" is not supported`:                   {`"operator_policy"`, `"federation"`},
		"classic, quorum or stream":                                   {`"x-queue-type": "classic"`, `"x-queue-type": "mirrored"`},
		"federation":                                                  {`"dead-letter-exchange"`, `"federation-upstream"`},
		"unknown exchange type 'x-random'":                            {`"type": "headers"`, `"type": "x-random"`},
		"needs x-delayed-type":                                        {`"type": "headers"`, `"type": "x-delayed-message"`},
		"md5' is not supported":                                       {"hashing_sha256", "hashing_md5"},
		"permission of 'shop' in vhost 'café': there is no such user": {`{"name": "shop"`, `{"name": "other"`},
		"vhost 'café' not found":                                      {`{"name": "café"`, `{"name": "other"`},
		"no such destination queue":                                   {`"destination": "audit"`, `"destination": "missing"`},
		"invalid regular expression":                                  {`"^orders$"`, `"("`},
		"2 queues would pass its limit of 1":                          {`"max-queues": 3`, `"max-queues": 1`},
		`section \"bindigns\" is not supported`:                       {`"bindings"`, `"bindigns"`},
		`bindings[0]: the key \"source\" is missing`:                  {`"source": "sales", `, ""},
		"inequivalent arg 'durable' for queue 'existing'":             addQueue(`{"name": "existing", "vhost": "/", "durable": false}`),
		"inequivalent arg 'x-delivery-limit' for queue 'orders'":      addQueue(`{"name": "orders", "vhost": "café"}`),
		"not JSON, on line 2":                                         {`"4.2.5",`, `"4.2.5",,`},
		"not UTF-8":                                                   {"The shop", "Caf\xe9"},
		"the definitions are empty":                                   {shopDefinitions, "\n"},
	} {
		run(t, api, step{"POST /definitions", strings.Replace(shopDefinitions, edit[0], edit[1], 1), 400, problem}, step{"GET /definitions", "", 200, before})
	}
}

func TestLimitsMayBeWrittenAsOtherToolsWriteThem(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	file := func(limits string) string {
		return `{"parameters": [{"component": "vhost-limits", "name": "limits", "value": ` + limits + `}]}`
	}
	run(t, api,
		step{"POST /definitions/%2F", file(`[]`), 204, ""},
		step{"POST /definitions/%2F", file(`{"max-queues": 1.5}`), 400, "whole numbers"},
		step{"POST /definitions/%2F", file(`{"max-queues": 3.0, "max-connections": null}`), 204, ""},
		step{"GET /vhost-limits", "", 200, `[{"vhost": "/", "value": {"max-queues": 3}}]`},
		step{"POST /definitions/%2F", file(`{"max-connections": "10"}`), 204, ""},
		step{"GET /vhost-limits", "", 200, `[{"vhost": "/", "value": {"max-queues": 3, "max-connections": 10}}]`})
}

func TestDefinitionsMayComeFromAWindowsEditorInAForm(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	must(t, form.WriteField("file", "\ufeff"+strings.ReplaceAll(shopDefinitions, "\n", "\r\n")))
	must(t, form.Close())
	request := b.API().Request(http.MethodPost, "/definitions", body.String())
	request.Header.Set("Content-Type", form.FormDataContentType())
	if status, reply := brokertest.Send(t, request); status != http.StatusNoContent {
		t.Fatal(status, reply)
	}
	checkShop(t, b)
}
