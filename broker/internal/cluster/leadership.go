package cluster

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/store"
)

// bootstrapGrace is how long a single node's data waits for its first copies before it is served.
const bootstrapGrace = 5 * time.Second

// leadership is what a raftNode keeps while it leads. The two end together.
type leadership struct {
	*raftNode
	term  uint64
	since time.Time
	// pendingConfIndex is the last entry from an election or a change of membership. Until it is applied,
	// Raft takes no other change.
	pendingConfIndex uint64
	// writing says that entries now come from the store.
	writing  bool
	proposed uint64
	// earlierCommit is the commit index as of the last tick, which a learner must reach.
	earlierCommit uint64
	outgoing      map[uint64]*outgoingSnapshot
	// tooOld has the IDs of the nodes that were found unable to read the store.
	tooOld map[uint64]bool

	// leaseAsked is when the majority was last asked for the lease, and leaseGranted the last such time that it answered.
	leaseAsked, leaseGranted time.Time
	lease                    *Lease

	// closeService and served are set once the service has been asked for. served yields when it has ended.
	closeService context.CancelFunc
	served       chan error
	// leavingSince is when this node began to give up leadership, and transferringSince when Raft began to transfer it.
	leavingSince, transferringSince time.Time
}

func newLeadership(s *raftNode) *leadership {
	return &leadership{
		raftNode: s, term: s.state.Term, since: time.Now(), pendingConfIndex: s.log.end.Index, outgoing: map[uint64]*outgoingSnapshot{},
		lease: &Lease{start: time.Now()}, tooOld: map[uint64]bool{},
	}
}

func (l *leadership) stillLeads() bool {
	status := l.raft.BasicStatus()
	return status.RaftState == raft.StateLeader && status.GetTerm() == l.term
}

// advance gives Raft the batches that the store has made.
func (l *leadership) advance() error {
	if l.log.catchUps.haveNews() && l.stillLeads() {
		l.requestLease() // its heartbeats have the followers answer
	}
	if !l.stillLeads() || l.isTransferring() {
		return nil
	}
	if !l.writing && l.applied >= l.pendingConfIndex {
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
		l.log.offer(proposal.Entries, e.Memory)
		if err := l.raft.Step(proposal); err != nil {
			return fmt.Errorf("proposing batch %d: %w", e.Index, err)
		}
		if proposal.Entries[0] != entry {
			return fmt.Errorf("the change of membership in batch %d came too early for Raft", e.Index)
		}
	}
	// A node that is stopping leaves the last handover in the log, since it may have no majority for another.
	if l.writing && l.served == nil && l.leavingSince.IsZero() && !l.isStopping() && !l.leaseGranted.IsZero() && !l.isForming() {
		l.checkFormat()
		l.startService()
	}
	return l.advanceTransfer()
}

// isForming keeps a new cluster from confirming anything on fewer copies than were asked for.
func (l *leadership) isForming() bool {
	if len(l.state.Members.voters()) >= len(l.config.Peers) {
		return false
	}
	// The next recovery counts on meeting one of these voters in any majority.
	if l.config.Recovery.Number > 0 && 2*len(l.state.Members.voters()) <= len(l.config.Peers) {
		return true
	}
	for range l.log.Store().Catalog() {
		return time.Since(l.bootstrappedAt) < bootstrapGrace
	}
	return true
}

func (l *leadership) startService() {
	var ctx context.Context
	ctx, l.closeService = context.WithCancel(l.ctx)
	l.served = make(chan error, 1)
	as := l.currentLeader()
	l.running.Go(func() {
		l.served <- l.serve(ctx, l.log.Store(), l.lease, as)
		l.wake()
	})
}

// serve runs the service until ctx ends, and returns when all that it wrote is committed.
func (n *Node) serve(ctx context.Context, s *store.Store, lease *Lease, as proxy.Leader) error {
	service, err := n.config.Serve(s, lease)
	if err != nil {
		return err
	}
	n.proxy.StartServing(as, service, lease.Holds)
	<-ctx.Done()
	n.proxy.StopServing(service)
	service.Close()
	return s.Wait(s.Begin().End())
}

func (l *leadership) maintain() error {
	if !l.stillLeads() {
		return nil
	} else if err := l.checkLease(); err != nil {
		return err
	}
	l.checkSnapshots()
	if err := l.checkTransfer(); err != nil {
		return err
	}
	if l.writing && l.leavingSince.IsZero() && l.applied >= l.pendingConfIndex {
		l.checkFormat()
		if err := l.checkMembership(); err != nil {
			return err
		}
	}
	l.earlierCommit = l.applied
	return nil
}

func (l *leadership) progress() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { all[id] = p })
	return all
}

// oldestNeeded is the first batch that some member that answers has yet to be sent.
func (l *leadership) oldestNeeded() uint64 {
	oldest, progress := l.log.end.Index+1, l.progress()
	for _, m := range l.state.Members {
		has := progress[m.ID].Match
		if t := l.outgoing[m.ID]; t != nil {
			has = max(has, t.index)
		}
		if _, fresh := l.transport.Status(m.Name); fresh && has+1 >= l.log.first {
			oldest = min(oldest, has+1)
		}
	}
	return oldest
}
