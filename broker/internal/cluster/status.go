package cluster

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	problemCatchingUp = "this node is catching up with the leader"
	problemStarting   = "this node is reading its data folder"
	// stuckTime is how long a node may fall behind, or its loop be silent, before it is not ready.
	stuckTime = 5 * time.Second
	// staleTime is how long word that a node leads counts as recent: less than an election takes after silence.
	staleTime = (electionTicks - 2*heartbeatTicks) * tickInterval
)

// Status never waits for another node.
func (n *Node) Status() node.Cluster { return n.ownStatus().Cluster }

// PeerDiskRoom gives the least that a reachable voter has left above its limit on free disk, which is
// negative if one is short. A voter may lag, so the room is what it will have once it holds that many bytes.
func (n *Node) PeerDiskRoom(held int64) int64 {
	room := int64(math.MaxInt64)
	for _, m := range n.Status().Members {
		switch r, fresh := n.transport.Status(m.Name); {
		case !fresh || m.Role == node.RoleLearner:
		case r.ShortOfDisk:
			return -1
		case r.DiskRoom != nil && r.DiskBytes > 0:
			room = min(room, *r.DiskRoom-max(held-r.DiskBytes, 0))
		}
	}
	return room
}

// ownStatus leaves Data empty until the node knows what it holds.
func (n *Node) ownStatus() peer.Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	own := n.own
	if own.Data == "" {
		own.Cluster = node.Cluster{Node: n.self.Name, Peers: peer.Names(n.config.Peers), Problem: problemStarting, Members: []node.Member{}, Log: &node.Log{}}
	} else if time.Since(n.published) > stuckTime {
		own.CanLead, own.Problem = false, "this node is waiting for its disk"
	}
	return own
}

func (n *Node) statusForPeer() peer.Status {
	own := n.ownStatus()
	own.Stopping = n.proxy.IsDraining()
	if n.config.Usage != nil {
		own.Usage = n.config.Usage()
	}
	return own
}

func (n *Node) publish(own peer.Status) {
	own.Log = new(n.describeLog(own.End))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.own, n.published = own, time.Now()
}

func (n *Node) newStatus() peer.Status {
	room := n.volume.Free() - n.config.DiskFreeLimit
	return peer.Status{
		Cluster: node.Cluster{Node: n.self.Name, Term: n.state.Term, Peers: peer.Names(n.config.Peers), Members: []node.Member{}},
		Data:    n.state.Data, ClusterID: n.state.Cluster, ID: n.state.ID, LatestFormat: store.LatestFormat,
		ShortOfDisk: room < 0, DiskRoom: &room,
	}
}

// publishStopped tells clients and peers that Raft has stopped on this node, and gives up the lease.
func (s *raftNode) publishStopped() {
	if s.leadership != nil {
		s.leadership.lease.revoke()
		s.proxy.ForgetLeader()
	}
	own := s.newStatus()
	own.End, own.Commit, own.Problem = s.log.end, s.applied, problemStarting
	own.Members = s.describeMembers(own)
	s.publish(own)
}

