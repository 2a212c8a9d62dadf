package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	tickInterval   = 50 * time.Millisecond
	heartbeatTicks = 2
	// electionTicks is the least time without a leader before an election, and half of the longest
	// that a leader goes on without a majority.
	electionTicks = 20
	// hurriedTicks pass at a time when the leader's host says that nothing listens on its port.
	// A firewall may say so of a leader that is alive, so they never cut a promise short.
	hurriedTicks = 4

	maxMessageBytes = 1 << 20
	// maxInflightBytes, and one message, is what a peer may have been sent and not have synced.
	maxInflightBytes = 8 << 20
	maxInflight      = 1024
	inboxLength      = 256
)

// errRestart ends a session so that the next can begin from the disk.
var errRestart = errors.New("the session starts again")

// session is a member's part in Raft for as long as its store stays open.
type session struct {
	*Node
	log  *raftLog
	raft *raft.RawNode
	// work is raised by the store: it has synced, has made a batch, or has failed.
	work chan struct{}
	// ctx ends with the session.
	ctx context.Context

	applied     uint64
	leader      uint64
	leaderHeard time.Time
	promise     promise
	// unsynced has the responses that wait for the disk, in order.
	unsynced []heldResponses
	// heardFrom has senders that the membership may not have yet.
	heardFrom map[uint64]Peer
	// caughtUp is when this node last had all that the leader had reported.
	caughtUp time.Time
	// floor is known once every voter has told a node in doubt how far its log goes.
	floor *logEnd
	// leadership is nil unless this node leads.
	leadership *leadership
	scrubbing  chan error

	// What is to be done to the folder once the store is closed.
	cutFrom uint64
	install *offer
}

// takePart runs one session.
func (n *Node) takePart() error {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	s := &session{Node: n, ctx: ctx, work: make(chan struct{}, 1), heardFrom: map[uint64]Peer{}, promise: newPromise()}
	log, err := n.volume.Open(store.Hooks{Wake: s.wake, BeforeCuttingTornWrite: s.enterDoubt})
	if err != nil {
		return err
	}
	log.SetOnlyCopy(n.state.isAlone())
	s.log = newRaftLog(log)
	if err = s.runRaft(); errors.Is(err, errRestart) {
		err = nil
	}
	s.publishEnd()
	// The store closes before the Service does, so that nothing is acknowledged from here on.
	if s.cutFrom != 0 {
		return cmp.Or(err, log.CloseAndTruncate(store.Index(s.cutFrom)))
	}
	if err = cmp.Or(err, log.Close()); s.install != nil {
		err = s.installSnapshot(s.install, err)
	}
	return err
}

func (s *session) wake() {
	select {
	case s.work <- struct{}{}:
	default:
	}
}

func (s *session) runRaft() (err error) {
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
	stopping := s.stopping
	for err = s.review(); err == nil; {
		select {
		case <-stopping:
			stopping, err = nil, s.review()
		case <-ticker.C:
			s.tick()
			err = s.review()
		case <-s.work:
			err = s.log.Err()
		case e := <-s.inbox:
			err = s.receive(e)
			for waiting := len(s.inbox); waiting > 0 && err == nil; waiting-- {
				err = s.receive(<-s.inbox)
			}
		case o := <-s.offers:
			err = s.considerAsMember(o)
		}
		if err == nil {
			err = s.advance()
		}
	}
	return err
}

func (s *session) startRaft() (err error) {
	if s.log.end.Index < s.state.Index || s.log.end.Term > s.state.Term {
		return errForgotten
	}
	s.applied = max(s.state.Index, uint64(s.log.Store().Committed()))
	s.log.applied(s.applied)
	// A change of membership is proposed only once the one before is committed. Knowing that keeps
	// this node from campaigning with a membership that is two changes old.
	committed := s.applied
	if changes := s.log.MembershipChanges(); len(changes) > 1 {
		committed = max(committed, uint64(changes[len(changes)-2]))
	}
	s.log.hard = &raftpb.HardState{Term: new(s.state.Term), Vote: new(s.state.Vote), Commit: &committed}
	s.log.conf = s.state.Members.confState()
	s.raft, err = raft.NewRawNode(&raft.Config{
		ID: s.state.ID, Storage: s.log, Applied: s.applied, Logger: raftLogger{s.config.Logger},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight, MaxInflightBytes: maxInflightBytes,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	if err == nil && s.state.isAlone() {
		err = s.raft.Campaign()
		s.wake()
	}
	return err
}

func (s *session) tick() {
	ticks := 1
	if leader, known := s.peerWithID(s.leader); known && s.leadership == nil && s.links.isGone(leader.Name) {
		ticks = hurriedTicks
	}
	for range ticks {
		if s.leadership != nil || s.promise.allowsTick() {
			s.raft.Tick()
		}
	}
	// A learner or a removed node never campaigns, and would name its last leader for ever.
	if s.leadership == nil && s.leader != raft.None && time.Since(s.leaderHeard) > abandonTime {
		_ = s.raft.ForgetLeader() // a follower never refuses
	}
}

// review does all that is not urgent.
func (s *session) review() error {
	s.links.keep(s.knownPeers())
	if err := cmp.Or(s.reviewDoubt(), s.scrub()); err != nil {
		return err
	}
	keepFrom := s.log.end.Index + 1
	if l := s.leadership; l != nil {
		if err := l.review(); err != nil {
			return err
		}
		keepFrom = l.oldestNeeded()
	} else if s.isStopping() {
		return errRestart
	}
	s.log.catchUp(keepFrom)
	s.publishState()
	return nil
}

// receive gives Raft a peer's message.
func (s *session) receive(e envelope) error {
	m := e.take()
	if m.GetTo() != s.state.ID || !s.mayHear(m) || s.promise.forbids(m) {
		return nil
	}
	// A leader tells a node only of commits that the node has acknowledged.
	if m.GetType() == raftpb.MsgHeartbeat && m.GetTerm() >= s.state.Term && m.GetCommit() > s.log.end.Index {
		return errForgotten
	}
	s.heardFrom[m.GetFrom()] = e.from
	// An append renews the promise too, so that each majority of a new membership has made one.
	if kind := m.GetType(); (kind == raftpb.MsgHeartbeat || kind == raftpb.MsgApp) && m.GetTerm() >= s.state.Term {
		s.leaderHeard, s.promise = time.Now(), newPromise()
	}
	_ = s.raft.Step(m) // refuses only responses from former members
	return nil
}

// knownPeers gives the other nodes to keep in touch with. An address in --peers is the newest.
func (s *session) knownPeers() []Peer {
	peers := append([]Peer(nil), s.config.Peers...)
	for _, m := range s.state.Members {
		peers = append(peers, m.Peer)
	}
	if leader, known := s.heardFrom[s.leader]; known {
		peers = append(peers, leader)
	}
	return peers
}

func (s *session) peerWithID(id uint64) (Peer, bool) {
	if m, found := s.state.Members.withID(id); found {
		return m.Peer, true
	}
	peer, found := s.heardFrom[id]
	return peer, found
}
