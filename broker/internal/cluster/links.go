package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	pollInterval = 200 * time.Millisecond
	// The pause between two attempts to reach a peer doubles from redialPause.
	redialPause    = 50 * time.Millisecond
	maxRedialPause = 400 * time.Millisecond
	// sendPatience is how long a peer may take nothing before its connection is made anew.
	sendPatience = 5 * time.Second
	// queueLength needs no limit in bytes beside it: entries are queued only within maxInflightBytes.
	queueLength = 4 * maxInflight
)

// links has a link to each peer that is known.
type links struct {
	node *Node

	mu     sync.Mutex // guards byName
	byName map[string]*link
}

// link sends Raft's messages to one peer, and keeps asking for its report.
type link struct {
	node *Node
	peer Peer
	// Entries have a connection to themselves, so that no heartbeat or vote waits behind them.
	entries, control chan *raftpb.Message
	close            context.CancelFunc

	mu   sync.Mutex // guards the fields below
	last report
	// leading is the last report in which the peer led.
	leading report
	failure error // of the last poll
	// contact ends when the peer stops answering, and with it every connection that may be stuck.
	contact     context.Context
	loseContact context.CancelFunc
}

var errNotAsked = errors.New("not reached yet")

// keep makes the links those to these peers. Of two with one name, the first counts.
func (ls *links) keep(peers []Peer) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	kept := map[string]*link{}
	for _, peer := range peers {
		if l := ls.byName[peer.Name]; peer.Name == ls.node.self.Name || kept[peer.Name] != nil {
			continue
		} else if l != nil && l.peer == peer {
			kept[peer.Name] = l
		} else {
			kept[peer.Name] = ls.node.startLink(peer)
		}
	}
	for name, l := range ls.byName {
		if kept[name] != l {
			l.close()
		}
	}
	ls.byName = kept
}

func (ls *links) get(name string) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byName[name]
}

func (ls *links) all() []*link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Collect(maps.Values(ls.byName))
}

// peer gives a peer with the address that is in use for it.
func (ls *links) peer(p Peer) Peer {
	if l := ls.get(p.Name); l != nil {
		return l.peer
	}
	return p
}

func (ls *links) lastPoll(name string) (report, error) {
	l := ls.get(name)
	if l == nil {
		return report{}, errNotAsked
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, l.failure
}

// report gives a peer's last report, and whether the peer still answers.
func (ls *links) report(name string) (r report, fresh bool) {
	r, err := ls.lastPoll(name)
	return r, err == nil && time.Since(r.asked) < greetingTime+pollInterval
}

// isGone reports whether a peer's host says that the process is not running.
func (ls *links) isGone(name string) bool {
	_, err := ls.lastPoll(name)
	return errors.Is(err, syscall.ECONNREFUSED)
}

// describeSilence names a peer that does not answer, with the cause if a user has to put that right.
func (ls *links) describeSilence(name string) string {
	_, err := ls.lastPoll(name)
	if errors.Is(err, errOtherSecret) || errors.Is(err, errOtherName) {
		return fmt.Sprintf("%s (%v)", name, err)
	}
	return name
}

// send never waits, and reports whether the message was taken.
func (ls *links) send(name string, m *raftpb.Message) bool {
	l := ls.get(name)
	if l == nil {
		return false
	}
	queue := l.control
	if m.GetType() == raftpb.MsgApp {
		queue = l.entries
	}
	select {
	case queue <- m:
		return true
	default:
		return false
	}
}

func (n *Node) startLink(peer Peer) *link {
	ctx, cancel := context.WithCancel(n.ctx)
	l := &link{
		node: n, peer: peer, close: cancel, failure: errNotAsked,
		entries: make(chan *raftpb.Message, queueLength), control: make(chan *raftpb.Message, queueLength),
	}
	l.contact, l.loseContact = context.WithCancel(ctx)
	n.running.Go(func() { l.keepSending(ctx, l.entries) })
	n.running.Go(func() { l.keepSending(ctx, l.control) })
	n.running.Go(func() { l.keepPolling(ctx) })
	return l
}

func (l *link) currentContact() (contact context.Context, answers bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.contact, l.failure == nil
}

// lastLed gives when the peer was last known to lead in that term, or the zero time.
func (l *link) lastLed(term uint64) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leading.Term != term {
		return time.Time{}
	}
	return l.leading.asked
}

func pause(ctx context.Context, duration time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// keepSending drops what it cannot send. Raft sends again what is still needed.
func (l *link) keepSending(ctx context.Context, queue chan *raftpb.Message) {
	for {
		if contact, answers := l.currentContact(); answers {
			if conn, err := l.node.dial(contact, l.peer, hello{Purpose: purposeRaft}); err == nil {
				stream(contact, conn, queue)
			}
		}
		for range len(queue) {
			<-queue
		}
		if !pause(ctx, redialPause) {
			return
		}
	}
}
