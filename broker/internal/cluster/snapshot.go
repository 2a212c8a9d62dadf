package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// transferPause lies between two snapshots to one node.
	transferPause = time.Second
	// transferPatience is how long a snapshot may stand still. The receiver syncs each file.
	transferPatience = 30 * time.Second
	scrubInterval    = 24 * time.Hour
)

var errNoRoom = errors.New("the disk has no room for a snapshot beside the old files")

// snapshotHead describes the committed state that a snapshot's files hold.
type snapshotHead struct {
	Cluster uint64  `json:"cluster"`
	To      uint64  `json:"to"`
	Term    uint64  `json:"term"`
	End     logEnd  `json:"end"`
	Members members `json:"members"`
}

// transfer is a leader's last snapshot to a member.
type transfer struct {
	index uint64
	done  chan error
	ended time.Time // zero while it runs
}

func (l *leadership) sendSnapshot(to uint64) {
	m, isMember := l.state.Members.withID(to)
	last := l.transfers[to]
	if last != nil && last.ended.IsZero() {
		return
	}
	r, fresh := l.reportSince(m.Name)
	if !isMember || !fresh || !l.mayCopyTo(r) || last != nil && time.Since(last.ended) < transferPause {
		l.raft.ReportSnapshot(to, raft.SnapshotFailure)
		return
	}
	t := &transfer{index: l.applied, done: make(chan error, 1)}
	l.transfers[to] = t
	snapshot, err := l.log.ReplicatedLog.Snapshot()
	if err != nil {
		t.done <- err
		return
	}
	term, _ := l.log.ReplicatedLog.Term(store.Index(t.index))
	head := &snapshotHead{l.state.Cluster, to, l.term, logEnd{term, t.index}, l.state.Members}
	l.config.Logger.Info("sending a snapshot", "to", m.Name, "index", t.index, "bytes", snapshot.Size())
	l.running.Go(func() {
		defer snapshot.Close()
		t.done <- l.transmit(l.ctx, l.links.peer(m.Peer), head, snapshot)
	})
}

func (n *Node) transmit(ctx context.Context, to Peer, head *snapshotHead, snapshot *store.Snapshot) error {
	conn, err := n.dial(ctx, to, hello{Purpose: purposeSnapshot, Snapshot: head})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	patient := patientConn{conn, transferPatience}
	if err := readAnswer(patient); err != nil {
		return err
	}
	if err := snapshot.Send(patient); err != nil {
		return err
	}
	return readAnswer(patient)
}

// reviewTransfers tells Raft of those that have ended, and starts one for each member that has no log.
func (l *leadership) reviewTransfers() {
	for id, t := range l.transfers {
		select {
		case err := <-t.done:
			t.ended = time.Now()
			l.reportTransfer(id, t.index, err)
		default:
		}
	}
	for _, m := range l.state.Members {
		r, fresh := l.reportSince(m.Name)
		last := l.transfers[m.ID]
		if fresh && r.ID == m.ID && r.Standing != standingMember && (last == nil || r.asked.After(last.ended)) {
			l.sendSnapshot(m.ID)
		}
	}
}

func (l *leadership) reportTransfer(to, index uint64, err error) {
	if err != nil {
		peer, _ := l.peerWithID(to)
		l.config.Logger.Warn("a snapshot was not installed", "to", peer.Name, "error", err)
		l.raft.ReportSnapshot(to, raft.SnapshotFailure)
		return
	}
	// This is what the member would have answered, had its Raft been given the snapshot.
	l.deliver(&raftpb.Message{Type: raftpb.MsgAppResp.Enum(), From: &to, To: new(l.state.ID), Term: new(l.term), Index: &index})
	l.raft.ReportSnapshot(to, raft.SnapshotFinish)
}

// offer asks the loop whether it wants a snapshot, and then again once the files have come.
type offer struct {
	snapshotHead
	staged bool
	// failure is why the files could not be staged.
	failure  error
	accepted chan bool
}

func (n *Node) receiveSnapshot(conn net.Conn, head snapshotHead) error {
	select {
	case n.staging <- struct{}{}:
		defer func() { <-n.staging }()
	default:
		return writeAnswer(conn, false)
	}
	patient := patientConn{conn, transferPatience}
	wanted := n.submit(&offer{snapshotHead: head})
	if err := writeAnswer(patient, wanted); err != nil || !wanted {
		return err
	}
	err := n.volume.Stage(bufio.NewReader(patient))
	installed := n.submit(&offer{snapshotHead: head, staged: true, failure: err})
	if !installed {
		err = errors.Join(err, n.volume.DropStaged())
	}
	return errors.Join(err, writeAnswer(patient, installed))
}

func (n *Node) submit(o *offer) bool {
	o.accepted = make(chan bool, 1)
	select {
	case n.offers <- o:
		return <-o.accepted
	case <-n.stopped:
		return false
	}
}

func (n *Node) considerAsNewcomer(o *offer) (err error) {
	wanted := o.failure == nil && o.To == n.state.ID && n.newReport().mayJoin(o.Cluster)
	if wanted && o.staged {
		return n.installSnapshot(o, nil)
	}
	if wanted {
		// A majority has made this node a member, so that majority has all that matters.
		err = n.volume.Erase()
	}
	o.accepted <- wanted && err == nil
	return err
}

// considerAsMember takes a snapshot only in place of a log that does not lead to it. No entry that
// is lost in that way can ever be committed, unless the snapshot has it.
func (s *session) considerAsMember(o *offer) error {
	wanted := o.To == s.state.ID && o.End.Index > s.raft.BasicStatus().GetCommit() && !s.log.has(o.End)
	if wanted && o.staged && o.failure == nil {
		s.install = o
		return errRestart
	}
	o.accepted <- wanted && !o.staged
	if wanted && disk.IsFull(o.failure) {
		return errNoRoom
	}
	return nil
}

// installSnapshot answers the offer. It installs nothing if closing the store went wrong.
func (n *Node) installSnapshot(o *offer, closeErr error) (err error) {
	defer func() { o.accepted <- err == nil }()
	if closeErr != nil {
		return closeErr
	}
	next := n.state
	next.Standing, next.Cluster, next.Members, next.Index = standingMember, o.Cluster, o.Members, o.End.Index
	if o.Term > next.Term {
		next.Term, next.Vote = o.Term, raft.None
	}
	if err := n.volume.Install(next.encode()); err != nil {
		return fmt.Errorf("installing a snapshot: %w", err)
	}
	n.state = next
	own := n.newReport()
	own.End, own.Problem = o.End, problemCatchingUp
	n.publish(own)
	n.config.Logger.Info("installed a snapshot", "index", o.End.Index)
	return nil
}

// scrub reads all files after a start and then daily, so that damage is found while the other
// copies are still sound. Damage fails the store.
func (s *session) scrub() error {
	select {
	case err := <-s.scrubbing:
		s.scrubbing, s.scrubbed = nil, time.Now()
		if err != nil {
			s.config.Logger.Warn("the files could not be checked", "error", err)
		}
	default:
	}
	if s.scrubbing != nil || s.state.isAlone() || !s.scrubbed.IsZero() && time.Since(s.scrubbed) < scrubInterval {
		return nil
	}
	done := make(chan error, 1)
	s.scrubbing = done
	snapshot, err := s.log.ReplicatedLog.Snapshot()
	if err != nil {
		done <- err
		return s.log.Err()
	}
	s.running.Go(func() {
		defer snapshot.Close()
		done <- snapshot.Send(io.Discard)
	})
	return nil
}
