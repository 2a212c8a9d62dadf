package cluster

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

// call makes a request of the management API, given as METHOD PATH BODY.
func call(t *testing.T, api, line string) (status int, reply string) {
	t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], api+"/api/"+parts[1], strings.NewReader(parts[2]))
	testenv.Must(t, err)
	response, err := web.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // the status is what counts
	return response.StatusCode, string(text)
}

// do repeats each request until it succeeds, since a new cluster raises its format a moment after it is whole.
func do(t *testing.T, api string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		testenv.Eventually(t, line+" succeeds", func() bool {
			status, _ := call(t, api, line)
			return status >= http.StatusOK && status < http.StatusMultipleChoices
		})
	}
}

func TestAnImportAndItsMessagesOutliveTheirLeader(t *testing.T) {
	t.Parallel()
	const publish = `POST exchanges/%2F/amq.fanout/publish {"routing_key": "", "payload": "paid", "payload_encoding": "string"}`
	c := newBrokers(t, 3)
	c.start(0, 1, 2)
	leader := c.settle()
	api := c.api((leader + 1) % 3)
	do(t, api, "PUT vhosts/billing", `PUT queues/billing/invoices {"durable": true}`,
		`POST warren/imports/billing {"source_vhost": "/", "source": "amq.fanout", "destination": "invoices"}`, publish)

	c.stop(leader)
	do(t, api, "GET queues/billing/invoices", publish)
	var invoices struct{ Messages int }
	if fetch(api+"/api/queues/billing/invoices", &invoices); invoices.Messages != 2 {
		t.Errorf("the importer has %d messages, want one from each leader", invoices.Messages)
	}
}
