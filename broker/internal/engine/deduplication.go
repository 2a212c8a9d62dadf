package engine

import (
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/dedup"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	// minIDBytes is how much a queue or an exchange may always take for ids, unless the others have left nothing.
	minIDBytes = 64 << 10
	// idWarningInterval is the least time, in milliseconds, between two log lines about one having no room for more.
	idWarningInterval = 60_000
)

// idMemory is the ids that a queue or an exchange has seen, with what the engine needs to keep them.
type idMemory struct {
	dedup.IDs
	vhost      *vhost
	kind, name string
	timer      wakeUp
	unsaved    bool
	// counted is its part of the vhost's and the engine's idBytes.
	counted  int64
	warnedAt int64
}

func (v *vhost) newIDMemory(kind, name string, durable bool) *idMemory {
	m := &idMemory{vhost: v, kind: kind, name: name}
	m.Define = func() []byte {
		if !durable || v.engine.store.Format() < delayFormat {
			return nil
		}
		return catalog.Encode(m.record())
	}
	return m
}

func (m *idMemory) record() catalog.QueueRecord {
	return catalog.QueueRecord{Vhost: m.vhost.name, Queue: catalog.Queue{Name: m.name}, IDsOf: m.kind}
}

// idMemoryOf gives that of the queue or the exchange which a record of ids names, or nil if there is none.
func (v *vhost) idMemoryOf(r catalog.QueueRecord) *idMemory {
	if q, err := v.queue(r.Name); err == nil && r.IDsOf == kindQueue {
		if q.memory == nil {
			q.memory = v.newIDMemory(kindQueue, q.Name, q.Durable)
		}
		return q.memory
	} else if x, err := v.exchange(r.Name); err == nil && r.IDsOf == kindExchange {
		return x.memory
	}
	return nil
}

func (v *vhost) restoreIDs(r catalog.QueueRecord, stored *store.Queue) error {
	m := v.idMemoryOf(r)
	if m == nil || m.Stored() != nil {
		v.engine.write(func(tx store.Tx) { tx.DeleteQueue(stored) }) // a repair has lost their owner
		return nil
	}
	return m.Restore(stored)
}

func (q *liveQueue) configureDeduplication() {
	settings := q.Settings.Deduplication
	if q.Name == arguments.ParkedQueue { // the tags of its entries are taken
		settings.WhileQueued = false
	} else if q.OnRemove = nil; settings.WhileQueued {
		q.OnRemove = func(tag uint32, transient bool) {
			q.memory.Remove(&q.vhost.Batch, tag, transient)
			q.memory.saveLater()
		}
	}
	switch wanted := settings != (arguments.Deduplication{}); {
	case wanted && q.memory == nil:
		q.memory = q.vhost.newIDMemory(kindQueue, q.Name, q.survivesRestart())
		fallthrough
	case wanted:
		q.memory.configure(settings)
	case q.memory != nil:
		q.memory.clear()
		q.memory = nil
	}
}

func (m *idMemory) configure(settings arguments.Deduplication) {
	if m.Settings = settings; m.HoldsOtherKind() {
		m.Clear(&m.vhost.Batch)
	}
	m.saveLater()
}

func (m *idMemory) clear() {
	m.Clear(&m.vhost.Batch)
	m.stopTimer()
	m.count()
}

func (m *idMemory) stopTimer() {
	if m != nil {
		m.timer.stop()
	}
}

func (m *idMemory) count() {
	if bytes := m.Bytes(); bytes != m.counted {
		m.vhost.idBytes += bytes - m.counted
		m.vhost.engine.idBytes.Add(bytes - m.counted)
		m.counted = bytes
	}
}

// saveLater has the new ids stored, and the old ones forgotten, when the critical section ends.
func (m *idMemory) saveLater() {
	if v := m.vhost; !m.unsaved {
		m.unsaved, v.unsavedIDs = true, append(v.unsavedIDs, m)
	}
}

func (cs *section) saveIDs() {
	for i, m := range cs.unsavedIDs {
		cs.unsavedIDs[i], m.unsaved = nil, false
		if next := m.Expire(&cs.Batch); next != 0 && !m.timer.isSetBy(next) {
			m.timer.set(next, cs.Now, m.wake)
		}
		m.count()
	}
	cs.unsavedIDs = cs.unsavedIDs[:0]
}

func (m *idMemory) wake() {
	_ = m.vhost.run(nil, func(*vhost) error { // a closed vhost keeps its ids as they are
		m.timer.at = 0
		m.saveLater()
		return nil
	})
}

// isDuplicate also makes the critical section's commit index cover all that was written before. So the second copy is
// confirmed only once the first is stored.
func (m *idMemory) isDuplicate(id dedup.ID, transient bool) bool {
	known := m.Has(id, transient, m.vhost.Now)
	if known {
		m.vhost.Tx()
	}
	return known
}

// hasRoom lets each take three quarters of what the others leave, and each vhost seven eighths, so that none can take it all.
func (m *idMemory) hasRoom() bool {
	v := m.vhost
	free := v.engine.config.IDBytes - v.engine.idBytes.Load()
	if !m.IsFull() && free > 0 && m.counted < max(3*free, minIDBytes) && v.idBytes < max(7*free, minIDBytes) {
		return true
	}
	if v.Now-m.warnedAt >= idWarningInterval {
		m.warnedAt = v.Now
		v.engine.config.Logger.Warn("no more ids can be remembered, so messages with new ones are refused; shorten the window, or raise --memory-limit",
			"vhost", v.name, m.kind, m.name, "ids", m.Count())
	}
	return false
}

func (m *idMemory) remember(id dedup.ID, transient bool, ttl int64) (tag uint32) {
	m.saveLater()
	return m.Add(&m.vhost.Batch, id, transient, ttl)
}

// messageIDs works out a message's id at most once for each of the two rules, however many queues ask.
type messageIDs [2]struct {
	id           dedup.ID
	known, found bool
}

func (ids *messageIDs) of(m *message.Message, byMessageID bool) (dedup.ID, bool) {
	cached := &ids[0]
	if byMessageID {
		cached = &ids[1]
	}
	if !cached.known {
		properties := m.Decoded()
		cached.id, cached.found = dedup.Of(&properties, byMessageID)
		cached.known = true
	}
	return cached.id, cached.found
}

// acceptOnce is for a message that a client has published to a queue that deduplicates. It gives Queued for a second
// copy, and Refused if there is no room for its id. It reports whether the queue is too full to take a first copy.
func (q *liveQueue) acceptOnce(a *queue.Arrival, ids *messageIDs, full, mayRefuse bool) (outcome Outcome, overflows bool) {
	m, transient := q.memory, q.IsTransient(&a.Attributes, q.survivesRestart())
	if m.Settings.WhileQueued && q.Empty() && m.Count() > 0 {
		m.clear() // these belong to messages that were damaged on disk
	}
	id, found := ids.of(a.Message, m.Settings.ByMessageID)
	switch {
	case found && m.isDuplicate(id, transient):
		q.Count(stats.Deduplicated, 1)
		return Queued, false
	case full:
		return Refused, true
	case found && m.hasRoom():
		a.Tag = m.remember(id, transient, 0)
	case found && mayRefuse:
		return Refused, false
	}
	q.accept(a)
	a.Tag = 0
	return Queued, false
}
