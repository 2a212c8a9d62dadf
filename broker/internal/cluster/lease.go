package cluster

import (
	"encoding/binary"
	"math"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// No acknowledgement rests on a clock. The lease keeps a leader from delivering, and from taking
// new clients, once another may have been elected.
//
// A node that hears from a leader promises to elect no other for promiseTime, and the leader counts
// on a majority's promises for less than that. Raft's own rule of this kind is not enough: it counts
// ticks, which may pass fast, and a restart or a message of a later term ends it.

const (
	// leaseTime runs from when the leader asked. Its distance to promiseTime is for clocks that run
	// at different speeds, and for a write that has just begun.
	leaseTime   = 350 * time.Millisecond
	promiseTime = 400 * time.Millisecond
	// leaseInterval comes to every second tick.
	leaseInterval = 3 * tickInterval / 2
	// leaseRetry is how often whoever waits for a lapsed lease looks again.
	leaseRetry = 10 * time.Millisecond
	// quorumLossTimeout is how long a leader keeps its clients without a majority. Unlike Raft's own
	// check, this one counts the time that the process stood still.
	quorumLossTimeout = 2 * electionTicks * tickInterval
)

// Lease is the time in which no other node can be elected. It lapses when the majority is slow to
// answer, and is over with the leadership. It is safe for concurrent use, and takes no lock.
type Lease struct {
	start time.Time
	// end is a time.Duration since start, or revoked. Only the loop changes it.
	end atomic.Int64
}

const revoked = math.MinInt64

// Holds goes by the monotonic clock, so now must be from time.Now.
func (l *Lease) Holds(now time.Time) bool { return int64(now.Sub(l.start)) < l.end.Load() }

// Await waits while the lease has lapsed, and reports false if it is over.
func (l *Lease) Await() bool {
	for !l.Holds(time.Now()) {
		if l.end.Load() == revoked {
			return false
		}
		time.Sleep(leaseRetry)
	}
	return true
}

func (l *Lease) extend(end time.Time) {
	if l.end.Load() != revoked {
		l.end.Store(int64(end.Sub(l.start)))
	}
}

// revoke must come before this node does anything that helps another to be elected.
func (l *Lease) revoke() { l.end.Store(revoked) }

// checkLease asks the majority now and then whether this node still leads.
func (l *leadership) checkLease() error {
	if l.served != nil && time.Since(l.leaseGranted) > quorumLossTimeout {
		l.config.Logger.Info("this node no longer leads", "term", l.term)
		return errRestart
	}
	if time.Since(l.leaseAsked) >= leaseInterval {
		l.requestLease()
	}
	return nil
}

func (l *leadership) requestLease() {
	l.leaseAsked = time.Now()
	l.raft.ReadIndex(binary.AppendVarint(nil, int64(l.leaseAsked.Sub(l.since))))
}

// renewLease counts from when the question was asked, since answers may have lain in a buffer.
func (l *leadership) renewLease(answers []raft.ReadState) {
	for _, answer := range answers {
		elapsed, _ := binary.Varint(answer.RequestCtx)
		if asked := l.since.Add(time.Duration(elapsed)); asked.After(l.leaseGranted) {
			l.leaseGranted = asked
			l.lease.extend(asked.Add(leaseTime))
		}
	}
}

// promise is a follower's side of the lease. A raftNode begins with one, since an earlier process may have made it.
type promise struct {
	made time.Time
	// ticks have passed since then. Raft has counted no more than these towards an election.
	ticks int
}

func newPromise() promise { return promise{made: time.Now()} }

func (p *promise) binds() bool { return time.Since(p.made) < promiseTime }

// allowsTick counts a tick, unless that might make this node campaign too early.
func (p *promise) allowsTick() bool {
	if p.ticks+1 >= electionTicks && p.binds() {
		return false
	}
	p.ticks++
	return true
}

// forbids reports whether a message asks for a vote too early. A leader that hands over has revoked its lease.
func (p *promise) forbids(m *raftpb.Message) bool {
	const handover = "CampaignTransfer" // as Raft marks it
	return isCampaign(m) && string(m.GetContext()) != handover && p.binds()
}
