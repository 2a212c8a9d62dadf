package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// recallBytes is how far to read ahead when entries without a message are served in a row.
	recallBytes = 32 << 10
	// readWork is what a read of the store costs beside its bytes.
	readWork = 4 << 10
	// maxIdleReturned is how many entries that came back stay in memory when no delivery is under way.
	maxIdleReturned = 4096
)

// restore makes all that the store holds in a lane its backlog.
func (l *lane) restore(stored *store.SubQueue) {
	state := stored.State()
	l.stored, l.deliveredBelow, l.arrived = stored, max(l.deliveredBelow, state.Delivered), max(l.arrived, state.Next-1)
	l.backlog, l.backlogFrom, l.backlogDueFrom = state.Totals, state.First, 0
	l.queue.changeReady(state.Totals.Messages, state.Totals.Bytes)
}

// rewind gives back the memory of a mass requeue, if the store has all of the lane. Nothing may be unacknowledged.
func (l *lane) rewind() {
	q := l.queue
	if len(l.returned) <= max(maxIdleReturned, l.unrewound) {
		return
	}
	bytes := l.backlog.Bytes
	for e := range l.inMemory() {
		if bytes += int64(e.size); e.seq == 0 {
			l.unrewound = len(l.returned)
			return
		}
	}
	q.changeReady(-l.count(), -bytes)
	l.forget()
	l.restore(l.stored)
	q.epoch = 0 // the orders, and so the ids, may have shifted
}

// place gives an entry the seq that the store is about to give it, and says where to store it.
func (l *lane) place(e *entry) store.Placement {
	if l.stored == nil {
		q := l.queue
		if q.stored == nil {
			q.stored = q.vhost.write().CreateQueue(nil)
		}
		l.stored = q.stored.SubQueue(l.priority)
	}
	e.seq = l.stored.Next()
	return store.Placement{SubQueue: l.stored, Expires: e.expires, Transient: e.transient, DeliveryState: e.history()}
}

// leaveBacklog takes an entry out of the backlog's count.
func (l *lane) leaveBacklog(e *entry) {
	if l.backlog.Add(e.tally(), -1); l.backlog.Messages == 0 {
		l.writeOffBacklog()
	}
	l.backlogDueFrom = 0
}

// writeOffBacklog is for a backlog with no message left. What it still counts comes from guesses at damaged ones.
func (l *lane) writeOffBacklog() {
	if l.backlog != (store.Totals{}) {
		l.queue.vhost.write().CorrectTotals(l.stored, l.backlog)
		l.queue.changeReady(-l.backlog.Messages, -l.backlog.Bytes)
		l.backlog = store.Totals{}
	}
}

// backlogDueAt is dueAt of the backlog's first entry, or else earlier. It reads nothing, so a queue
// that nobody consumes costs no read until something in it expires.
func (l *lane) backlogDueAt() int64 {
	if l.backlogDueFrom != l.backlogFrom {
		first := entry{expires: l.stored.EarliestExpiry(l.backlogFrom)}
		first.setHistory(l.stored.UpdatedDeliveryState(l.backlogFrom))
		l.backlogDue, l.backlogDueFrom = first.dueAt(), l.backlogFrom
	}
	return l.backlogDue
}

// orderOf gives the order of a seq in the backlog. While there is one every arrival is stored, so both rise in step.
func (l *lane) orderOf(seq uint64) uint64 { return l.arrived - (l.stored.Next() - 1 - seq) }

// entryOf gives the entry, without its message, of one in the backlog.
func (l *lane) entryOf(s *store.StoredMessage) entry {
	e := entry{seq: s.Seq, order: l.orderOf(s.Seq), expires: s.Expires, size: int32(s.BodySize), transient: s.Transient}
	e.setHistory(s.DeliveryState)
	e.redelivered = s.Seq < l.deliveredBelow || e.returns > 0
	return e
}

// pageIn moves the start of the backlog to the head. Large messages stay on disk until they are needed.
func (l *lane) pageIn() {
	v, allowance := l.queue.vhost, l.allowance()
	page, ok := l.read(l.stored.List, l.backlogFrom, int(min(max(allowance/4, minPageBytes), maxPageBytes)))
	if ok && len(page) == 0 {
		l.reportLost(l.backlog.Messages, "before", l.stored.Next())
		l.writeOffBacklog()
	}
	cached := cachePage(page, allowance)
	for i := 0; i < len(page) && l.backlog.Messages > 0; i++ {
		e := l.entryOf(&page[i])
		l.leaveBacklog(&e)
		if l.backlogFrom = e.seq + 1; page[i].Lost {
			l.queue.changeReady(-1, -int64(e.size))
			l.dropLost(&e)
			continue
		}
		if cached != nil && !page[i].Unread {
			l.attach(&e, &cached[i])
		}
		l.head.Push(e)
	}
	v.recalledFor = l
}

