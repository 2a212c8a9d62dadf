package management

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
)

// transfersPerUser is how many one user may have. A further one ends the one that was used least lately.
const transfersPerUser = 100

// transfers has those with an id, so that a request which is sent again does nothing twice. They are in memory alone. It
// is the broker that gives out the ids, so one that it has forgotten is refused, and not taken for a new one.
type transfers struct {
	mu     sync.Mutex                 // guards byUser
	byUser map[string][]*keptTransfer // the one that was used last comes last
}

type keptTransfer struct {
	id string
	mu sync.Mutex // guards the fields below, and makes a repeated request wait for the first
	// transfer is nil until a request has come, and digest is of what that asked for.
	*transfer
	digest [sha256.Size]byte
}

func (t *transfers) begin(user string) (id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byUser == nil {
		t.byUser = map[string][]*keptTransfer{}
	}
	own, id := t.byUser[user], rand.Text()
	if len(own) == transfersPerUser {
		own = slices.Delete(own, 0, 1)
	}
	t.byUser[user] = append(own, &keptTransfer{id: id})
	return id
}

// find gives nil for an id that is not known.
func (t *transfers) find(user, id string) *keptTransfer {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.byUser[user]
	i := slices.IndexFunc(own, func(kept *keptTransfer) bool { return kept.id == id })
	if i < 0 {
		return nil
	}
	kept := own[i]
	t.byUser[user] = append(slices.Delete(own, i, i+1), kept)
	return kept
}
