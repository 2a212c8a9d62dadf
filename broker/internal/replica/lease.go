package replica

import (
	"encoding/binary"
	"time"

	"go.etcd.io/raft/v3"
)

// No acknowledgement rests on a clock. The lease only keeps a leader that may have been replaced,
// as after a pause, from showing its old queues to clients that have seen the new leader's.

const (
	// leaseTime is how long after a majority last followed a leader no other is likely to be elected.
	leaseTime     = (electionTicks - 2*heartbeatTicks) * tickInterval
	leaseInterval = leaseTime / 4
	// abandonTime is how long a leader keeps its clients without a majority. Unlike Raft's own
	// check, this one counts the time that the process stood still.
	abandonTime = 2 * electionTicks * tickInterval
)

// reviewLease asks the majority now and then whether this node still leads.
func (l *leadership) reviewLease() error {
	if l.served != nil && time.Since(l.followed) > abandonTime {
		l.config.Logger.Info("this node no longer leads", "term", l.term)
		return errRestart
	}
	if time.Since(l.asked) >= leaseInterval {
		l.askMajority()
	}
	return nil
}

func (l *leadership) askMajority() {
	l.asked = time.Now()
	l.raft.ReadIndex(binary.AppendVarint(nil, int64(l.asked.Sub(l.since))))
}

// renewLease counts from when the question was asked, since answers may have lain in a buffer.
func (l *leadership) renewLease(answers []raft.ReadState) {
	for _, answer := range answers {
		elapsed, _ := binary.Varint(answer.RequestCtx)
		if asked := l.since.Add(time.Duration(elapsed)); asked.After(l.followed) {
			l.followed = asked
			l.router.extend(asked.Add(leaseTime))
		}
	}
}
