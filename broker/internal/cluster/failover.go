package cluster

import (
	"errors"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// A failover is either an election, which a follower's tick starts when the leader has been silent, or a
// transfer, which a leader starts when it is stopping or unfit. Both end in noteLeader on every node, and
// in stepDown on the old leader. The new leader then opens its service in leadership.advance.

const (
	// fastTicks pass at a time when the leader's host says that nothing listens on its port.
	// A firewall may say so of a leader that is alive, so they never cut a promise short.
	fastTicks = 4
	// handoverTimeout is how long a transfer waits for the service to hand over, and transferTimeout for a successor.
	handoverTimeout = 20 * time.Second
	transferTimeout = 2 * electionTicks * tickInterval
	// stopSkew is how much later than its followers a leader may be told to stop, when a whole cluster is.
	stopSkew = 2 * time.Second
	// stallTime is how long a leader's own disk may keep a batch before another should lead.
	stallTime = 10 * time.Second
)

func (s *raftNode) tick() {
	ticks := 1
	if leader, known := s.peerWithID(s.leader); known && s.leadership == nil && s.transport.RefusesConnections(leader.Name) {
		ticks = fastTicks
	}
	for range ticks {
		if s.leadership != nil || s.promise.allowsTick() {
			s.raft.Tick()
		}
	}
	// A learner or a removed node never campaigns, and would name its last leader for ever.
	if s.leadership == nil && s.leader != raft.None && time.Since(s.leaderHeard) > quorumLossTimeout {
		_ = s.raft.ForgetLeader() // a follower never refuses
	}
}

func (s *raftNode) noteLeader(id uint64) {
	if id == s.leader {
		return
	}
	s.leader, s.leaderHeard = id, time.Now()
	if id == s.state.ID {
		s.leadership = newLeadership(s)
		s.leadership.requestLease()
	}
	if leader, known := s.peerWithID(id); known {
		s.config.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", s.state.Term)
	}
	s.transport.SetPeers(s.knownPeers())
	s.publishStatus()
}

// stepDown is the last act of a leader that has been replaced. Of Raft's messages it sends only its
// vote, which rests on nothing but the saved state, and which its successor may need.
func (s *raftNode) stepDown(messages []*raftpb.Message) error {
	s.leadership.lease.revoke()
	for _, m := range messages {
		for _, response := range m.Responses {
			if response.GetType() == raftpb.MsgVoteResp {
				s.send(response)
			}
		}
	}
	s.config.Logger.Info("this node no longer leads", "term", s.state.Term)
	return errRestart
}

// checkTransfer begins a transfer of leadership if there is a reason to, and watches over one under way.
func (l *leadership) checkTransfer() error {
	if l.leavingSince.IsZero() {
		if reason := l.reasonToLeave(); reason != "" {
			l.config.Logger.Info("handing over", "reason", reason)
			if l.leavingSince = time.Now(); l.served != nil {
				l.closeService()
			}
		}
	}
	if l.isTransferring() && time.Since(l.transferringSince) > transferTimeout {
		return errRestart
	} else if l.isTransferring() {
		l.replaceLostSuccessor()
	}
	return nil
}

func (l *leadership) reasonToLeave() string {
	switch {
	case l.isStopping():
		return "this node is stopping"
	case !slices.Contains(l.wantedNames(), l.self.Name) && l.successor() != raft.None:
		return "this node is not in the others' --peers"
	case l.hasStalled() && l.successor() != raft.None:
		return "this node's disk has stalled"
	}
	return ""
}

func (l *leadership) isTransferring() bool { return !l.transferringSince.IsZero() }

func (l *leadership) hasStalled() bool {
	return len(l.unsynced) > 0 && time.Since(l.unsynced[0].since) > stallTime
}

// advanceTransfer passes leadership on once the service has handed over, or has had its time.
func (l *leadership) advanceTransfer() error {
	drained := l.served == nil
	select {
	case err := <-l.served:
		if l.leavingSince.IsZero() {
			return errors.Join(l.log.Err(), err)
		}
		drained = true
	default:
	}
	if l.leavingSince.IsZero() {
		return nil
	}
	switch successor := l.successor(); {
	case !drained && time.Since(l.leavingSince) < handoverTimeout && !l.hasStalled():
	case successor == raft.None:
		return errRestart
	default:
		l.transferringSince = time.Now()
		l.lease.revoke()
		l.raft.TransferLeader(successor)
	}
	return nil
}

// replaceLostSuccessor chooses again if the first choice had stopped since its last status.
func (l *leadership) replaceLostSuccessor() {
	chosen, _ := l.peerWithID(l.raft.BasicStatus().LeadTransferee)
	if _, answers := l.transport.Status(chosen.Name); !answers {
		if next := l.successor(); next != raft.None {
			l.raft.TransferLeader(next)
		}
	}
}

// successor gives the ready voter that has most of the log, among those that are to stay.
func (l *leadership) successor() (best uint64) {
	wanted, progress := l.wantedNames(), l.progress()
	for _, m := range l.state.Members.voters().without(l.state.ID) {
		r, fresh := l.transport.Status(m.Name)
		if fresh && r.ID == m.ID && r.CanLead && slices.Contains(wanted, m.Name) && progress[m.ID].Match > progress[best].Match {
			best = m.ID
		}
	}
	return best
}

// isNeededForHandover keeps a stopping follower while the leader may be stopping too, and has no majority without it.
// It counts only on what a voter has said since, so of two that stop together at least one sees the other stop.
func (s *raftNode) isNeededForHandover() bool {
	if s.stoppingSince.IsZero() {
		s.stoppingSince = time.Now()
	}
	leader, _ := s.peerWithID(s.leader)
	lead, answers := s.transport.Status(leader.Name)
	patience, voters := stopSkew, s.state.Members.voters()
	if lead.Stopping {
		patience += handoverTimeout
	}
	if _, votes := voters.withID(s.state.ID); !votes || !answers || time.Since(s.stoppingSince) > patience {
		return false
	}
	staying := 0
	for _, m := range voters.without(s.state.ID) {
		if r, fresh := s.transport.Status(m.Name); fresh && r.ID == m.ID && !r.Stopping && r.Asked.After(s.stoppingSince) {
			staying++
		}
	}
	return 2*staying <= len(voters)
}
