package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/node"
)

// A recovery founds a new cluster from one node of a cluster that has lost its majority. Each has a higher
// number than the last, and a data folder keeps the number of the one that its cluster comes from.
//
// Data with a lower number than the node was started with is superseded. The node takes no more part in its old
// cluster, and leaves its files as they are until the new leader has sent it others. The survivor founds only when
// so many nodes have left that the rest can elect nobody, so the two clusters never both serve.

// recoveryGrace is how long a survivor that could go on waits for the remaining nodes, which may hold more.
const recoveryGrace = 10 * time.Second

// Recovery is the latest that was ordered. It may stay in a node's configuration for good.
type Recovery struct {
	Survivor string
	Number   uint64
}

// ParseRecovery reads NAME:NUMBER. The empty text is no recovery.
func ParseRecovery(text string) (Recovery, error) {
	if text == "" {
		return Recovery{}, nil
	}
	colon := strings.LastIndex(text, ":")
	number, err := strconv.ParseUint(text[colon+1:], 10, 63)
	if colon < 1 || err != nil || number == 0 {
		return Recovery{}, fmt.Errorf("%q is not NAME:NUMBER, with a number above zero", text)
	}
	return Recovery{text[:colon], number}, nil
}

// superseded is what a node holds of the cluster that it has left.
type superseded struct {
	log    node.Log
	voters members
	since  time.Time
}

// supersede makes this node a new one to Raft. That is not saved, so a later recovery may still choose its data.
func (n *Node) supersede() (err error) {
	var end peer.LogEnd
	if n.state.Data != peer.DataDamaged {
		if end, err = n.readLogEnd(); isDataLoss(err) {
			n.config.Logger.Error("this node's copy cannot be used", "cause", err)
			n.state.Data = peer.DataDamaged
		} else if err != nil {
			return err
		}
	}
	n.superseded = superseded{log: n.describeLog(end), voters: n.state.Members.voters(), since: time.Now()}
	n.state = state{Data: peer.DataSuperseded, Name: n.config.Name, ID: newID(), Recovery: n.state.Recovery}
	return nil
}

func (n *Node) describeLog(end peer.LogEnd) node.Log {
	if n.state.Data == peer.DataSuperseded {
		return n.superseded.log
	}
	id := func(number uint64) string { return strconv.FormatUint(number, 16) }
	log := node.Log{
		State: string(n.state.Data), Cluster: id(n.state.Cluster), Member: id(n.state.ID), Term: end.Term, Index: end.Index,
		CompleteAt: n.completeAt, Recovery: n.state.Recovery, Ordered: n.config.Recovery.Number,
	}
	for _, m := range n.state.Members.voters() {
		log.Voters = append(log.Voters, id(m.ID))
	}
	return log
}

// holdsMore reports whether a log is sound, and has what another lacks.
func holdsMore(log, than node.Log) bool {
	end := func(l node.Log) peer.LogEnd { return peer.LogEnd{Term: l.Term, Index: l.Index} }
	return log.State == string(peer.DataMember) &&
		(log.Recovery > than.Recovery || log.Cluster == than.Cluster && end(than).IsBehind(end(log)))
}

// obstacleToRecovery gives "" if this node, whose data is superseded, is to found the new cluster now.
func (n *Node) obstacleToRecovery() string {
	order, own := n.config.Recovery, n.superseded
	left, awaited, better := []string{n.self.Name}, []string{}, ""
	for _, name := range peer.Names(n.config.Peers) {
		switch r, fresh := n.transport.Status(name); {
		case name == n.self.Name:
		case !fresh || r.Log == nil:
			awaited = append(awaited, n.transport.DescribeSilence(name))
		case r.Log.Recovery >= order.Number:
			return "this node's data is from before the recovery, and it waits for the new leader to send it a copy"
		case holdsMore(*r.Log, own.log):
			better = name
		case r.Log.Ordered != order.Number:
			awaited = append(awaited, name+" (not restarted for it yet)")
		default:
			left = append(left, name)
		}
	}
	remaining := slices.DeleteFunc(slices.Clone(own.voters), func(m peer.Member) bool { return slices.Contains(left, m.Name) })
	switch {
	case order.Survivor != n.self.Name:
		return fmt.Sprintf("waiting for %s to found the recovered cluster", order.Survivor)
	case own.log.State == string(peer.DataDamaged):
		return "this node is to found the recovered cluster, but its data is damaged; recover from another"
	case better != "":
		return fmt.Sprintf("this node is to found the recovered cluster, but %s holds more; recover from that one", better)
	case 2*len(left) <= len(n.config.Peers), 2*len(remaining) > len(own.voters), len(awaited) > 0 && time.Since(own.since) < recoveryGrace:
		return "the recovered cluster forms once most nodes have left the old one, and waits for " + strings.Join(awaited, ", ")
	}
	return ""
}

// foundFromSuperseded is bootstrap for the survivor. One write leaves the old cluster and founds the new.
func (n *Node) foundFromSuperseded() (err error) {
	log := n.superseded.log
	n.config.Logger.Warn("recovering from this node alone; what only the others held is lost", "term", log.Term, "index", log.Index)
	next := n.foundingState(peer.LogEnd{Term: log.Term, Index: log.Index})
	next.DistrustDeliveries = true
	if err := n.volume.Detach(next.encode()); err != nil {
		return fmt.Errorf("leaving the old cluster: %w", err)
	}
	n.state, err = finishDetach(n.volume, next)
	return err
}

// setAside keeps the files that the new leader's are to replace. From its first step on they are no sound copy.
func (n *Node) setAside() error {
	if err := n.volume.WriteMember(state{Data: peer.DataDamaged, Name: n.state.Name, Recovery: n.state.Recovery}.encode()); err != nil {
		return err
	}
	ending, err := n.volume.SetAside()
	if err == nil {
		n.config.Logger.Warn("set aside the data from before the recovery", "files", "*"+ending)
	}
	return err
}
