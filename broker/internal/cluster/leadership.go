package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// foundingGrace is how long a single node's data waits for its first copies before it is served.
	foundingGrace = 5 * time.Second
	// partingTime is how long a handover waits for clients to go, and handoverTime for a successor.
	partingTime  = 250 * time.Millisecond
	handoverTime = 2 * electionTicks * tickInterval
	// stallTime is how long a leader's own disk may keep a batch before another should lead.
	stallTime = 10 * time.Second
)

// leadership is what a session keeps while it leads. The two end together.
type leadership struct {
	*session
	term  uint64
	since time.Time
	// settled is the last entry from an election or a change of membership. Until it is applied,
	// Raft takes no other change.
	settled uint64
	// writing says that entries now come from the store.
	writing  bool
	proposed uint64
	// earlierCommit is the commit index at the last review, which a learner must reach.
	earlierCommit uint64
	transfers     map[uint64]*transfer
	// tooOld has the IDs of the nodes that were found unable to read the store.
	tooOld map[uint64]bool

	// asked is when the majority was last asked to follow, and followed the last such time that it did.
	asked, followed time.Time
	lease           *Lease

	// closeService and served are set once the Service has been asked for. served yields when it has ended.
	closeService context.CancelFunc
	served       chan error
	// leaving is when a handover began.
	leaving     time.Time
	handingOver bool
}

func newLeadership(s *session) *leadership {
	return &leadership{
		session: s, term: s.state.Term, since: time.Now(), settled: s.log.end.Index, transfers: map[uint64]*transfer{},
		lease: &Lease{start: time.Now()}, tooOld: map[uint64]bool{},
	}
}

func (l *leadership) holds() bool {
	status := l.raft.BasicStatus()
	return status.RaftState == raft.StateLeader && status.GetTerm() == l.term
}

// advance gives Raft the batches that the store has made.
func (l *leadership) advance() error {
	if !l.holds() || l.handingOver {
		return nil
	}
	if !l.writing && l.applied >= l.settled {
		l.log.Lead(l.term)
		l.writing, l.proposed = true, l.log.end.Index
	}
	for _, e := range l.log.Proposals() {
		entry := &raftpb.Entry{Data: e.Data}
		if e.Membership {
			entry.Type = raftpb.EntryConfChange.Enum()
		}
		if l.proposed++; l.proposed != uint64(e.Index) {
			return fmt.Errorf("the store made batch %d where Raft has room for %d", e.Index, l.proposed)
		}
		proposal := &raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(l.state.ID), Entries: []*raftpb.Entry{entry}}
		if err := l.raft.Step(proposal); err != nil {
			return fmt.Errorf("proposing batch %d: %w", e.Index, err)
		}
		if proposal.Entries[0] != entry {
			return fmt.Errorf("the change of membership in batch %d came too early for Raft", e.Index)
		}
	}
	if l.writing && l.served == nil && l.leaving.IsZero() && !l.followed.IsZero() && !l.isForming() {
		l.reviewFormat()
		l.startService()
	}
	return l.advanceHandover()
}

// isForming keeps a new cluster from confirming anything on fewer copies than were asked for.
func (l *leadership) isForming() bool {
	if len(l.state.Members.voters()) >= len(l.config.Peers) {
		return false
	}
	for range l.log.Store().Catalog() {
		return time.Since(l.foundedAt) < foundingGrace
	}
	return true
}

func (l *leadership) startService() {
	var ctx context.Context
	ctx, l.closeService = context.WithCancel(l.ctx)
	l.served = make(chan error, 1)
	as := l.route()
	l.running.Go(func() {
		l.served <- l.serve(ctx, l.log.Store(), l.lease, as)
		l.wake()
	})
}

// serve runs the Service until ctx ends, and returns when all that it wrote is committed.
func (n *Node) serve(ctx context.Context, s *store.Store, lease *Lease, as route) error {
	service, err := n.config.Serve(s, lease)
	if err != nil {
		return err
	}
	n.router.offer(as, service, lease)
	<-ctx.Done()
	n.router.withdraw(service)
	service.Close()
	return s.Wait(s.Begin().End())
}

func (l *leadership) review() error {
	if !l.holds() {
		return nil
	} else if err := l.reviewLease(); err != nil {
		return err
	}
	l.reviewTransfers()
	if l.leaving.IsZero() {
		if reason := l.reasonToLeave(); reason != "" {
			l.config.Logger.Info("handing over", "reason", reason)
			if l.leaving = time.Now(); l.served != nil {
				l.closeService()
			}
		}
	}
	if l.handingOver && time.Since(l.leaving) > handoverTime {
		return errRestart
	} else if l.handingOver {
		l.replaceLostSuccessor()
	}
	if l.writing && l.leaving.IsZero() && l.applied >= l.settled {
		l.reviewFormat()
		if err := l.reviewMembership(); err != nil {
			return err
		}
	}
	l.earlierCommit = l.applied
	return nil
}

func (l *leadership) reasonToLeave() string {
	switch {
	case l.isStopping():
		return "this node is stopping"
	case !slices.Contains(l.wantedNames(), l.self.Name) && l.successor() != raft.None:
		return "this node is not in the others' --peers"
	case len(l.unsynced) > 0 && time.Since(l.unsynced[0].since) > stallTime && l.successor() != raft.None:
		return "this node's disk has stalled"
	}
	return ""
}

// advanceHandover passes leadership on once the clients have gone, or have had their time.
func (l *leadership) advanceHandover() error {
	parted := l.served == nil
	select {
	case err := <-l.served:
		if l.leaving.IsZero() {
			return errors.Join(l.log.Err(), err)
		}
		parted = true
	default:
	}
	if l.leaving.IsZero() {
		return nil
	}
	successor, patience := l.successor(), partingTime
	if successor == raft.None {
		patience = handoverTime
	}
	switch {
	case !parted && time.Since(l.leaving) < patience:
	case successor == raft.None:
		return errRestart
	default:
		l.handingOver = true
		l.lease.revoke()
		l.raft.TransferLeader(successor)
	}
	return nil
}

// replaceLostSuccessor chooses again if the first choice had stopped since its last report.
func (l *leadership) replaceLostSuccessor() {
	chosen, _ := l.peerWithID(l.raft.BasicStatus().LeadTransferee)
	if _, answers := l.links.report(chosen.Name); !answers {
		if next := l.successor(); next != raft.None {
			l.raft.TransferLeader(next)
		}
	}
}

// successor gives the ready voter that has most of the log, among those that are to stay.
func (l *leadership) successor() (best uint64) {
	wanted, progress := l.wantedNames(), l.progress()
	for _, m := range l.state.Members.voters().without(l.state.ID) {
		r, fresh := l.links.report(m.Name)
		if fresh && r.ID == m.ID && r.Fit && slices.Contains(wanted, m.Name) && progress[m.ID].Match > progress[best].Match {
			best = m.ID
		}
	}
	return best
}

func (l *leadership) progress() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { all[id] = p })
	return all
}

// oldestNeeded is the first batch that some member within reach has yet to be sent.
func (l *leadership) oldestNeeded() uint64 {
	oldest, progress := l.log.end.Index+1, l.progress()
	for _, m := range l.state.Members {
		has := progress[m.ID].Match
		if t := l.transfers[m.ID]; t != nil {
			has = max(has, t.index)
		}
		if _, fresh := l.links.report(m.Name); fresh && has+1 >= l.log.first {
			oldest = min(oldest, has+1)
		}
	}
	return oldest
}
