package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// snapshotPause lies between two snapshots to one node.
	snapshotPause = time.Second
	// snapshotTimeout is how long a snapshot may stand still. The receiver syncs each file.
	snapshotTimeout = 30 * time.Second
)

var errNoRoom = errors.New("the disk has no room for a snapshot beside the old files")

// outgoingSnapshot is a leader's last snapshot to a member.
type outgoingSnapshot struct {
	index uint64
	done  chan error
	ended time.Time // zero while it runs
}

func (l *leadership) sendSnapshot(to uint64) {
	m, isMember := l.state.Members.withID(to)
	last := l.outgoing[to]
	if last != nil && last.ended.IsZero() {
		return
	}
	r, fresh := l.statusThisTerm(m.Name)
	if !isMember || !fresh || !l.canReadOurFormat(r) || last != nil && time.Since(last.ended) < snapshotPause {
		l.raft.ReportSnapshot(to, raft.SnapshotFailure)
		return
	}
	t := &outgoingSnapshot{index: l.applied, done: make(chan error, 1)}
	l.outgoing[to] = t
	snapshot, err := l.log.ReplicatedLog.Snapshot()
	if err != nil {
		t.done <- err
		return
	}
	term, _ := l.log.ReplicatedLog.Term(store.Index(t.index))
	header := &peer.SnapshotHeader{
		Cluster: l.state.Cluster, To: to, Term: l.term, End: peer.LogEnd{Term: term, Index: t.index}, Members: l.state.Members, Recovery: l.state.Recovery,
	}
	l.config.Logger.Info("sending a snapshot", "to", m.Name, "index", t.index, "bytes", snapshot.Size())
	l.running.Go(func() {
		defer snapshot.Close()
		t.done <- l.transport.Call(l.ctx, l.transport.Resolve(m.Peer), peer.Hello{Purpose: peer.PurposeSnapshot, Snapshot: header}, func(conn net.Conn) error {
			conn = peer.WithTimeout(conn, snapshotTimeout)
			if err := peer.ReadAck(conn); err != nil {
				return err
			}
			if err := snapshot.Send(conn); err != nil {
				return err
			}
			return peer.ReadAck(conn)
		})
	})
}

// checkSnapshots tells Raft of those that have ended, and starts one for each member that has no log.
func (l *leadership) checkSnapshots() {
	for id, t := range l.outgoing {
		select {
		case err := <-t.done:
			t.ended = time.Now()
			l.reportSnapshot(id, t.index, err)
		default:
		}
	}
	for _, m := range l.state.Members {
		r, fresh := l.statusThisTerm(m.Name)
		last := l.outgoing[m.ID]
		if fresh && r.ID == m.ID && r.Data != peer.DataMember && (last == nil || r.Asked.After(last.ended)) {
			l.sendSnapshot(m.ID)
		}
	}
}

func (l *leadership) reportSnapshot(to, index uint64, err error) {
	if err != nil {
		receiver, _ := l.peerWithID(to)
		l.config.Logger.Warn("a snapshot was not installed", "to", receiver.Name, "error", err)
		l.raft.ReportSnapshot(to, raft.SnapshotFailure)
		return
	}
	// This is what the member would have answered, had its Raft been given the snapshot.
	l.send(&raftpb.Message{Type: raftpb.MsgAppResp.Enum(), From: &to, To: new(l.state.ID), Term: new(l.term), Index: &index})
	l.raft.ReportSnapshot(to, raft.SnapshotFinish)
}

// incomingSnapshot is put to the loop twice: to ask whether it wants the snapshot, and again once the files are staged.
type incomingSnapshot struct {
	peer.SnapshotHeader
	staged bool
	// failure is why the files could not be staged.
	failure  error
	accepted chan bool
}

func (n *Node) receiveSnapshot(conn net.Conn, header peer.SnapshotHeader) error {
	select {
	case n.staging <- struct{}{}:
		defer func() { <-n.staging }()
	default:
		return peer.WriteAck(conn, false)
	}
	conn = peer.WithTimeout(conn, snapshotTimeout)
	wanted := n.submit(&incomingSnapshot{SnapshotHeader: header})
	if err := peer.WriteAck(conn, wanted); err != nil || !wanted {
		return err
	}
	err := n.volume.Stage(bufio.NewReader(conn))
	installed := n.submit(&incomingSnapshot{SnapshotHeader: header, staged: true, failure: err})
	if !installed {
		err = errors.Join(err, n.volume.DropStaged())
	}
	return errors.Join(err, peer.WriteAck(conn, installed))
}

func (n *Node) submit(in *incomingSnapshot) bool {
	in.accepted = make(chan bool, 1)
	select {
	case n.snapshots <- in:
		return <-in.accepted
	case <-n.stopped:
		return false
	}
}

func (n *Node) handleSnapshotAsNewcomer(in *incomingSnapshot) (err error) {
	wanted := in.failure == nil && in.To == n.state.ID && mayJoin(n.newStatus(), in.Cluster) && in.Recovery >= n.config.Recovery.Number
	// Data from before a recovery may have what the new cluster lacks.
	keep := n.state.Data != peer.DataEmpty && n.state.Recovery < in.Recovery
	if wanted && in.staged {
		if keep {
			err = n.setAside()
		}
		return n.installSnapshot(in, err)
	}
	if wanted && !keep {
		// A majority has made this node a member, so that majority has all that matters.
		err = n.volume.Erase()
	}
	in.accepted <- wanted && err == nil
	return err
}

// handleSnapshot takes a snapshot only in place of a log that does not lead to it. No entry that
// is lost in that way can ever be committed, unless the snapshot has it.
func (s *raftNode) handleSnapshot(in *incomingSnapshot) error {
	wanted := in.To == s.state.ID && in.End.Index > s.raft.BasicStatus().GetCommit() && !s.log.has(in.End)
	if wanted && in.staged && in.failure == nil {
		s.install = in
		return errRestart
	}
	in.accepted <- wanted && !in.staged
	if wanted && disk.IsFull(in.failure) {
		return errNoRoom
	}
	return nil
}

// installSnapshot answers the sender. It installs nothing if making way for the snapshot went wrong.
func (n *Node) installSnapshot(in *incomingSnapshot, earlierErr error) (err error) {
	defer func() { in.accepted <- err == nil }()
	if earlierErr != nil {
		return earlierErr
	}
	next := n.state
	next.Data, next.Cluster, next.Members, next.Index = peer.DataMember, in.Cluster, in.Members, in.End.Index
	next.Recovery = in.Recovery
	if in.Term > next.Term {
		next.Term, next.Vote = in.Term, raft.None
	}
	if err := n.volume.Install(next.encode()); err != nil {
		return fmt.Errorf("installing a snapshot: %w", err)
	}
	n.state = next
	own := n.newStatus()
	own.End, own.Problem = in.End, problemCatchingUp
	n.publish(own)
	n.config.Logger.Info("installed a snapshot", "index", in.End.Index)
	return nil
}

const scrubInterval = 24 * time.Hour

// scrub reads all files after a start and then daily, so that damage is found while the other
// copies are still sound. Damage fails the store.
func (s *raftNode) scrub() error {
	select {
	case err := <-s.scrubbing:
		s.scrubbing, s.scrubbed = nil, time.Now()
		if err != nil {
			s.config.Logger.Warn("the files could not be checked", "error", err)
		}
	default:
	}
	if s.scrubbing != nil || s.state.isOnlyVoter() || !s.scrubbed.IsZero() && time.Since(s.scrubbed) < scrubInterval {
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
