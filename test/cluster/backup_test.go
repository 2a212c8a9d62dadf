package cluster

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/warrenmq/warren/internal/testenv"
)

func (c *brokers) callAPI(node int, method, route string, body []byte) (status int, reply []byte) {
	c.t.Helper()
	request, err := http.NewRequest(method, c.api(node)+"/api/warren/"+route, bytes.NewReader(body))
	testenv.Must(c.t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(c.t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	testenv.Must(c.t, err)
	return response.StatusCode, reply
}

func TestABackupUnderLoadIsRestoredThroughAFollowerAndOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	const count = 20_000
	source, target := newBrokers(t, 3), newBrokers(t, 3)
	source.start(0, 1, 2)
	follower := (source.settle() + 1) % 3
	holder := backlogOf(t, source.dial(follower), "durable", true, count)
	load := source.traffic()
	load.publish(0, "live", 2)
	load.consume("live")
	load.confirmMore(t)
	_, backup := source.callAPI(follower, http.MethodGet, "backup", nil)
	load.confirmMore(t)
	testenv.Must(t, holder.Close())
	expectNumbers(t, source.dial(follower), "durable", count, 1, 1)
	expectNone(t, load.drain(t, source.api(follower)))

	target.start(0, 1, 2)
	leader := target.settle()
	for _, want := range []int{http.StatusOK, http.StatusBadRequest} {
		if status, reply := target.callAPI((leader+1)%3, http.MethodPost, "restore", backup); status != want {
			t.Fatalf("got %d %s, want %d", status, reply, want)
		}
	}
	target.stop(leader)
	expectNumbers(t, target.dial((leader+1)%3), "durable", count, 1, count)
}
