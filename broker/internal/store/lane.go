package store

import (
	"maps"
	"slices"
)

// Totals counts messages and the bytes of their bodies. The first two include the transient ones.
type Totals struct {
	Messages, Bytes, TransientMessages, TransientBytes int64
}

func tallyOf(bodySize int, transient bool) Totals {
	if transient {
		return Totals{1, int64(bodySize), 1, int64(bodySize)}
	}
	return Totals{Messages: 1, Bytes: int64(bodySize)}
}

// Add adds another tally, or with a sign of -1 subtracts it.
func (t *Totals) Add(other Totals, sign int64) {
	t.Messages += sign * other.Messages
	t.Bytes += sign * other.Bytes
	t.TransientMessages += sign * other.TransientMessages
	t.TransientBytes += sign * other.TransientBytes
}

// SubQueue is a queue's messages of one priority, numbered from 1 in the order of their arrival.
type SubQueue struct {
	queue    *Queue
	priority uint8
	progress
	// The older messages are in extents and the newer in the log. The compactor moves them across,
	// so even the owner needs Store.mu for these two. The slice of extents is replaced, never changed.
	extents []extent
	inLog   logIndex
}

// progress is what has become of a lane's messages, wherever they lie.
type progress struct {
	live      liveSet
	tally     Totals
	delivered uint64
	// staleBelow is the first seq since the last start, if that start ended any transient message.
	// A transient message below it is gone, though live learns so only when a read comes across it.
	staleBelow uint64
	histories  histories
}

func (p progress) clone() progress {
	p.live.holes, p.histories = slices.Clone(p.live.holes), maps.Clone(p.histories)
	return p
}

func (p *progress) isStale(it *item) bool { return it.transient && it.seq < p.staleBelow }

// SubQueueState sums up a lane.
type SubQueueState struct {
	// First is at most the lowest live seq, and Next is the seq that the next message gets.
	First, Next uint64
	// Delivered is above every seq that may have been sent before the store was opened.
	Delivered uint64
	Totals    Totals
}

// Priority gives the priority that the lane was made for.
func (l *SubQueue) Priority() uint8 { return l.priority }

// State sums up the lane, with every change so far, committed or not.
func (l *SubQueue) State() SubQueueState {
	return SubQueueState{First: l.live.first, Next: l.live.next, Delivered: l.delivered, Totals: l.tally}
}

// Next gives the seq that the next message gets.
func (l *SubQueue) Next() uint64 { return l.live.next }

// MeanEnvelope estimates what each of the lane's messages takes beside its body. It reads nothing.
func (l *SubQueue) MeanEnvelope() int64 {
	s := l.queue.store
	s.mu.Lock()
	defer s.mu.Unlock()
	var bytes, messages int64
	for _, e := range l.extents {
		bytes, messages = bytes+max(int64(e.size)+int64(e.brought)-int64(e.bodies), 0), messages+int64(e.messages)
	}
	for _, e := range l.inLog.held() {
		bytes, messages = bytes+int64(e.size)-int64(e.bodySize), messages+1
	}
	return bytes / max(messages, 1)
}

// UpdatedDeliveryState gives what SetDeliveryState has set for the first live message from a seq on, or zero. It reads nothing.
func (l *SubQueue) UpdatedDeliveryState(from uint64) uint64 {
	return l.histories.get(l.live.from(from), 0)
}

// add gives a message the next seq.
func (l *SubQueue) add(entry logEntry) {
	l.queue.preserve()
	l.inLog.add(l.live.next, entry)
	l.live.next++
	l.tally.Add(tallyOf(int(entry.bodySize), entry.transient), +1)
}

func (l *SubQueue) remove(gone span, removed Totals) {
	l.queue.preserve()
	l.live.remove(gone)
	l.inLog.dropBelow(l.live.first)
	l.tally.Add(removed, -1)
	l.histories.remove(gone)
}

func (l *SubQueue) setHistory(seq, history uint64) {
	if l.live.has(seq) {
		l.queue.preserve()
		l.histories.set(seq, history)
	}
}

func (l *SubQueue) markDelivered(below uint64) {
	l.queue.preserve()
	l.delivered = max(l.delivered, min(below, l.live.next))
}

// restart ends the transient messages, without reading any.
func (l *SubQueue) restart(crashed bool) {
	l.queue.preserve()
	if crashed {
		l.markDelivered(l.live.next)
	}
	if l.tally.TransientMessages == 0 {
		return
	}
	l.staleBelow = l.live.next
	l.tally = Totals{Messages: l.tally.Messages - l.tally.TransientMessages, Bytes: l.tally.Bytes - l.tally.TransientBytes}
	l.extents = withTransientEnded(l.extents)
	for _, e := range l.extents {
		if e.stale == e.messages {
			l.remove(e.seqs, Totals{})
		}
	}
}

func withTransientEnded(extents []extent) []extent {
	extents = slices.Clone(extents)
	for i := range extents {
		extents[i].stale = extents[i].transient
	}
	return extents
}
