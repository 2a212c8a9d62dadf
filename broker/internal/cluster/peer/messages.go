package peer

import (
	"net/netip"
	"time"

	"github.com/warrenmq/warren/broker/internal/node"
)

// wireVersion rises when nodes of two releases can no longer work together. Until then, the JSON of
// the types in this file must stay as older releases know it.
const wireVersion = 1

// Purpose says what a connection is for.
type Purpose string

// The purposes, with what follows the Hello.
const (
	PurposeRaft     Purpose = "raft"     // frames of Raft's messages, one way
	PurposeStatus   Purpose = "report"   // a Status for each ack received
	PurposeSnapshot Purpose = "snapshot" // an ack, the files, and another ack
	PurposeRelay    Purpose = "relay"    // an ack, then a client's bytes both ways
	PurposeDrain    Purpose = "stop"     // an ack, once the sender's clients are evicted
)

// Hello opens each connection between peers.
type Hello struct {
	Version  int             `json:"version"`
	Purpose  Purpose         `json:"purpose"`
	From     Peer            `json:"from"`
	Snapshot *SnapshotHeader `json:"snapshot,omitempty"`
	Client   *Client         `json:"client,omitempty"`
}

// SnapshotHeader describes the committed state that a snapshot's files hold.
type SnapshotHeader struct {
	Cluster uint64   `json:"cluster"`
	To      uint64   `json:"to"`
	Term    uint64   `json:"term"`
	End     LogEnd   `json:"end"`
	Members []Member `json:"members"`
	// Recovery is the number of the one that the cluster comes from.
	Recovery uint64 `json:"recovery,omitempty"`
}

// Member is a node as Raft knows it. A node that has lost its data comes back with another ID, so
// that none of its earlier votes or acknowledgements is ever counted as its own.
type Member struct {
	Peer
	ID      uint64 `json:"id"`
	Learner bool   `json:"learner,omitempty"`
}

// LogEnd is the last entry of a log.
type LogEnd struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// IsBehind is Raft's order of logs.
func (e LogEnd) IsBehind(other LogEnd) bool {
	return e.Term < other.Term || e.Term == other.Term && e.Index < other.Index
}

// Client is what the leader would have seen of a relayed client, had that come to it directly.
type Client struct {
	Listener string         `json:"listener"`
	Remote   netip.AddrPort `json:"remote"`
	Local    netip.AddrPort `json:"local"`
	// TLSVersion is zero without TLS. Certificate is set only if it was verified.
	TLSVersion  uint16 `json:"tls_version,omitempty"`
	TLSCipher   uint16 `json:"tls_cipher,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
}

// DataState says what a node's data folder holds. It is empty text until the node knows.
type DataState string

// A former member whose data is not to be trusted has DataDamaged. That never counts as empty, so that
// nodes that are all damaged do not start afresh.
const (
	DataEmpty      DataState = "empty"
	DataStandalone DataState = "single" // of a broker that ran alone
	DataMember     DataState = "member"
	DataDamaged    DataState = "damaged"
	DataSuperseded DataState = "superseded" // of a cluster that a recovery replaces
)

// Status is what a node tells any peer that asks.
type Status struct {
	node.Cluster
	Data      DataState `json:"standing"`
	ClusterID uint64    `json:"cluster"`
	ID        uint64    `json:"id"`
	End       LogEnd    `json:"end"`
	Commit    uint64    `json:"commit"`
	Leads     bool      `json:"leads"`
	Serves    bool      `json:"serves"`
	Stopping  bool      `json:"stopping,omitempty"`
	// CanLead says that it is a voter that has caught up.
	CanLead     bool   `json:"fit"`
	ShortOfDisk bool   `json:"short_of_disk"`
	DiskRoom    *int64 `json:"disk_room,omitempty"`
	DiskBytes   int64  `json:"disk_bytes,omitempty"`
	// LatestFormat is the newest that the node can read. The first release leaves it out.
	LatestFormat uint32      `json:"latest_format"`
	Usage        *node.Usage `json:"usage,omitempty"`

	// Asked is when the node that holds this copy asked for it.
	Asked time.Time `json:"-"`
}
