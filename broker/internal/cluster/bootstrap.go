package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
)

// waitToJoin returns when this node has bootstrapped a cluster, has been sent a snapshot, or is to stop.
func (n *Node) waitToJoin() error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	n.transport.SetPeers(n.config.Peers)
	for n.state.Data != peer.DataMember {
		obstacle := n.obstacleToBootstrap()
		if obstacle == "" {
			return n.bootstrap()
		}
		own := n.newStatus()
		own.Problem = obstacle
		n.publish(own)
		n.proxy.SetLeader(n.reportedLeader())
		select {
		case <-n.stopping.Done():
			return nil
		case <-ticker.C:
		case e := <-n.transport.Inbox():
			e.Take() // a node that is no member has no Raft to give it to
		case in := <-n.snapshots:
			if err := n.handleSnapshotAsNewcomer(in); err != nil {
				return err
			}
		}
	}
	return nil
}

// obstacleToBootstrap gives "" if this node is to bootstrap the cluster now. Every other node must say
// that it is empty, because one that is silent may hold a cluster's data.
func (n *Node) obstacleToBootstrap() string {
	if n.state.Data == peer.DataSuperseded {
		return n.obstacleToRecovery()
	}
	names := peer.Names(n.config.Peers)
	var silent, otherList, single, joined []string
	for _, name := range names {
		switch r, fresh := n.transport.Status(name); {
		case name == n.self.Name:
		case !fresh:
			silent = append(silent, n.transport.DescribeSilence(name))
		case r.Data == peer.DataStandalone:
			single = append(single, name)
		case r.Data != peer.DataEmpty:
			joined = append(joined, name)
		case !slices.Equal(r.Peers, names):
			otherList = append(otherList, name)
		}
	}
	list := func(names []string) string { return strings.Join(names, ", ") }
	switch own, newer := n.state.Data, n.describeNewerFormat(); {
	case newer != "":
		return newer
	case own == peer.DataStandalone && len(single)+len(joined) > 0:
		return fmt.Sprintf("this node has data of its own, and so has %s; empty the data folders of all but one",
			list(slices.Concat(single, joined)))
	case own == peer.DataDamaged:
		return "this node's data is damaged, and it waits for a copy from a leader, which takes a majority of the others"
	case len(joined) > 0:
		return "this node is empty, and waits for a leader that has it in --peers to send it a copy"
	case len(silent) > 0:
		return "a cluster forms once every node answers, and there is no answer from " + list(silent)
	case len(otherList) > 0:
		return "a cluster forms once all nodes have the same --peers, and it differs on " + list(otherList)
	case len(single) > 0:
		return fmt.Sprintf("waiting for %s to found the cluster with its data", list(single))
	case own == peer.DataEmpty && n.config.JoinOnly:
		return "this node is empty and runs with --join-only, so it waits for a leader to send it a copy"
	case own == peer.DataEmpty && names[0] != n.self.Name:
		return fmt.Sprintf("waiting for %s to found the cluster", names[0])
	}
	return ""
}

// bootstrap makes a cluster of this node alone. It adds the others as it would at any later time.
func (n *Node) bootstrap() error {
	n.bootstrappedAt = time.Now()
	if n.state.Data == peer.DataSuperseded {
		return n.foundFromSuperseded()
	}
	end, err := n.readLogEnd()
	if err != nil {
		return err
	}
	n.config.Logger.Info("founding a cluster", "peers", peer.Names(n.config.Peers), "with", n.state.Data)
	return n.save(n.foundingState(end))
}

func (n *Node) foundingState(end peer.LogEnd) state {
	return state{
		Data: peer.DataMember, Name: n.self.Name, Cluster: newID(), ID: n.state.ID, Term: end.Term,
		Members: members{{Peer: n.self, ID: n.state.ID}}, Index: end.Index, Recovery: max(n.state.Recovery, n.config.Recovery.Number),
	}
}

// reportedLeader is where a node that Raft tells nothing can send its clients.
func (n *Node) reportedLeader() (leader proxy.Leader) {
	for _, p := range n.transport.Peers() {
		r, fresh := n.transport.Status(p.Name)
		ours := r.ClusterID == n.state.Cluster || n.state.Cluster == 0 && n.state.Data != peer.DataStandalone
		current := n.config.Recovery.Number == 0 || r.Log != nil && r.Log.Recovery >= n.config.Recovery.Number
		if fresh && r.Leads && ours && current && r.Term > leader.Term && r.Term >= n.state.Term {
			leader = proxy.Leader{Peer: p, Term: r.Term}
		}
	}
	return leader
}
