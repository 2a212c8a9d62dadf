package cluster

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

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