func (s *raftNode) publishStatus() {
	own := s.newStatus()
	own.Format = s.log.Store().Format()
	own.DiskBytes, _ = s.log.Store().DiskUse()
	own.End, own.Commit, own.ShortOfDisk = s.log.end, s.applied, own.ShortOfDisk || s.log.Store().Full()
	leader, known := s.peerWithID(s.leader)
	lead, fresh := s.transport.Status(leader.Name)
	if l := s.leadership; l != nil {
		own.Leads, own.Serves = true, s.proxy.IsServing() && time.Since(l.leaseGranted) < staleTime && l.leavingSince.IsZero()
		lead, fresh = own, true
		lead.Asked = l.leaseGranted
	}
	s.proxy.SetLeader(s.currentLeader())
	fresh = fresh && lead.Leads && lead.Term == s.state.Term
	// Under load a follower is never level with the leader, but it is past the leader's last status.
	if fresh && s.applied >= lead.Commit {
		if s.caughtUp = time.Now(); lead.Serves {
			s.completeAt = lead.Asked
		}
	}
	keepsUp := known && time.Since(s.caughtUp) < stuckTime
	me, isMember := s.state.Members.withID(s.state.ID)
	own.Leader, own.CanLead = leader.Name, keepsUp && isMember && !me.Learner && !s.state.NonVoting && !s.proxy.IsDraining()
	switch {
	case s.proxy.IsDraining():
		own.Problem = "this node is stopping"
	case !known:
		own.Problem = s.explainNoLeader()
	case !own.CanLead:
		own.Problem = problemCatchingUp
	case own.Leads && !own.Serves && s.leadership.isForming():
		own.Problem = "the cluster is new, and waits for all of its nodes to join"
	case !fresh || !lead.Serves:
		own.Problem = fmt.Sprintf("the leader, %s, is not serving clients yet", leader.Name)
	}
	if own.Members = lead.Members; !fresh || own.Leads {
		own.Members = s.describeMembers(own)
	}
	s.publish(own)
}

func (s *raftNode) currentLeader() proxy.Leader {
	if s.leadership != nil {
		return proxy.Leader{Peer: s.self, Term: s.leadership.term}
	} else if leader, known := s.peerWithID(s.leader); known {
		return proxy.Leader{Peer: s.transport.Resolve(leader), Term: s.state.Term}
	}
	return s.reportedLeader()
}

func (s *raftNode) describeMembers(own peer.Status) []node.Member {
	described := make([]node.Member, 0, len(s.state.Members))
	for _, m := range s.state.Members {
		r, fresh := s.transport.Status(m.Name)
		if m.ID == s.state.ID {
			r, fresh = own, true
		}
		status := node.Member{Name: m.Name, Address: s.transport.Resolve(m.Peer).Address, Role: roleOf(m), Reachable: fresh}
		if r.Node != "" {
			status.LatestFormat = latestFormat(r)
		}
		if fresh {
			status.Usage = r.Usage
		}
		var has uint64
		if r.ID == m.ID {
			status.Ready, has = fresh && r.Problem == "", r.End.Index
		}
		if own.Leads {
			has = s.leadership.progress()[m.ID].Match
		}
		if status.Lag = own.Commit - min(has, own.Commit); m.ID == s.leader && own.Leader != "" {
			status.Role = node.RoleLeader
		}
		described = append(described, status)
	}
	return described
}

func (s *raftNode) explainNoLeader() string {
	if leader := s.reportedLeader(); leader.Term != 0 {
		r, _ := s.transport.Status(leader.Name)
		if !slices.ContainsFunc(r.Members, func(m node.Member) bool { return m.Name == s.self.Name }) {
			return fmt.Sprintf("this node has been removed, and rejoins once the leader, %s, has it in --peers", leader.Name)
		}
		return fmt.Sprintf("this node does not hear from the leader, %s", leader.Name)
	}
	voters := s.state.Members.voters()
	var missing []string
	for _, m := range voters.without(s.state.ID) {
		switch r, fresh := s.transport.Status(m.Name); {
		case !fresh:
			missing = append(missing, "no answer from "+s.transport.DescribeSilence(m.Name))
		case r.ClusterID != 0 && r.ClusterID != s.state.Cluster || r.Data == peer.DataStandalone:
			missing = append(missing, m.Name+" holds the data of another cluster")
		case r.ID != m.ID:
			missing = append(missing, m.Name+" has lost its data")
		}
	}
	switch {
	case 2*len(missing) >= len(voters):
		return fmt.Sprintf("there is no majority of the %d voters: %s", len(voters), strings.Join(missing, "; "))
	case s.state.NonVoting && s.bestLog == nil:
		return "this node cut a torn write, so it votes only when all voters answer: " + strings.Join(missing, "; ")
	}
	return "there is no leader yet"
}
