package peer

import (
	"context"
	"sync"
	"time"
)

const (
	// RedialPause lies between two attempts to reach a peer. The prober doubles it up to maxRedialPause.
	RedialPause    = 50 * time.Millisecond
	maxRedialPause = 400 * time.Millisecond
)

// Link sends Raft's messages to one peer, and probes it. Its goroutines end when SetPeers drops it.
type Link struct {
	transport *Transport
	peer      Peer
	// Entries have a connection to themselves, so that no heartbeat or vote waits behind them.
	entries, control chan outgoing
	close            context.CancelFunc

	mu   sync.Mutex // guards the fields below
	last Status
	// leading is the last status in which the peer led.
	leading Status
	failure error // of the last probe
	// contact ends when the peer stops answering, and with it every connection that may be stuck.
	contact     context.Context
	loseContact context.CancelFunc
}

// SetPeers keeps a link to each of these peers, and to no other. Of two with one name, the first counts.
func (t *Transport) SetPeers(peers []Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := map[string]*Link{}
	for _, p := range peers {
		if l := t.links[p.Name]; p.Name == t.config.Self.Name || kept[p.Name] != nil {
			continue
		} else if l != nil && l.peer == p {
			kept[p.Name] = l
		} else {
			kept[p.Name] = t.startLink(p)
		}
	}
	for name, l := range t.links {
		if kept[name] != l {
			l.close()
		}
	}
	t.links = kept
}

func (t *Transport) startLink(p Peer) *Link {
	ctx, cancel := context.WithCancel(t.ctx)
	l := &Link{
		transport: t, peer: p, close: cancel, failure: errNotProbed,
		entries: make(chan outgoing, queueLength), control: make(chan outgoing, queueLength),
	}
	l.contact, l.loseContact = context.WithCancel(ctx)
	t.running.Go(func() { l.keepSending(ctx, l.entries) })
	t.running.Go(func() { l.keepSending(ctx, l.control) })
	t.running.Go(func() { l.keepProbing(ctx) })
	return l
}

// Link gives nil for a peer that is not known.
func (t *Transport) Link(name string) *Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.links[name]
}

// Peers gives those that have a link.
func (t *Transport) Peers() (peers []Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		peers = append(peers, l.peer)
	}
	return peers
}

// Resolve gives a peer with the address that is in use for it.
func (t *Transport) Resolve(p Peer) Peer {
	if l := t.Link(p.Name); l != nil {
		return l.peer
	}
	return p
}

// Contact gives a context that ends when the peer next stops answering, and whether it answers now.
func (l *Link) Contact() (contact context.Context, answers bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.contact, l.failure == nil
}

// LastLed gives when the peer was last known to lead in that term, or the zero time.
func (l *Link) LastLed(term uint64) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leading.Term != term {
		return time.Time{}
	}
	return l.leading.Asked
}
