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

var errGuestBusy = errors.New("the lock of an importer is taken")

// guestList is a hold's other vhosts.
type guestList struct {
	guests []*vhost
	// missing has those that the last attempt to join has failed on.
	missing []*vhost
	// covered has those whose importers, and theirs in turn, are all guests.
	covered map[*vhost]bool
}

// lockWith takes several locks. It first waits for the first guest's with no other in hand, so that a
// slow importer holds up only what is meant for it. If others are taken then, it waits for each in the
// order of their ranks, in which no circle can form.
func (v *vhost) lockWith(guests []*vhost) {
	all := append(slices.Clone(guests), v)
	slices.SortFunc(all, func(a, b *vhost) int { return cmp.Compare(a.rank, b.rank) })
	all = slices.Compact(all)
	if !lockAfter(guests[0], all) {
		for _, each := range all {
			each.mu.Lock()
		}
	}
	for _, each := range all {
		if each != v {
			v.admit(each)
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

func (h *hold) admit(guest *vhost) {
	h.guests = append(h.guests, guest)
	guest.enter(h)
	guest.guestOf.Store(h)
}

func (h *hold) releaseGuests() {
	for _, guest := range h.guests {
		guest.guestOf.Store(nil)
		guest.enter(&guest.ownHold)
		guest.mu.Unlock()
	}
	clear(h.guests)
	h.guests, h.missing, h.covered = h.guests[:0], nil, nil
}

// join reports whether the hold has a vhost's lock, or could take it at once.
func (h *hold) join(v *vhost) bool {
	switch {
	case v == h.host || v.guestOf.Load() == h:
	case v.mu.TryLock():
		h.admit(v)
	default:
		if !slices.Contains(h.missing, v) {
			h.missing = append(h.missing, v)
		}
		return false
	}
	return true
}

func (h *hold) joinAll(vhosts []*vhost) bool {
	h.missing = nil
	for _, v := range vhosts {
		h.join(v)
	}
	return h.missing == nil
}

// wanted gives the guests for the hold that follows a failed join. They only grow, so the retries end.
func (h *hold) wanted() []*vhost { return slices.Concat(h.missing, h.guests) }

// joinFor joins every vhost that a message to those queues may reach before enqueue returns.
func (v *vhost) joinFor(to *targets) bool {
	if len(v.importers) == 0 && len(to.imported) == 0 {
		return true
	}
	v.missing = nil
	for _, q := range to.imported {
		if v.join(q.vhost) && q.passesOnOverflow() {
			v.cover(q.vhost)
		}
	}
	if slices.ContainsFunc(to.own, func(q *liveQueue) bool { return q != nil && q.passesOnOverflow() }) {
		v.cover(v)
	}
	return v.missing == nil
}

// joinImporters joins every vhost that any message of this one may reach.
func (v *vhost) joinImporters() bool {
	v.missing = nil
	v.cover(v)
	return v.missing == nil
}

// cover joins the importers of a vhost that the hold has, and theirs in turn.
func (h *hold) cover(exporter *vhost) {
	if len(exporter.importers) == 0 || h.covered[exporter] {
		return
	}
	if h.covered == nil {
		h.covered = map[*vhost]bool{}
	}
	h.covered[exporter] = true
	for left := []*vhost{exporter}; len(left) > 0; left = left[1:] {
		for importer := range left[0].importers {
			if !h.covered[importer] && h.join(importer) {
				h.covered[importer], left = true, append(left, importer)
			}
		}
	}
	if h.missing != nil {
		h.covered = nil
	}
}

// waitUntil begins new holds until one can join what it needs. It gives why the operation cannot go on, or nil.
func (v *vhost) waitUntil(joined func() bool) error {
	for v.closed == nil && !joined() {
		_ = v.unlockWhile(nil, v.wanted()...)
	}
	return v.closed
}
