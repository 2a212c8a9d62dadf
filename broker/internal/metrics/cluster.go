package metrics

import (
	"encoding/json"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
)

// serveCluster answers from this node alone, so that it also does without a majority.
func (s Source) serveCluster(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.Node.Cluster()) // fails only if the client has gone
}

var memberLag = prometheus.NewDesc("warren_cluster_member_lag_batches",
	"Committed batches of the log that a member is not known to have.", []string{"member"}, nil)

func (s Source) collectCluster(out series) {
	cluster, ready, unreachable := s.Node.Cluster(), 0, 0
	for _, m := range cluster.Members {
		out <- prometheus.MustNewConstMetric(memberLag, prometheus.GaugeValue, float64(m.Lag), m.Name)
		if m.Ready {
			ready++
		}
		if !m.Reachable {
			unreachable++
		}
	}
	add(out, "rabbitmq_unreachable_cluster_peers_count", "Members that do not answer.", unreachable)
	add(out, "warren_cluster_members", "Members of the cluster.", len(cluster.Members))
	add(out, "warren_cluster_members_ready", "Members that vote and have caught up.", ready)
	add(out, "warren_cluster_term", "Raft's term, which rises with each election.", cluster.Term)
	out.flag("warren_cluster_has_leader", "Whether this node knows of a leader.", cluster.Leader != "")
	out.flag("warren_cluster_is_leader", "Whether this node leads.", cluster.Leader == cluster.Node)
}
