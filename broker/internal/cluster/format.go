package cluster

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store"
)

// The store's format is the cluster's feature level. It rises once, and only when every node can follow.

// latestFormat gives the newest that a node can read. One that does not say reads the first.
func (r report) latestFormat() uint32 { return max(r.LatestFormat, 1) }

// reviewFormat goes by present answers: a node that is down may come back as any release.
func (l *leadership) reviewFormat() {
	if l.log.Store().Format() == store.LatestFormat {
		return
	}
	mayLag := func(peer Peer) bool {
		r, fresh := l.reportSince(peer.Name)
		return peer.Name != l.self.Name && (!fresh || r.latestFormat() < store.LatestFormat)
	}
	if !slices.ContainsFunc(l.knownPeers(), mayLag) {
		l.log.RaiseFormat()
		l.config.Logger.Info("every node reads the latest format, so the cluster moves to it", "format", store.LatestFormat)
	}
}

// mayCopyTo reports whether a node can read what this one writes, and says once for each why not.
func (l *leadership) mayCopyTo(r report) bool {
	format := l.log.Store().Format()
	if r.latestFormat() >= format {
		return true
	}
	if !l.tooOld[r.ID] {
		l.tooOld[r.ID] = true
		l.config.Logger.Error("a node cannot read the cluster's format, and gets no copy until it is upgraded",
			"peer", r.Node, "format", format, "reads", r.latestFormat())
	}
	return false
}

// describeNewerFormat gives "" unless a peer's store has a format that this release cannot read.
func (n *Node) describeNewerFormat() string {
	for _, peer := range n.config.Peers {
		if r, fresh := n.links.report(peer.Name); fresh && r.Format > store.LatestFormat {
			return fmt.Sprintf("%s has format %d, and this release reads up to format %d; upgrade this node", peer.Name, r.Format, store.LatestFormat)
		}
	}
	return ""
}
