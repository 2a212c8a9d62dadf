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
	// Log is nil if the node runs alone, or runs the first release.
	Log *Log `json:"log"`
}

// Log is what a node's data folder holds.
type Log struct {
	// State is "member", "single", "damaged" or "empty", and empty text until the node knows.
	State string `json:"state"`
	// Cluster, Member and Voters are the IDs of the cluster, of the node in it, and of its voters.
	Cluster string   `json:"cluster"`
	Member  string   `json:"member"`
	Voters  []string `json:"voters"`
	// Term and Index are those of the last batch.
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// CompleteAt is when the node last knew that it had all that was confirmed, and zero if not since it started.
	CompleteAt time.Time `json:"complete_at"`
	// Recovery is the number of the one that the data comes from, and Ordered that of the one the node was started with.
	Recovery uint64 `json:"recovery"`
	Ordered  uint64 `json:"ordered"`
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
