package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
)

// standing says what a node's data folder holds.
type standing string

const (
	standingEmpty  standing = "empty"
	standingSingle standing = "single" // the data of a broker that ran alone
	standingMember standing = "member"
	// standingDamaged is a former member whose data is not to be trusted. It never counts as empty,
	// so that nodes that are all damaged do not start afresh.
	standingDamaged standing = "damaged"
)

// state is what a node keeps beside its log. Its JSON is part of the data folder's format.
type state struct {
	Standing standing `json:"standing"`
	Name     string   `json:"name,omitempty"`
	Cluster  uint64   `json:"cluster,omitempty"`
	ID       uint64   `json:"id,omitempty"`
	Term     uint64   `json:"term,omitempty"`
	Vote     uint64   `json:"vote,omitempty"`
	// Members is the membership at Index, which is committed. No later change has been applied.
	Members members `json:"members,omitempty"`
	Index   uint64  `json:"index,omitempty"`
	// InDoubt says that the end of the log was cut as torn, and may have been acknowledged.
	InDoubt bool `json:"in_doubt,omitempty"`
}

// errForgotten shows that a log which passes every check has been set back.
var errForgotten = errors.New("the log lacks batches that this node has acknowledged")

// isLoss reports whether err means that a node's own copy is of no more use.
func isLoss(err error) bool {
	return datadir.IsDamage(err) || errors.Is(err, errForgotten) || errors.Is(err, errNoRoom)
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

// isAlone reports whether this node is the only voter.
func (s state) isAlone() bool {
	voters := s.Members.voters()
	return len(voters) == 1 && voters[0].ID == s.ID
}

// readState gives no standing if none is stored.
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
	case isLoss(err):
		err = n.forget(err)
	case err == nil && n.state.Standing == "":
		err = n.classifyFolder()
	}
	if err != nil {
		return err
	}
	name := n.config.Name
	if n.state.Standing != standingMember {
		n.state.Name, n.state.ID = name, newID()
	} else if n.state.Name != name {
		return fmt.Errorf("the data folder %s belongs to the node %q, and --node is %q", n.config.DataDir, n.state.Name, name)
	}
	if i := slices.Index(namesOf(n.config.Peers), name); i >= 0 {
		n.self = n.config.Peers[i]
	} else if m, found := n.state.Members.withID(n.state.ID); found {
		n.self = m.Peer // it is on its way out, and is needed until then
	} else {
		return fmt.Errorf("--node %q is not in --peers", name)
	}
	return nil
}

// classifyFolder finds the standing of a folder that has no state. Only a cluster writes terms.
func (n *Node) classifyFolder() error {
	n.state.Standing = standingEmpty
	if used, err := n.volume.HasData(); !used || err != nil {
		return err
	}
	end, err := n.readLogEnd()
	if err == nil && end.Term > 0 {
		return n.forget(errors.New("the log is a cluster's, and the file \"member\" is missing"))
	}
	n.state.Standing = standingSingle
	return err
}

func (n *Node) readLogEnd() (logEnd, error) {
	log, err := n.volume.Open(store.Hooks{})
	if err != nil {
		return logEnd{}, err
	}
	return newRaftLog(log).end, log.Close()
}

// forget gives up this node's identity. Its files stay until a leader has others to send.
func (n *Node) forget(cause error) error {
	n.config.Logger.Error("this node's copy cannot be used, so it waits to rejoin as a new member", "cause", cause)
	return n.save(state{Standing: standingDamaged, Name: n.config.Name, Cluster: n.state.Cluster, ID: newID()})
}
