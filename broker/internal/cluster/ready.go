package cluster

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// heldResponses may go once the log is synced up to index.
type heldResponses struct {
	index     uint64
	since     time.Time
	responses []*raftpb.Message
}

// advance carries out all that Raft has decided.
func (s *session) advance() error {
	for {
		if l := s.leadership; l != nil {
			if err := l.advance(); err != nil {
				return err
			}
		}
		s.releaseSynced()
		if !s.raft.HasReady() {
			return nil
		}
		if err := s.carryOut(s.raft.Ready()); err != nil {
			return err
		}
	}
}

func (s *session) carryOut(ready raft.Ready) error {
	if hard := ready.HardState; hard != nil && (hard.GetTerm() != s.state.Term || hard.GetVote() != s.state.Vote) {
		next := s.state
		next.Term, next.Vote = hard.GetTerm(), hard.GetVote()
		if err := s.save(next); err != nil {
			return err
		}
	}
	if l := s.leadership; l != nil && !l.holds() {
		l.lease.revoke()
		s.sendVotes(ready.Messages)
		s.config.Logger.Info("this node no longer leads", "term", s.state.Term)
		return errRestart
	}
	if err := s.appendEntries(ready.Entries); err != nil {
		return err
	}
	if soft := ready.SoftState; soft != nil {
		s.noteLeader(soft.Lead)
	}
	if s.leadership != nil {
		s.leadership.renewLease(ready.ReadStates)
	}
	for _, m := range ready.Messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			s.unsynced = append(s.unsynced, heldResponses{s.log.end.Index, time.Now(), m.Responses})
		case raftpb.MsgStorageApply:
			if err := s.apply(m.Entries); err != nil {
				return err
			}
			s.deliver(m.Responses...)
		case raftpb.MsgSnap:
			if s.leadership != nil {
				s.leadership.sendSnapshot(m.GetTo())
			}
		case raftpb.MsgApp:
			if s.isProbing(m.GetTo()) {
				m.Entries = nil
			}
			s.deliver(m)
		default:
			s.deliver(m)
		}
	}
	return nil
}

// isProbing reports whether Raft is looking for the end of a peer's log. It asks again at each
// heartbeat, however slow the peer is, and an append without entries finds the end as well.
func (s *session) isProbing(id uint64) (probing bool) {
	s.raft.WithProgress(func(peer uint64, _ raft.ProgressType, p tracker.Progress) {
		probing = probing || peer == id && p.State == tracker.StateProbe
	})
	return probing
}

func (s *session) appendEntries(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if first := entries[0].GetIndex(); first <= s.log.end.Index {
		s.config.Logger.Info("cutting batches that were never committed from the end of the log", "from", first)
		s.cutFrom = first
		return errRestart
	}
	if err := s.log.add(entries, s.leadership != nil && s.leadership.writing); err != nil {
		return err
	}
	// Before any of them is sent, for the sake of nodes in doubt.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own.End = s.log.end
	return nil
}

func (s *session) noteLeader(id uint64) {
	if id == s.leader {
		return
	}
	s.leader, s.leaderHeard = id, time.Now()
	if id == s.state.ID {
		s.leadership = newLeadership(s)
		s.leadership.askMajority()
	}
	if leader, known := s.peerWithID(id); known {
		s.config.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", s.state.Term)
	}
	s.links.keep(s.knownPeers())
	s.publishState()
}

// apply takes note of committed entries. The store has made their changes already, but for those
// of membership, which are saved before the store may compact them away.
func (s *session) apply(entries []*raftpb.Entry) error {
	for _, e := range entries {
		if e.GetType() == raftpb.EntryConfChange {
			if err := s.applyChange(e); err != nil {
				return err
			}
		}
		s.applied = e.GetIndex()
	}
	s.log.applied(s.applied)
	return nil
}

func (s *session) releaseSynced() {
	for len(s.unsynced) > 0 && s.unsynced[0].index <= uint64(s.log.Synced()) {
		responses := s.unsynced[0].responses
		s.unsynced[0], s.unsynced = heldResponses{}, s.unsynced[1:]
		s.deliver(responses...)
	}
}

// sendVotes is the last act of a leader that steps down. A vote rests only on the saved state, and
// its successor may need it.
func (s *session) sendVotes(messages []*raftpb.Message) {
	for _, m := range messages {
		for _, response := range m.Responses {
			if response.GetType() == raftpb.MsgVoteResp {
				s.deliver(response)
			}
		}
	}
}

func (s *session) deliver(messages ...*raftpb.Message) {
	for _, m := range messages {
		if m.GetTo() == s.state.ID {
			_ = s.raft.Step(m) // refuses only responses from former members
		} else if peer, known := s.peerWithID(m.GetTo()); known && s.maySend(m) && !s.links.send(peer.Name, m) {
			s.raft.ReportUnreachable(m.GetTo())
		}
	}
}
