package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/node"
)

// members is a membership, sorted by name.
type members []peer.Member

func (ms members) find(match func(peer.Member) bool) (peer.Member, bool) {
	if i := slices.IndexFunc(ms, match); i >= 0 {
		return ms[i], true
	}
	return peer.Member{}, false
}

func (ms members) withID(id uint64) (peer.Member, bool) {
	return ms.find(func(m peer.Member) bool { return m.ID == id })
}

func (ms members) named(name string) (peer.Member, bool) {
	return ms.find(func(m peer.Member) bool { return m.Name == name })
}

func (ms members) without(id uint64) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m peer.Member) bool { return m.ID == id })
}

// with adds a member, or replaces the one with its ID.
func (ms members) with(m peer.Member) members {
	ms = append(ms.without(m.ID), m)
	slices.SortFunc(ms, func(a, b peer.Member) int { return cmp.Compare(a.Name, b.Name) })
	return ms
}

func (ms members) voters() members {
	return slices.DeleteFunc(slices.Clone(ms), func(m peer.Member) bool { return m.Learner })
}

func (ms members) confState() *raftpb.ConfState {
	conf := raftpb.EnsureConfState(nil)
	for _, m := range ms {
		if m.Learner {
			conf.Learners = append(conf.Learners, m.ID)
		} else {
			conf.Voters = append(conf.Voters, m.ID)
		}
	}
	return conf
}

func roleOf(m peer.Member) string {
	if m.Learner {
		return node.RoleLearner
	}
	return node.RoleFollower
}

// change is one step of membership. Taking one at a time keeps any two majorities overlapping.
type change struct {
	kind   raftpb.ConfChangeType
	member peer.Member
}

// statusThisTerm gives a node's status if it was asked for in this leadership. An older one might show
// an identity that an earlier leader has replaced since.
func (l *leadership) statusThisTerm(name string) (peer.Status, bool) {
	r, fresh := l.transport.Status(name)
	return r, fresh && !r.Asked.Before(l.since)
}

// agreedNames gives a --peers that every node in it runs with, as a voter that has caught up, or else nil. While
// the flags change one node at a time there is none, so no member is removed by a passing leader.
func (l *leadership) agreedNames() []string {
	own := peer.Names(l.config.Peers)
	agrees := func(name string, list []string) bool {
		if name == l.self.Name {
			return slices.Equal(own, list)
		}
		m, _ := l.state.Members.voters().named(name)
		r, fresh := l.statusThisTerm(name)
		return fresh && r.ID == m.ID && r.CanLead && slices.Equal(r.Peers, list)
	}
	lists := [][]string{own}
	for _, m := range l.state.Members {
		if r, fresh := l.statusThisTerm(m.Name); fresh {
			lists = append(lists, r.Peers)
		}
	}
	for _, list := range lists {
		if !slices.ContainsFunc(list, func(name string) bool { return !agrees(name, list) }) {
			return list
		}
	}
	return nil
}

// wantedNames gives the nodes that should be members, as far as is known.
func (l *leadership) wantedNames() []string {
	if agreed := l.agreedNames(); agreed != nil {
		return agreed
	}
	return peer.Names(l.config.Peers)
}

// mayJoin reports whether a node holds nothing that joining this cluster would destroy.
func mayJoin(r peer.Status, cluster uint64) bool {
	return r.Data != peer.DataStandalone && (r.ClusterID == 0 || r.ClusterID == cluster)
}

func (l *leadership) checkMembership() error {
	c, due := l.nextRemoval()
	if !due {
		c, due = l.nextAddition()
	}
	if !due {
		return nil
	}
	address, err := json.Marshal(c.member.Peer)
	if err != nil {
		return err
	}
	data, err := proto.Marshal(&raftpb.ConfChange{Type: &c.kind, NodeId: &c.member.ID, Context: address})
	if err == nil {
		l.pendingConfIndex = uint64(l.log.ProposeMembership(data))
	}
	return err
}

func (l *leadership) nextRemoval() (change, bool) {
	agreed := l.agreedNames()
	for _, m := range l.state.Members.without(l.state.ID) {
		r, fresh := l.statusThisTerm(m.Name)
		replaced := fresh && r.ID != m.ID && mayJoin(r, l.state.Cluster)
		if replaced || slices.Contains(agreed, l.self.Name) && !slices.Contains(agreed, m.Name) {
			return change{raftpb.ConfChangeRemoveNode, m}, true
		}
	}
	return change{}, false
}

func (l *leadership) nextAddition() (change, bool) {
	progress, wanted := l.progress(), l.wantedNames()
	for _, other := range l.config.Peers {
		r, fresh := l.statusThisTerm(other.Name)
		if !fresh || !slices.Contains(wanted, other.Name) || !slices.Contains(r.Peers, other.Name) {
			continue
		}
		m, isMember := l.state.Members.named(other.Name)
		_, taken := l.state.Members.withID(r.ID)
		switch p := progress[m.ID]; {
		case !isMember && !taken && mayJoin(r, l.state.Cluster) && l.canReadOurFormat(r):
			return change{raftpb.ConfChangeAddLearnerNode, peer.Member{Peer: other, ID: r.ID}}, true
		case m.Learner && p.State == tracker.StateReplicate && p.Match >= l.earlierCommit:
			return change{raftpb.ConfChangeAddNode, m}, true
		}
	}
	return change{}, false
}

func (s *raftNode) applyChange(e *raftpb.Entry) error {
	var c raftpb.ConfChange
	var m peer.Member
	err := proto.Unmarshal(e.Data, &c)
	if err == nil {
		err = json.Unmarshal(c.Context, &m.Peer)
	}
	if err != nil {
		return fmt.Errorf("reading the change of membership in batch %d: %w", e.GetIndex(), err)
	}
	m.ID, m.Learner = c.GetNodeId(), c.GetType() == raftpb.ConfChangeAddLearnerNode
	next, role := s.state, roleOf(m)
	next.Index, next.Members = e.GetIndex(), next.Members.with(m)
	if c.GetType() == raftpb.ConfChangeRemoveNode {
		next.Members, role = next.Members.without(m.ID), "none"
	}
	if err := s.save(next); err != nil {
		return err
	}
	s.raft.ApplyConfChange(&c)
	s.log.SetOnlyCopy(s.state.isOnlyVoter())
	s.config.Logger.Info("the membership has changed", "member", m.Name, "role", role)
	return nil
}
