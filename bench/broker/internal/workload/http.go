package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

var httpClient = &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}

// get copies a page from one of the broker's HTTP listeners.
func (t *trial) get(listener, path string, into io.Writer) error {
	return t.call(http.MethodGet, listener, path, nil, into)
}

// send makes a request of the management API with a JSON body, and decodes the answer unless that is nil.
func (t *trial) send(method, path string, body, answer any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	var reply bytes.Buffer
	if err := t.call(method, "http", "/api"+path, bytes.NewReader(encoded), &reply); err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(reply.Bytes(), answer)
}

func (t *trial) call(method, listener, path string, body io.Reader, into io.Writer) error {
	request, err := http.NewRequestWithContext(t.ctx, method, "http://"+t.broker.Addr(listener)+path, body)
	if err != nil {
		return err
	}
	request.SetBasicAuth(server.User, server.Password)
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		_, err = io.Copy(into, response.Body)
	} else {
		err = fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// startProfile takes Warren's CPU profile, if asked to, for as long as the runs should last.
func (t *trial) startProfile() (wait func() error) {
	if t.ProfileDir == "" || t.subject != report.Warren {
		return func() error { return nil }
	}
	file, err := os.Create(filepath.Join(t.ProfileDir, t.workload.Name+".pprof"))
	if err != nil {
		return func() error { return err }
	}
	seconds := max(time.Duration(t.Runs)*t.RunTime/time.Second, 1)
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(t.get("profile", fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds), file), file.Close())
	}()
	return func() error { return <-done }
}
