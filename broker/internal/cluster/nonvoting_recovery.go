package cluster

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

// A torn last write cannot be told from one that was synced, acknowledged, and damaged later. A node that
// cut one may therefore have forgotten an entry that it promised to keep. So it enters non-voting recovery:
// it takes no part in elections until its log is as long as a leader's.
//
// After a power cut every node may be in that state, with no leader. Whatever was committed is then still
// in the best of all the voters' logs, so they vote once all have answered, and only for a log that good.

func (s *raftNode) enterNonVotingRecovery() error {
	next := s.state
	next.NonVoting = true
	return s.save(next)
}

// checkNonVotingRecovery rests on statuses being newer than this process, and so than what it may have lost.
func (s *raftNode) checkNonVotingRecovery() error {
	if !s.state.NonVoting {
		return nil
	}
	s.bestLog = s.bestOfAllLogs()
	enough := s.bestLog
	for _, m := range s.state.Members {
		if r, fresh := s.transport.Status(m.Name); fresh && r.Leads && r.ClusterID == s.state.Cluster && r.Term >= s.state.Term {
			enough = &r.End
		}
	}
	index := min(uint64(s.log.Synced()), s.log.end.Index)
	if term, err := s.log.Term(index); err != nil || enough == nil || (peer.LogEnd{Term: term, Index: index}).IsBehind(*enough) {
		return nil
	}
	next := s.state
	next.NonVoting = false
	return s.save(next)
}

// bestOfAllLogs gives nil unless every other voter answers. One that has lost its data has no log.
func (s *raftNode) bestOfAllLogs() *peer.LogEnd {
	var best peer.LogEnd
	for _, m := range s.state.Members.voters().without(s.state.ID) {
		r, fresh := s.transport.Status(m.Name)
		if !fresh {
			return nil
		}
		if r.ClusterID == s.state.Cluster && best.IsBehind(r.End) {
			best = r.End
		}
	}
	return &best
}

func isCampaign(m *raftpb.Message) bool {
	return m.GetType() == raftpb.MsgVote || m.GetType() == raftpb.MsgPreVote
}

func (s *raftNode) mayReceive(m *raftpb.Message) bool {
	switch {
	case !s.state.NonVoting:
		return true
	case isCampaign(m):
		return s.bestLog != nil && !(peer.LogEnd{Term: m.GetLogTerm(), Index: m.GetIndex()}).IsBehind(*s.bestLog)
	default:
		return m.GetType() != raftpb.MsgTimeoutNow
	}
}

func (s *raftNode) maySend(m *raftpb.Message) bool { return !s.state.NonVoting || !isCampaign(m) }
