package cluster

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// pendingResponses may go once the log is synced up to index.
type pendingResponses struct {
	index     uint64
	since     time.Time
	responses []*raftpb.Message
}

// advance carries out all that Raft has decided.
func (s *raftNode) advance() error {
	for {
		if l := s.leadership; l != nil {
			if err := l.advance(); err != nil {
				return err
			}
		}
		s.releaseSynced()
		if !s.raft.HasReady() {
			s.log.releaseUnused()
			return nil
		}
		if err := s.handleReady(s.raft.Ready()); err != nil {
			return err
		}
	}
}

func (s *raftNode) handleReady(ready raft.Ready) error {
	if hard := ready.HardState; hard != nil && (hard.GetTerm() != s.state.Term || hard.GetVote() != s.state.Vote) {
		next := s.state
		next.Term, next.Vote = hard.GetTerm(), hard.GetVote()
		if err := s.save(next); err != nil {
			return err
		}
	}
	if l := s.leadership; l != nil && !l.stillLeads() {
		return s.stepDown(ready.Messages)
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
			s.unsynced = append(s.unsynced, pendingResponses{s.log.end.Index, time.Now(), m.Responses})
		case raftpb.MsgStorageApply:
			if err := s.apply(m.Entries); err != nil {
				return err
			}
			s.send(m.Responses...)
		case raftpb.MsgSnap:
			if s.leadership != nil {
				s.leadership.sendSnapshot(m.GetTo())
			}
		case raftpb.MsgApp:
			if s.isProbing(m.GetTo()) {
				m.Entries = nil
			} else if len(m.Entries) == 0 && s.isOnlyForCommit() {
				continue
			}
			s.send(m)
		default:
			s.send(m)
		}
	}
	s.heartbeatAnswered = false
	return nil
}

// isOnlyForCommit reports whether an append without entries would only tell a follower of a commit. Raft sends one
// after each, which doubles the messages. A follower serves no client, so it can learn that from the next batch or
// heartbeat, unless the membership changes. The append that follows a heartbeat finds out whether others were lost.
func (s *raftNode) isOnlyForCommit() bool {
	l := s.leadership
	return l != nil && !s.heartbeatAnswered && s.applied >= l.pendingConfIndex && l.leavingSince.IsZero()
}

// isProbing reports whether Raft is looking for the end of a peer's log. It asks again at each
// heartbeat, however slow the peer is, and an append without entries finds the end as well.
func (s *raftNode) isProbing(id uint64) (probing bool) {
	s.raft.WithProgress(func(member uint64, _ raft.ProgressType, p tracker.Progress) {
		probing = probing || member == id && p.State == tracker.StateProbe
	})
	return probing
}

func (s *raftNode) appendEntries(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if first := entries[0].GetIndex(); first <= s.log.end.Index {
		s.config.Logger.Info("cutting batches that were never committed from the end of the log", "from", first)
		s.truncateFrom = first
		return errRestart
	}
	if err := s.log.add(entries, s.leadership != nil && s.leadership.writing); err != nil {
		return err
	}
	// Before any of them is sent, since a node in non-voting recovery goes by it.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own.End = s.log.end
	return nil
}

// apply takes note of committed entries. The store has made their changes already, but for those
// of membership, which are saved before the store may compact them away.
func (s *raftNode) apply(entries []*raftpb.Entry) error {
	for _, e := range entries {
		if e.GetType() == raftpb.EntryConfChange {
			if err := s.applyChange(e); err != nil {
				return err
			}
		}
		s.applied = e.GetIndex()
	}
	s.log.commit(s.applied)
	return nil
}

func (s *raftNode) releaseSynced() {
	for len(s.unsynced) > 0 && s.unsynced[0].index <= uint64(s.log.Synced()) {
		responses := s.unsynced[0].responses
		s.unsynced[0], s.unsynced = pendingResponses{}, s.unsynced[1:]
		s.send(responses...)
	}
}

func (s *raftNode) send(messages ...*raftpb.Message) {
	for _, m := range messages {
		if m.GetTo() == s.state.ID {
			_ = s.raft.Step(m) // refuses only responses from former members
		} else if to, known := s.peerWithID(m.GetTo()); known && s.maySend(m) && !s.transport.Send(to.Name, m, s.log.hold(m.Entries)) {
			s.raft.ReportUnreachable(m.GetTo())
		}
	}
}
