package peer

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxPeers is as many as are of use: each further one slows every commit.
const maxPeers = 7

// Peer is a node as a user names it.
type Peer struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Parse reads a list of NAME=HOST:PORT with commas between, and sorts it by name.
func Parse(list string) ([]Peer, error) {
	var peers []Peer
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		peer, err := parsePeer(entry)
		if err != nil {
			return nil, err
		}
		for _, other := range peers {
			if other.Name == peer.Name || other.Address == peer.Address {
				return nil, fmt.Errorf("%q has the same name or address as %s=%s", entry, other.Name, other.Address)
			}
		}
		if peers = append(peers, peer); len(peers) > maxPeers {
			return nil, fmt.Errorf("a cluster has at most %d nodes", maxPeers)
		}
	}
	if len(peers) == 0 {
		return nil, fmt.Errorf("%q names no node", list)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers, nil
}

func parsePeer(entry string) (Peer, error) {
	name, address, _ := strings.Cut(entry, "=")
	peer := Peer{strings.TrimSpace(name), strings.TrimSpace(address)}
	host, port, err := net.SplitHostPort(peer.Address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	odd := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) || r == unicode.ReplacementChar }
	if err != nil || portErr != nil || number == 0 || host == "" || peer.Name == "" || strings.ContainsFunc(peer.Name+host, odd) {
		return Peer{}, fmt.Errorf("%q is not NAME=HOST:PORT", entry)
	}
	return peer, nil
}

// Names gives those of the peers, in their order.
func Names(peers []Peer) []string {
	names := make([]string, len(peers))
	for i, peer := range peers {
		names[i] = peer.Name
	}
	return names
}
