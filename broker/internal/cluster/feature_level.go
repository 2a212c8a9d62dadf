package cluster

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/store"
)

// The store's format is the cluster's feature level. It rises once, and only when every node can follow.

// latestFormat gives the newest that a node can read. One that does not say reads the first.
func latestFormat(r peer.Status) uint32 { return max(r.LatestFormat, 1) }

// checkFormat goes by present answers: a node that is down may come back as any release.
func (l *leadership) checkFormat() {
	if l.log.Store().Format() == store.LatestFormat {
		return
	}
	mayLag := func(p peer.Peer) bool {
		r, fresh := l.statusThisTerm(p.Name)
		return p.Name != l.self.Name && (!fresh || latestFormat(r) < store.LatestFormat)
	}
	if !slices.ContainsFunc(l.knownPeers(), mayLag) {
		l.log.RaiseFormat()
		l.config.Logger.Info("every node reads the latest format, so the cluster moves to it", "format", store.LatestFormat)
	}
}

// canReadOurFormat reports whether a node can read what this one writes, and says once for each why not.
func (l *leadership) canReadOurFormat(r peer.Status) bool {
	format := l.log.Store().Format()
	if latestFormat(r) >= format {
		return true
	}
	if !l.tooOld[r.ID] {
		l.tooOld[r.ID] = true
		l.config.Logger.Error("a node cannot read the cluster's format, and gets no copy until it is upgraded",
			"peer", r.Node, "format", format, "reads", latestFormat(r))
	}
	return false
}

// describeNewerFormat gives "" unless a peer's store has a format that this release cannot read.
func (n *Node) describeNewerFormat() string {
	for _, p := range n.config.Peers {
		if r, fresh := n.transport.Status(p.Name); fresh && r.Format > store.LatestFormat {
			return fmt.Sprintf("%s has format %d, and this release reads up to format %d; upgrade this node", p.Name, r.Format, store.LatestFormat)
		}
	}
	return ""
}
