package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	tickInterval   = 50 * time.Millisecond
	heartbeatTicks = 2
	// electionTicks is the least time without a leader before an election, and half of the longest
	// that a leader goes on without a majority.
	electionTicks = 20
)

// errRestart ends a raftNode so that the next can begin from the disk.
var errRestart = errors.New("the node starts again from its disk")

// raftNode is a member's part in Raft for as long as its store stays open.
type raftNode struct {
	*Node
	log  *raftStorage
	raft *raft.RawNode
	// work is raised by the store: it has synced, has made a batch, or has failed.
	work chan struct{}
	// ctx ends with the raftNode.
	ctx context.Context

	applied     uint64
	leader      uint64
	leaderHeard time.Time
	promise     promise
	// unsynced has the responses that wait for the disk, in order.
	unsynced []pendingResponses
	// heartbeatAnswered says that a follower has done so since the last Ready.
	heartbeatAnswered bool
	// heardFrom has senders that the membership may not have yet.
	heardFrom map[uint64]peer.Peer
	// caughtUp is when this node last had all that the leader had reported.
	caughtUp time.Time
	// bestLog is the best log of the other voters, once all have told a node in non-voting recovery of theirs.
	bestLog *peer.LogEnd
	// stoppingSince is when this node, as a follower, saw that it is to stop.
	stoppingSince time.Time
	// leadership is nil unless this node leads.
	leadership *leadership
	scrubbing  chan error

	// What is to be done to the folder once the store is closed.
	truncateFrom uint64
	install      *incomingSnapshot
}

// runAsMember opens the store and runs one raftNode on it.
func (n *Node) runAsMember() error {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	s := &raftNode{Node: n, ctx: ctx, work: make(chan struct{}, 1), heardFrom: map[uint64]peer.Peer{}, promise: newPromise()}
	log, err := n.volume.Open(store.Hooks{Wake: s.wake, BeforeCuttingTornWrite: s.enterNonVotingRecovery})
	if err != nil {
		return err
	}
	log.SetOnlyCopy(n.state.isOnlyVoter())
	s.log = newRaftStorage(log)
	s.log.wake = s.wake
	if err = s.runRaft(); errors.Is(err, errRestart) {
		err = nil
	}
	s.publishStopped()
	s.log.catchUps.running.Wait()
	// The store closes before the service does, so that nothing is acknowledged from here on.
	if s.truncateFrom != 0 {
		return cmp.Or(err, log.CloseAndTruncate(store.Index(s.truncateFrom)))
	}
	if err = cmp.Or(err, log.Close()); s.install != nil {
		err = s.installSnapshot(s.install, err)
	}
	return err
}

func (s *raftNode) wake() {
	select {
	case s.work <- struct{}{}:
	default:
	}
}

func (s *raftNode) runRaft() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case unreadable:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	if err := s.startRaft(); err != nil {
		return err
	}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	stopping, inbox := s.stopping.Done(), s.transport.Inbox()
	for err = s.maintain(); err == nil; {
		select {
		case <-stopping:
			stopping, err = nil, s.maintain()
		case <-ticker.C:
			s.tick()
			err = s.maintain()
		case <-s.work:
			err = s.log.Err()
		case e := <-inbox:
			err = s.receive(e)
			for waiting := len(inbox); waiting > 0 && err == nil; waiting-- {
				err = s.receive(<-inbox)
			}
		case in := <-s.snapshots:
			err = s.handleSnapshot(in)
		}
		if err == nil {
			err = s.advance()
		}
	}
	return err
}

func (s *raftNode) startRaft() (err error) {
	if s.log.end.Index < s.state.Index || s.log.end.Term > s.state.Term {
		return errLogRolledBack
	}
	s.applied = max(s.state.Index, uint64(s.log.Store().Committed()))
	s.log.commit(s.applied)
	// A change of membership is proposed only once the one before is committed. Knowing that keeps
	// this node from campaigning with a membership that is two changes old.
	committed := s.applied
	if changes := s.log.MembershipChanges(); len(changes) > 1 {
		committed = max(committed, uint64(changes[len(changes)-2]))
	}
	s.log.hard = &raftpb.HardState{Term: new(s.state.Term), Vote: new(s.state.Vote), Commit: &committed}
	s.log.conf = s.state.Members.confState()
	// What Raft says is only detail: the loop logs what matters in its own words.
	logger := &raft.DefaultLogger{Logger: slog.NewLogLogger(s.config.Logger.With("from", "raft").Handler(), slog.LevelDebug)}
	s.raft, err = raft.NewRawNode(&raft.Config{
		ID: s.state.ID, Storage: s.log, Applied: s.applied, Logger: logger,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		MaxSizePerMsg: peer.MaxMessageBytes, MaxInflightMsgs: peer.MaxInflight, MaxInflightBytes: peer.MaxInflightBytes,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	if err == nil && s.state.isOnlyVoter() {
		err = s.raft.Campaign()
		s.wake()
	}
	return err
}

// maintain does all that is not urgent, once for each tick.
func (s *raftNode) maintain() error {
	s.transport.SetPeers(s.knownPeers())
	if err := cmp.Or(s.checkNonVotingRecovery(), s.scrub()); err != nil {
		return err
	}
	keepFrom := s.log.end.Index + 1
	if l := s.leadership; l != nil {
		if err := l.maintain(); err != nil {
			return err
		}
		keepFrom = l.oldestNeeded()
	} else if s.isStopping() && !s.isNeededForHandover() {
		return errRestart
	}
	s.log.compact(keepFrom)
	s.publishStatus()
	return nil
}

// receive gives Raft a peer's message.
func (s *raftNode) receive(e peer.Message) error {
	m := e.Take()
	if m.GetTo() != s.state.ID || !s.mayReceive(m) || s.promise.forbids(m) {
		return nil
	}
	// A leader tells a node only of commits that the node has acknowledged.
	if m.GetType() == raftpb.MsgHeartbeat && m.GetTerm() >= s.state.Term && m.GetCommit() > s.log.end.Index {
		return errLogRolledBack
	}
	s.heardFrom[m.GetFrom()] = e.From
	if s.log.offer(m.Entries, e.Memory); m.GetType() == raftpb.MsgHeartbeatResp {
		s.heartbeatAnswered = true
	}
	// An append renews the promise too, so that each majority of a new membership has made one.
	if kind := m.GetType(); (kind == raftpb.MsgHeartbeat || kind == raftpb.MsgApp) && m.GetTerm() >= s.state.Term {
		s.leaderHeard, s.promise = time.Now(), newPromise()
	}
	_ = s.raft.Step(m) // refuses only responses from former members
	return nil
}

// knownPeers gives the other nodes to keep in touch with. An address in --peers is the newest.
func (s *raftNode) knownPeers() []peer.Peer {
	peers := append([]peer.Peer(nil), s.config.Peers...)
	for _, m := range s.state.Members {
		peers = append(peers, m.Peer)
	}
	if leader, known := s.heardFrom[s.leader]; known {
		peers = append(peers, leader)
	}
	return peers
}

func (s *raftNode) peerWithID(id uint64) (peer.Peer, bool) {
	if m, found := s.state.Members.withID(id); found {
		return m.Peer, true
	}
	p, found := s.heardFrom[id]
	return p, found
}
