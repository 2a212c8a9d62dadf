package cluster

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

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

// report is what a node tells any peer that asks.
type report struct {
	node.Cluster
	Standing  standing `json:"standing"`
	ClusterID uint64   `json:"cluster"`
	ID        uint64   `json:"id"`
	End       logEnd   `json:"end"`
	Commit    uint64   `json:"commit"`
	Leads     bool     `json:"leads"`
	Serves    bool     `json:"serves"`
	// Fit says that it is a voter that has caught up, and could lead.
	Fit          bool        `json:"fit"`
	ShortOfDisk  bool        `json:"short_of_disk"`
	DiskRoom     *int64      `json:"disk_room,omitempty"`
	DiskBytes    int64       `json:"disk_bytes,omitempty"`
	LatestFormat uint32      `json:"latest_format"`
	Usage        *node.Usage `json:"usage,omitempty"`

	asked time.Time // by the node that holds this copy
}

func (m member) role() string {
	if m.Learner {
		return node.RoleLearner
	}
	return node.RoleFollower
}

// Status never waits for another node.
func (n *Node) Status() node.Cluster { return n.report().Cluster }

// PeerDiskRoom gives the least that a voter within reach has left above its limit on free disk. It is negative if one is short.
// A report is a little old, and its node may lag. So it gives the room that is left once each holds at least that many bytes.
func (n *Node) PeerDiskRoom(held int64) int64 {
	room := int64(math.MaxInt64)
	for _, m := range n.Status().Members {
		switch r, fresh := n.links.report(m.Name); {
		case !fresh || m.Role == node.RoleLearner:
		case r.ShortOfDisk:
			return -1
		case r.DiskRoom != nil && r.DiskBytes > 0:
			room = min(room, *r.DiskRoom-max(held-r.DiskBytes, 0))
		}
	}
	return room
}

// report has no standing until the node knows what it holds.
func (n *Node) report() report {
	n.mu.Lock()
	defer n.mu.Unlock()
	own := n.own
	if own.Standing == "" {
		own.Cluster = node.Cluster{Node: n.self.Name, Peers: namesOf(n.config.Peers), Problem: problemStarting, Members: []node.Member{}}
	} else if time.Since(n.published) > stuckTime {
		own.Fit, own.Problem = false, "this node is waiting for its disk"
	}
	return own
}

func (n *Node) publish(own report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.own, n.published = own, time.Now()
}

func (n *Node) newReport() report {
	room := n.volume.Free() - n.config.DiskFreeLimit
	return report{
		Cluster:  node.Cluster{Node: n.self.Name, Term: n.state.Term, Peers: namesOf(n.config.Peers), Members: []node.Member{}},
		Standing: n.state.Standing, ClusterID: n.state.Cluster, ID: n.state.ID, LatestFormat: store.LatestFormat,
		ShortOfDisk: room < 0, DiskRoom: &room,
	}
}

// publishEnd says that the session is over.
func (s *session) publishEnd() {
	if s.leadership != nil {
		s.leadership.lease.revoke()
		s.router.drop()
	}
	own := s.newReport()
	own.End, own.Commit, own.Problem = s.log.end, s.applied, problemStarting
	own.Members = s.describeMembers(own)
	s.publish(own)
}

func (s *session) publishState() {
	own := s.newReport()
	own.Format = s.log.Store().Format()
	own.DiskBytes, _ = s.log.Store().DiskUse()
	own.End, own.Commit, own.ShortOfDisk = s.log.end, s.applied, own.ShortOfDisk || s.log.Store().Full()
	leader, known := s.peerWithID(s.leader)
	lead, fresh := s.links.report(leader.Name)
	if l := s.leadership; l != nil {
		own.Leads, own.Serves = true, s.router.get().service != nil && time.Since(l.followed) < staleTime && l.leaving.IsZero()
		lead, fresh = own, true
	}
	s.router.follow(s.route())
	fresh = fresh && lead.Leads && lead.Term == s.state.Term
	// Under load a follower is never level with the leader, but it is past the leader's last report.
	if fresh && s.applied >= lead.Commit {
		s.caughtUp = time.Now()
	}
	keepsUp := known && time.Since(s.caughtUp) < stuckTime
	me, isMember := s.state.Members.withID(s.state.ID)
	own.Leader, own.Fit = leader.Name, keepsUp && isMember && !me.Learner && !s.state.InDoubt && !isClosed(s.dismissing)
	switch {
	case isClosed(s.dismissing):
		own.Problem = "this node is stopping"
	case !known:
		own.Problem = s.explainNoLeader()
	case !own.Fit:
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

func (s *session) route() route {
	if s.leadership != nil {
		return route{s.self, s.leadership.term}
	} else if leader, known := s.peerWithID(s.leader); known {
		return route{s.links.peer(leader), s.state.Term}
	}
	return s.reportedLeader()
}

func (s *session) describeMembers(own report) []node.Member {
	described := make([]node.Member, 0, len(s.state.Members))
	for _, m := range s.state.Members {
		r, fresh := s.links.report(m.Name)
		if m.ID == s.state.ID {
			r, fresh = own, true
		}
		status := node.Member{Name: m.Name, Address: s.links.peer(m.Peer).Address, Role: m.role(), Reachable: fresh}
		if r.Node != "" {
			status.LatestFormat = r.latestFormat()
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

func (s *session) explainNoLeader() string {
	if leader := s.reportedLeader(); leader.term != 0 {
		r, _ := s.links.report(leader.Name)
		if !slices.ContainsFunc(r.Members, func(m node.Member) bool { return m.Name == s.self.Name }) {
			return fmt.Sprintf("this node has been removed, and rejoins once the leader, %s, has it in --peers", leader.Name)
		}
		return fmt.Sprintf("this node does not hear from the leader, %s", leader.Name)
	}
	voters := s.state.Members.voters()
	var missing []string
	for _, m := range voters.without(s.state.ID) {
		switch r, fresh := s.links.report(m.Name); {
		case !fresh:
			missing = append(missing, "no answer from "+s.links.describeSilence(m.Name))
		case r.ClusterID != 0 && r.ClusterID != s.state.Cluster || r.Standing == standingSingle:
			missing = append(missing, m.Name+" holds the data of another cluster")
		case r.ID != m.ID:
			missing = append(missing, m.Name+" has lost its data")
		}
	}
	switch {
	case 2*len(missing) >= len(voters):
		return fmt.Sprintf("there is no majority of the %d voters: %s", len(voters), strings.Join(missing, "; "))
	case s.state.InDoubt && s.floor == nil:
		return "this node cut a torn write, so it votes only when all voters answer: " + strings.Join(missing, "; ")
	}
	return "there is no leader yet"
}
