package cluster

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

// change is one step of membership. Taking one at a time keeps any two majorities overlapping.
type change struct {
	kind   raftpb.ConfChangeType
	member member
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

// reportSince gives a node's report if it was asked for in this leadership. An older one might show
// an identity that an earlier leader has replaced since.
func (l *leadership) reportSince(name string) (report, bool) {
	r, fresh := l.links.report(name)
	return r, fresh && !r.asked.Before(l.since)
}

// agreedNames gives a --peers that every node in it runs with, as a fit voter, or else nil. While
// the flags change one node at a time there is none, so no member is removed by a passing leader.
func (l *leadership) agreedNames() []string {
	own := namesOf(l.config.Peers)
	agrees := func(name string, list []string) bool {
		if name == l.self.Name {
			return slices.Equal(own, list)
		}
		m, _ := l.state.Members.voters().named(name)
		r, fresh := l.reportSince(name)
		return fresh && r.ID == m.ID && r.Fit && slices.Equal(r.Peers, list)
	}
	lists := [][]string{own}
	for _, m := range l.state.Members {
		if r, fresh := l.reportSince(m.Name); fresh {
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
	return namesOf(l.config.Peers)
}

// mayJoin reports whether a node holds nothing that joining this cluster would destroy.
func (r report) mayJoin(cluster uint64) bool {
	return r.Standing != standingSingle && (r.ClusterID == 0 || r.ClusterID == cluster)
}

func (l *leadership) reviewMembership() error {
	c, due := l.nextRemoval()
	if !due {
		c, due = l.nextAddition()
	}
	if !due {
		return nil
	}
	peer, err := json.Marshal(c.member.Peer)
	if err != nil {
		return err
	}
	data, err := proto.Marshal(&raftpb.ConfChange{Type: &c.kind, NodeId: &c.member.ID, Context: peer})
	if err == nil {
		l.settled = uint64(l.log.ProposeMembership(data))
	}
	return err
}

func (l *leadership) nextRemoval() (change, bool) {
	agreed := l.agreedNames()
	for _, m := range l.state.Members.without(l.state.ID) {
		r, fresh := l.reportSince(m.Name)
		replaced := fresh && r.ID != m.ID && r.mayJoin(l.state.Cluster)
		if replaced || slices.Contains(agreed, l.self.Name) && !slices.Contains(agreed, m.Name) {
			return change{raftpb.ConfChangeRemoveNode, m}, true
		}
	}
	return change{}, false
}

func (l *leadership) nextAddition() (change, bool) {
	progress, wanted := l.progress(), l.wantedNames()
	for _, peer := range l.config.Peers {
		r, fresh := l.reportSince(peer.Name)
		if !fresh || !slices.Contains(wanted, peer.Name) || !slices.Contains(r.Peers, peer.Name) {
			continue
		}
		m, isMember := l.state.Members.named(peer.Name)
		_, taken := l.state.Members.withID(r.ID)
		switch p := progress[m.ID]; {
		case !isMember && !taken && r.mayJoin(l.state.Cluster) && l.mayCopyTo(r):
			return change{raftpb.ConfChangeAddLearnerNode, member{Peer: peer, ID: r.ID}}, true
		case m.Learner && p.State == tracker.StateReplicate && p.Match >= l.earlierCommit:
			return change{raftpb.ConfChangeAddNode, m}, true
		}
	}
	return change{}, false
}

func (s *session) applyChange(e *raftpb.Entry) error {
	var c raftpb.ConfChange
	var m member
	err := proto.Unmarshal(e.Data, &c)
	if err == nil {
		err = json.Unmarshal(c.Context, &m.Peer)
	}
	if err != nil {
		return fmt.Errorf("reading the change of membership in batch %d: %w", e.GetIndex(), err)
	}
	m.ID, m.Learner = c.GetNodeId(), c.GetType() == raftpb.ConfChangeAddLearnerNode
	next, role := s.state, m.role()
	next.Index, next.Members = e.GetIndex(), next.Members.with(m)
	if c.GetType() == raftpb.ConfChangeRemoveNode {
		next.Members, role = next.Members.without(m.ID), "none"
	}
	if err := s.save(next); err != nil {
		return err
	}
	s.raft.ApplyConfChange(&c)
	s.log.SetOnlyCopy(s.state.isAlone())
	s.config.Logger.Info("the membership has changed", "member", m.Name, "role", role)
	return nil
}
