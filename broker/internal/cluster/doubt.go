package cluster

import "go.etcd.io/raft/v3/raftpb"

// A torn last write cannot be told from a synced and acknowledged one that was damaged later. So a
// node that cut one is in doubt: it takes no part in elections until its log is as long as a
// leader's. After a power cut all may be in doubt, with no leader. Whatever was committed is then
// still in the best of all the voters' logs, so they elect only a node whose log is that good.

func (s *session) enterDoubt() error {
	next := s.state
	next.InDoubt = true
	return s.save(next)
}

// reviewDoubt rests on reports being newer than this process, and so than what it may have lost.
func (s *session) reviewDoubt() error {
	if !s.state.InDoubt {
		return nil
	}
	s.floor = s.bestOfAllLogs()
	enough := s.floor
	for _, m := range s.state.Members {
		if r, fresh := s.links.report(m.Name); fresh && r.Leads && r.ClusterID == s.state.Cluster && r.Term >= s.state.Term {
			enough = &r.End
		}
	}
	index := min(uint64(s.log.Synced()), s.log.end.Index)
	if term, err := s.log.Term(index); err != nil || enough == nil || (logEnd{term, index}).isBehind(*enough) {
		return nil
	}
	next := s.state
	next.InDoubt = false
	return s.save(next)
}

// bestOfAllLogs gives nil unless every other voter answers. One that has lost its data has no log.
func (s *session) bestOfAllLogs() *logEnd {
	var best logEnd
	for _, m := range s.state.Members.voters().without(s.state.ID) {
		r, fresh := s.links.report(m.Name)
		if !fresh {
			return nil
		}
		if r.ClusterID == s.state.Cluster && best.isBehind(r.End) {
			best = r.End
		}
	}
	return &best
}

func isCampaign(m *raftpb.Message) bool {
	return m.GetType() == raftpb.MsgVote || m.GetType() == raftpb.MsgPreVote
}

func (s *session) mayHear(m *raftpb.Message) bool {
	switch {
	case !s.state.InDoubt:
		return true
	case isCampaign(m):
		return s.floor != nil && !(logEnd{m.GetLogTerm(), m.GetIndex()}).isBehind(*s.floor)
	default:
		return m.GetType() != raftpb.MsgTimeoutNow
	}
}

func (s *session) maySend(m *raftpb.Message) bool { return !s.state.InDoubt || !isCampaign(m) }