// cachePage gives nil if the page's messages do not fit. They share their memory, so the last pays for all.
func cachePage(page []store.StoredMessage, allowance int64) []cachedMessage {
	var weight int32
	last := -1
	for i := range page {
		if weight += weightOf(&page[i].Message); !page[i].Unread && !page[i].Lost {
			last = i
		}
	}
	if last < 0 || int64(weight) > allowance {
		return nil
	}
	cached := make([]cachedMessage, len(page))
	for i := range page {
		cached[i].Message = page[i].Message
	}
	cached[last].weight = weight
	return cached
}

// messageOf gives the message of an entry that has left the lane, from the store if need be. One
// from there is valid until the next read. It gives nil if the entry is lost, or cannot be read for now.
func (l *lane) messageOf(e *entry) *message.Message {
	v, ahead := l.queue.vhost, 1
	if e.message != nil {
		return v.received(&e.message.Message)
	}
	if v.recalledFor == l {
		ahead = recallBytes
	}
	found := v.findRecalled(l, e.seq)
	if found == nil {
		if _, ok := l.read(l.stored.Read, e.seq, ahead); !ok {
			return nil
		}
		if v.recalledFor, found = l, nil; len(v.recalled) > 0 && v.recalled[0].Seq == e.seq {
			found = &v.recalled[0]
		}
	}
	// The store passes over a damaged message that it takes for a transient one from before the last start.
	if found == nil || found.Lost {
		l.dropLost(e)
		return nil
	}
	return v.received(&found.Message)
}

func (v *vhost) findRecalled(l *lane, seq uint64) *store.StoredMessage {
	i, found := slices.BinarySearchFunc(v.recalled, seq, func(s store.StoredMessage, seq uint64) int { return cmp.Compare(s.Seq, seq) })
	if !found || v.recalledFor != l || v.recalled[i].Unread {
		return nil
	}
	return &v.recalled[i]
}

// read fills the hold's recalled, for its caller to claim.
func (l *lane) read(how func(uint64, int, []store.StoredMessage) ([]store.StoredMessage, error), from uint64, bytes int) ([]store.StoredMessage, bool) {
	v := l.queue.vhost
	if v.forgetRecalled(); v.recalled == nil {
		v.recalled = *pages.Get().(*[]store.StoredMessage)
	}
	var err error
	if v.recalled, err = how(from, bytes, v.recalled); err != nil {
		l.failRead(err)
	}
	v.work += readWork
	for i := range v.recalled {
		v.work += v.recalled[i].Message.Size()
	}
	return v.recalled, err == nil
}

func (v *vhost) forgetRecalled() {
	clear(v.recalled)
	v.recalled, v.recalledFor = v.recalled[:0], nil
}

// pages keeps a vhost that is not reading from holding room for one.
var pages = sync.Pool{New: func() any { return new(make([]store.StoredMessage, 0, 16)) }}

func (v *vhost) releaseRecalled() {
	if v.recalled != nil {
		v.forgetRecalled()
		pages.Put(new(v.recalled))
		v.recalled = nil
	}
}

// failRead tries again later. An error that lasts has ended the store by then.
func (l *lane) failRead(err error) {
	q := l.queue
	q.vhost.readErr = refuse(Unavailable, "%s cannot be read: %v", q.describe(), err)
	q.vhost.engine.config.Logger.Error("a queue waits for its storage", "reason", q.vhost.readErr)
	q.retryLater()
}

// dropLost ends an entry whose message the store has set aside as damaged.
func (l *lane) dropLost(e *entry) {
	e.lost = true
	l.remove(e)
	l.reportLost(1, "message", e.seq)
}

func (l *lane) reportLost(messages int64, relation string, seq uint64) {
	q := l.queue
	q.vhost.engine.damaged.Add(uint64(messages))
	q.vhost.engine.config.Logger.Error("a message is damaged on disk, and has left its queue",
		"vhost", q.vhost.name, "queue", q.Name, "priority", l.priority, relation, seq)
}
