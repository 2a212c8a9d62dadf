package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/server"
)

var httpClient = &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}

type object = map[string]any

// get copies a page from one of the broker's HTTP listeners.
func (t *trial) get(listener, path string, into io.Writer) {
	t.call(http.MethodGet, listener, path, nil, into)
}

// send makes a request of the management API, and gives the answer.
func (t *trial) send(method, path string, body object) []byte {
	encoded, err := json.Marshal(body)
	t.must(err)
	var answer bytes.Buffer
	t.call(method, "http", "/api"+path, bytes.NewReader(encoded), &answer)
	return answer.Bytes()
}

func (t *trial) call(method, listener, path string, body io.Reader, into io.Writer) {
	request, err := http.NewRequestWithContext(t.ctx, method, "http://"+t.broker.Addr(listener)+path, body)
	t.must(err)
	request.SetBasicAuth(server.User, server.Password)
	response, err := httpClient.Do(request)
	t.must(err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		t.must(fmt.Errorf("%s %s: %s", method, path, response.Status))
	}
	_, err = io.Copy(into, response.Body)
	t.must(err)
}

// profile takes Warren's CPU profile for as long as a run lasts, and saves it if asked to.
func (t *trial) profile(run int) []byte {
	var profile bytes.Buffer
	t.get("profile", fmt.Sprintf("/debug/pprof/profile?seconds=%d", max(t.RunTime/time.Second, 1)), &profile)
	if t.ProfileDir != "" {
		t.must(os.WriteFile(filepath.Join(t.ProfileDir, fmt.Sprintf("%s.%d.pprof", t.workload.Name, run)), profile.Bytes(), 0o644))
	}
	return profile.Bytes()
}
