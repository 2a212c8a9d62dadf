package engine

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/deque"
)

// unconfirmed counts, for the management API, a session's messages whose confirms are not due yet. A confirm is due
// when the log is committed up to the index that Session.Publish gave. The protocol waits for that, and sends it.
type unconfirmed struct {
	mu       sync.Mutex // guards the fields below, since a commit index is known only after the vhost is unlocked
	batches  deque.Deque[awaitedBatch]
	messages int
}

type awaitedBatch struct {
	commit   CommitIndex
	messages int
}

func (u *unconfirmed) add(messages int, commit, reached CommitIndex) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(reached)
	switch n := u.batches.Len(); {
	case n > 0 && commit <= u.batches.At(n-1).commit:
		u.batches.At(n - 1).messages += messages
	case commit > reached:
		u.batches.Push(awaitedBatch{commit, messages})
	default:
		return
	}
	u.messages += messages
}

func (u *unconfirmed) count(reached CommitIndex) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(reached)
	return u.messages
}

func (u *unconfirmed) forget(reached CommitIndex) {
	for u.batches.Len() > 0 && u.batches.At(0).commit <= reached {
		u.messages -= u.batches.Pop().messages
	}
}
