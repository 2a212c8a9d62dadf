package engine

import (
	"cmp"
	"errors"
	"slices"
)

// An import leads a message into another vhost within one hold. That vhost is then the hold's guest:
// the hold has its lock too, and it shares the hold's batch, clock and share of work.
//
// A hold that is under way never waits for a guest's lock. The holder of that may want the host's, or
// wait for the store until this hold's batch ends. So join only tries. If it fails, the operation ends
// its hold between two messages, and begins another with lockWith. A dead letter, which arises where
// no hold can end, stays pending until the vhost's worker has done that.

var errLockContended = errors.New("the lock of an importer is taken")

// extraLocks is a hold's other vhosts.
type extraLocks struct {
	others []*vhost
	// contended has those that the last attempt to join has failed on.
	contended []*vhost
	// lockedDownstream has those whose importers, and theirs in turn, are all guests.
	lockedDownstream map[*vhost]bool
}

// lockWith takes several locks. It first waits for the first guest's with no other in hand, so that a
// slow importer holds up only what is meant for it. If others are taken then, it waits for each in the
// order of their ranks, in which no circle can form.
func (v *vhost) lockWith(guests []*vhost) {
	all := append(slices.Clone(guests), v)
	slices.SortFunc(all, func(a, b *vhost) int { return cmp.Compare(a.lockOrder, b.lockOrder) })
	all = slices.Compact(all)
	if !lockAfter(guests[0], all) {
		for _, each := range all {
			each.mu.Lock()
		}
	}
	for _, each := range all {
		if each != v {
			v.addLocked(each)
		}
	}
}

// lockAfter waits for the first lock and tries the rest. It takes all or none.
func lockAfter(first *vhost, all []*vhost) bool {
	first.mu.Lock()
	for i, each := range all {
		if each == first || each.mu.TryLock() {
			continue
		}
		for _, taken := range all[:i] {
			if taken != first {
				taken.mu.Unlock()
			}
		}
		first.mu.Unlock()
		return false
	}
	return true
}

func (h *section) addLocked(guest *vhost) {
	h.others = append(h.others, guest)
	guest.enter(h)
	guest.lockedBy.Store(h)
}

func (h *section) unlockOthers() {
	for _, guest := range h.others {
		guest.lockedBy.Store(nil)
		guest.enter(&guest.ownSection)
		guest.mu.Unlock()
	}
	clear(h.others)
	h.others, h.contended, h.lockedDownstream = h.others[:0], nil, nil
}

// tryLock reports whether the hold has a vhost's lock, or could take it at once.
func (h *section) tryLock(v *vhost) bool {
	switch {
	case v == h.owner || v.lockedBy.Load() == h:
	case v.mu.TryLock():
		h.addLocked(v)
	default:
		if !slices.Contains(h.contended, v) {
			h.contended = append(h.contended, v)
		}
		return false
	}
	return true
}

func (h *section) tryLockAll(vhosts []*vhost) bool {
	h.contended = nil
	for _, v := range vhosts {
		h.tryLock(v)
	}
	return h.contended == nil
}

// neededLocks gives the guests for the hold that follows a failed join. They only grow, so the retries end.
func (h *section) neededLocks() []*vhost { return slices.Concat(h.contended, h.others) }

// tryLockTargets joins every vhost that a message to those queues may reach before enqueue returns.
func (v *vhost) tryLockTargets(to *targets) bool {
	if len(v.importers) == 0 && len(to.imported) == 0 {
		return true
	}
	v.contended = nil
	for _, q := range to.imported {
		if v.tryLock(q.vhost) && q.deadLettersOnOverflow() {
			v.tryLockDownstream(q.vhost)
		}
	}
	if slices.ContainsFunc(to.own, func(q *liveQueue) bool { return q != nil && q.deadLettersOnOverflow() }) {
		v.tryLockDownstream(v)
	}
	return v.contended == nil
}

// tryLockImporters joins every vhost that any message of this one may reach.
func (v *vhost) tryLockImporters() bool {
	v.contended = nil
	v.tryLockDownstream(v)
	return v.contended == nil
}

// tryLockDownstream joins the importers of a vhost that the hold has, and theirs in turn.
func (h *section) tryLockDownstream(exporter *vhost) {
	if len(exporter.importers) == 0 || h.lockedDownstream[exporter] {
		return
	}
	if h.lockedDownstream == nil {
		h.lockedDownstream = map[*vhost]bool{}
	}
	h.lockedDownstream[exporter] = true
	for left := []*vhost{exporter}; len(left) > 0; left = left[1:] {
		for importer := range left[0].importers {
			if !h.lockedDownstream[importer] && h.tryLock(importer) {
				h.lockedDownstream[importer], left = true, append(left, importer)
			}
		}
	}
	if h.contended != nil {
		h.lockedDownstream = nil
	}
}

// relockUntil begins new holds until one can join what it needs. It gives why the operation cannot go on, or nil.
func (v *vhost) relockUntil(joined func() bool) error {
	for v.closed == nil && !joined() {
		_ = v.unlockWhile(nil, v.neededLocks()...)
	}
	return v.closed
}
