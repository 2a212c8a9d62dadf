package brokerclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	nodeTimeout = 2 * time.Second
	// nodeAnswerBytes is many times what the largest cluster takes.
	nodeAnswerBytes = 64 << 10
)

// Cluster is a Warren cluster as one of its nodes sees it.
type Cluster struct {
	// Leader is empty if there is none.
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
	// Peers has the names that the node was started with.
	Peers []string `json:"peers"`
	// Problem says why the node is not ready, and is empty if it is.
	Problem string   `json:"problem"`
	Members []Member `json:"members"`
}

// Member is one node of a Cluster.
type Member struct {
	Name  string `json:"name"`
	Role  string `json:"role"`
	Ready bool   `json:"ready"`
	Lag   int64  `json:"lag"`
}

// Votes reports whether the member counts towards a majority.
func (m Member) Votes() bool { return m.Role != "learner" }

// NodeStatus asks the node with this metrics address, which needs neither a login nor a majority. dial may be nil.
func NodeStatus(ctx context.Context, address string, dial DialFunc) (*Cluster, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/cluster", nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: nodeTimeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, noAnswer("HTTP", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP: %s", response.Status)
	}
	cluster := &Cluster{}
	if err := json.NewDecoder(io.LimitReader(response.Body, nodeAnswerBytes)).Decode(cluster); err != nil {
		return nil, noAnswer("HTTP", err)
	}
	return cluster, nil
}
