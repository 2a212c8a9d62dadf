package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// waitToJoin returns when this node has founded a cluster, has been sent a snapshot, or is to stop.
func (n *Node) waitToJoin() error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	n.links.keep(n.config.Peers)
	for n.state.Standing != standingMember {
		obstacle := n.obstacleToFounding()
		if obstacle == "" {
			return n.found()
		}
		own := n.newReport()
		own.Problem = obstacle
		n.publish(own)
		n.router.follow(n.reportedLeader())
		select {
		case <-n.stopping:
			return nil
		case <-ticker.C:
		case e := <-n.inbox:
			e.take()
		case o := <-n.offers:
			if err := n.considerAsNewcomer(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// obstacleToFounding gives "" if this node is to found the cluster now. Every other node must say
// that it is empty, because one that is silent may hold a cluster's data.
func (n *Node) obstacleToFounding() string {
	names := namesOf(n.config.Peers)
	var silent, otherList, single, joined []string
	for _, name := range names {
		switch r, fresh := n.links.report(name); {
		case name == n.self.Name:
		case !fresh:
			silent = append(silent, n.links.describeSilence(name))
		case r.Standing == standingSingle:
			single = append(single, name)
		case r.Standing != standingEmpty:
			joined = append(joined, name)
		case !slices.Equal(r.Peers, names):
			otherList = append(otherList, name)
		}
	}
	list := func(names []string) string { return strings.Join(names, ", ") }
	switch own, newer := n.state.Standing, n.describeNewerFormat(); {
	case newer != "":
		return newer
	case own == standingSingle && len(single)+len(joined) > 0:
		return fmt.Sprintf("this node has data of its own, and so has %s; empty the data folders of all but one",
			list(slices.Concat(single, joined)))
	case own == standingDamaged:
		return "this node's data is damaged, and it waits for a copy from a leader, which takes a majority of the others"
	case len(joined) > 0:
		return "this node is empty, and waits for a leader that has it in --peers to send it a copy"
	case len(silent) > 0:
		return "a cluster forms once every node answers, and there is no answer from " + list(silent)
	case len(otherList) > 0:
		return "a cluster forms once all nodes have the same --peers, and it differs on " + list(otherList)
	case len(single) > 0:
		return fmt.Sprintf("waiting for %s to found the cluster with its data", list(single))
	case own == standingEmpty && names[0] != n.self.Name:
		return fmt.Sprintf("waiting for %s to found the cluster", names[0])
	}
	return ""
}

// found makes a cluster of this node alone. It adds the others as it would at any later time.
func (n *Node) found() error {
	end, err := n.readLogEnd()
	if err != nil {
		return err
	}
	n.config.Logger.Info("founding a cluster", "peers", namesOf(n.config.Peers), "with", n.state.Standing)
	n.foundedAt = time.Now()
	return n.save(state{
		Standing: standingMember, Name: n.self.Name, Cluster: newID(), ID: n.state.ID, Term: end.Term,
		Members: members{{Peer: n.self, ID: n.state.ID}}, Index: end.Index,
	})
}

// reportedLeader is where a node that Raft tells nothing can send its clients.
func (n *Node) reportedLeader() (leader route) {
	for _, l := range n.links.all() {
		r, fresh := n.links.report(l.peer.Name)
		ours := r.ClusterID == n.state.Cluster || n.state.Cluster == 0 && n.state.Standing != standingSingle
		if fresh && r.Leads && ours && r.Term > leader.term && r.Term >= n.state.Term {
			leader = route{l.peer, r.Term}
		}
	}
	return leader
}
