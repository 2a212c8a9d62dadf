package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// An import leads a message into another vhost within one critical section. The section then has that vhost's lock too,
// and both vhosts share its batch, its clock and its quota.
//
// A section that has begun never waits for another vhost's lock. Whoever has that lock may want ours, or may wait for
// the store until our batch ends. So a section only tries the lock. If it is contended, the operation ends its section
// between two messages, and begins a new one that takes all the locks with lockWith. A dead letter can arise where a
// section cannot end. It then stays pending until the vhost's worker has the locks.

var errLockContended = errors.New("the lock of an importer is contended")

// extraLocks has the vhosts that a critical section has locked beside its owner.
type extraLocks struct {
	others []*vhost
	// contended has those that the last attempt failed to lock.
	contended []*vhost
	// lockedDownstream has the vhosts whose importers are all locked, and their importers in turn.
	lockedDownstream map[*vhost]bool
}

// lockWith takes several locks. It first waits for the first other vhost while it has no lock, so that a slow importer
// delays only the messages that are meant for it. If the rest are then contended, it starts again and waits for each in
// lockOrder, which rules out a deadlock.
func (v *vhost) lockWith(others []*vhost) {
	all := append(slices.Clone(others), v)
	slices.SortFunc(all, func(a, b *vhost) int { return cmp.Compare(a.lockOrder, b.lockOrder) })
	all = slices.Compact(all)
	if !lockAfter(others[0], all) {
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

// inOneSection does an operation with the locks of all those vhosts, even if they are closed. There may be none.
func (e *Engine) inOneSection(all []*vhost, operation func(*section) error) error {
	if len(all) == 0 {
		all = append(all, newVhost(e, catalog.Vhost{})) // only for its critical section
	}
	all[0].lock(nil, all...)
	defer all[0].unlock()
	return operation(all[0].section)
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

func (cs *section) addLocked(other *vhost) {
	cs.others = append(cs.others, other)
	other.enter(cs)
	other.lockedBy.Store(cs)
}

func (cs *section) unlockOthers() {
	for _, other := range cs.others {
		other.lockedBy.Store(nil)
		other.enter(&other.ownSection)
		other.mu.Unlock()
	}
	clear(cs.others)
	cs.others, cs.contended, cs.lockedDownstream = cs.others[:0], nil, nil
}

// tryLock reports whether the section has a vhost's lock, or could take it at once.
func (cs *section) tryLock(v *vhost) bool {
	switch {
	case v == cs.owner || v.lockedBy.Load() == cs:
	case v.mu.TryLock():
		cs.addLocked(v)
	default:
		if !slices.Contains(cs.contended, v) {
			cs.contended = append(cs.contended, v)
		}
		return false
	}
	return true
}

func (cs *section) tryLockAll(vhosts []*vhost) bool {
	cs.contended = nil
	for _, v := range vhosts {
		cs.tryLock(v)
	}
	return cs.contended == nil
}

// neededLocks gives the other vhosts for the section that follows a failed tryLock. The set only grows, so the retries end.
func (cs *section) neededLocks() []*vhost { return slices.Concat(cs.contended, cs.others) }

// tryLockTargets tries to lock every vhost that a message to those queues may reach before enqueue returns.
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

// tryLockImporters tries to lock every vhost that any message of this one may reach.
func (v *vhost) tryLockImporters() bool {
	v.contended = nil
	v.tryLockDownstream(v)
	return v.contended == nil
}

// tryLockDownstream tries to lock the importers of a vhost that is locked, and their importers in turn.
func (cs *section) tryLockDownstream(exporter *vhost) {
	if len(exporter.importers) == 0 || cs.lockedDownstream[exporter] {
		return
	}
	if cs.lockedDownstream == nil {
		cs.lockedDownstream = map[*vhost]bool{}
	}
	cs.lockedDownstream[exporter] = true
	for left := []*vhost{exporter}; len(left) > 0; left = left[1:] {
		for importer := range left[0].importers {
			if !cs.lockedDownstream[importer] && cs.tryLock(importer) {
				cs.lockedDownstream[importer], left = true, append(left, importer)
			}
		}
	}
	if cs.contended != nil {
		cs.lockedDownstream = nil
	}
}

// relockUntil begins new critical sections until one has all the locks that it needs. It gives why the operation cannot go on, or nil.
func (v *vhost) relockUntil(locked func() bool) error {
	for v.closed == nil && !locked() {
		_ = v.unlockWhile(nil, v.neededLocks()...)
	}
	return v.closed
}
