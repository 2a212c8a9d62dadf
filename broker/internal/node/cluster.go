package node

import "time"

// The roles of members.
const (
	RoleLeader   = "leader"
	RoleFollower = "follower"
	RoleLearner  = "learner"
)

// Cluster is the cluster as one node sees it. A node that runs alone leads a cluster of one.
type Cluster struct {
	Node string `json:"node"`
	// Leader is empty if there is none.
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
	// Format is that of this node's store, and zero while it has none open.
	Format uint32 `json:"format"`
	// Peers has the names in this node's configuration.
	Peers []string `json:"peers"`
	// Problem says why this node is not ready, and is empty if it is.
	Problem string   `json:"problem"`
	Members []Member `json:"members"`
	// Log is nil if this node runs alone.
	Log *Log `json:"log,omitempty"`
}

// Log is what a node's data folder holds, as far as a recovery needs to know.
type Log struct {
	// State is "member", "single", "damaged" or "empty", and empty text until the node knows.
	State string `json:"state"`
	// Cluster, Member and Voters are the IDs of the cluster, of this node in it, and of its voters.
	Cluster string   `json:"cluster"`
	Member  string   `json:"member"`
	Voters  []string `json:"voters"`
	// Term and Index are those of the last batch.
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// CompleteAt is when this process last knew that it had all that was confirmed.
	CompleteAt time.Time `json:"complete_at,omitzero"`
	// Recovery is the number of the one that the data comes from, and Ordered that of the one the node was started with.
	Recovery uint64 `json:"recovery"`
	Ordered  uint64 `json:"ordered"`
}

// Member is one node of a Cluster.
type Member struct {
	Name      string `json:"name"`
	Address   string `json:"address"`
	Role      string `json:"role"`
	Reachable bool   `json:"reachable"`
	Ready     bool   `json:"ready"`
	// Lag counts the committed batches that the member is not known to have.
	Lag uint64 `json:"lag"`
	// LatestFormat is the newest that the member last said it can read, and zero if it has not answered.
	LatestFormat uint32 `json:"latest_format"`
	// Usage is what the member last told this node of itself, and nil if that is not known.
	Usage *Usage `json:"-"`
}

// FullName gives a member's name in the form that RabbitMQ's tools expect.
func FullName(member string) string { return "warren@" + member }

// ClusterName is the cluster's name until one is set. It is the same whichever member leads.
func (n *Node) ClusterName() string { return FullName(n.Cluster().Peers[0]) }

// MemberNames gives the full name of each member.
func (n *Node) MemberNames() (names []string) {
	for _, m := range n.Cluster().Members {
		names = append(names, FullName(m.Name))
	}
	return names
}

// CriticalVoters gives the voters that the others could not do without. A lone node has no others.
func (c Cluster) CriticalVoters() (critical []string) {
	voters := 0
	for _, m := range c.Members {
		if m.Role == RoleLearner {
			continue
		}
		if voters++; m.Ready {
			critical = append(critical, m.Name)
		}
	}
	if voters == 1 || len(critical)-1 > voters/2 {
		return nil
	}
	return critical
}
