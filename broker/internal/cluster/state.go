package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
)

// state is what a node keeps beside its log. Its JSON is part of the data folder's format.
type state struct {
	Data    peer.DataState `json:"standing"`
	Name    string         `json:"name,omitempty"`
	Cluster uint64         `json:"cluster,omitempty"`
	ID      uint64         `json:"id,omitempty"`
	Term    uint64         `json:"term,omitempty"`
	Vote    uint64         `json:"vote,omitempty"`
	// Members is the membership at Index, which is committed. No later change has been applied.
	Members members `json:"members,omitempty"`
	Index   uint64  `json:"index,omitempty"`
	// NonVoting says that the node is in non-voting recovery.
	NonVoting bool `json:"in_doubt,omitempty"`
	// Recovery is the number of the one that the data comes from.
	Recovery uint64 `json:"recovery,omitempty"`
	// DistrustDeliveries says that the folder has left its cluster, and its messages are yet to be flagged as delivered.
	DistrustDeliveries bool `json:"distrust_deliveries,omitempty"`
}

// errLogRolledBack shows that a log which passes every check has been set back.
var errLogRolledBack = errors.New("the log lacks batches that this node has acknowledged")

// isDataLoss reports whether err means that a node's own copy is of no more use.
func isDataLoss(err error) bool {
	return datadir.IsDamage(err) || errors.Is(err, errLogRolledBack) || errors.Is(err, errNoRoom)
}

// newID avoids zero and the highest numbers, which Raft keeps for itself.
func newID() uint64 { return rand.Uint64()>>1 | 1 }

func (s state) encode() []byte {
	data, err := json.Marshal(s)
	if err != nil {
		panic(err) // it holds only text and whole numbers
	}
	return data
}

// isOnlyVoter reports whether this node is the only voter.
func (s state) isOnlyVoter() bool {
	voters := s.Members.voters()
	return len(voters) == 1 && voters[0].ID == s.ID
}

// readState leaves Data empty if no state is stored.
func readState(volume *store.Volume) (s state, err error) {
	data, err := volume.ReadMember()
	if err == nil && data != nil {
		err = json.Unmarshal(data, &s)
	}
	return s, err
}

func (n *Node) save(s state) error {
	if err := n.volume.WriteMember(s.encode()); err != nil {
		return fmt.Errorf("saving the node's state: %w", err)
	}
	n.state = s
	return nil
}

func (n *Node) loadState() (err error) {
	switch n.state, err = readState(n.volume); {
	case isDataLoss(err):
		err = n.abandonIdentity(err)
	case err == nil && n.state.Data == "":
		err = n.classifyFolder()
	case err == nil:
		n.state, err = finishDetach(n.volume, n.state)
	}
	if err != nil {
		return err
	}
	name := n.config.Name
	if n.state.Data != peer.DataMember {
		n.state.Name, n.state.ID = name, newID()
	} else if n.state.Name != name {
		return fmt.Errorf("the data folder %s belongs to the node %q, and --node is %q", n.config.DataDir, n.state.Name, name)
	}
	if i := slices.Index(peer.Names(n.config.Peers), name); i >= 0 {
		n.self = n.config.Peers[i]
	} else if m, found := n.state.Members.withID(n.state.ID); found {
		n.self = m.Peer // it is on its way out, and is needed until then
	} else {
		return fmt.Errorf("--node %q is not in --peers", name)
	}
	if n.state.Data != peer.DataEmpty && n.state.Recovery < n.config.Recovery.Number {
		return n.supersede()
	}
	return nil
}

// classifyFolder finds out what is in a folder that has no state. Only a cluster writes terms.
func (n *Node) classifyFolder() error {
	n.state.Data = peer.DataEmpty
	if used, err := n.volume.HasData(); !used || err != nil {
		return err
	}
	end, err := n.readLogEnd()
	if err == nil && end.Term > 0 {
		return n.abandonIdentity(errors.New("the log is a cluster's, and the file \"member\" is missing"))
	}
	n.state.Data = peer.DataStandalone
	return err
}

func (n *Node) readLogEnd() (peer.LogEnd, error) {
	log, err := n.volume.Open(store.Hooks{})
	if err != nil {
		return peer.LogEnd{}, err
	}
	return newRaftStorage(log).end, log.Close()
}

// abandonIdentity makes this node a new one to Raft. Its files stay until a leader has others to send.
func (n *Node) abandonIdentity(cause error) error {
	n.config.Logger.Error("this node's copy cannot be used, so it waits to rejoin as a new member", "cause", cause)
	return n.save(state{Data: peer.DataDamaged, Name: n.config.Name, Cluster: n.state.Cluster, ID: newID(), Recovery: n.state.Recovery})
}
