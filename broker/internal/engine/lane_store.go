package engine

import (
	"cmp"
	"io"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// recallBytes is how far to read ahead when entries without a message are served in a row.
const recallBytes = 32 << 10

// restore makes all that the store holds in a lane its backlog.
func (l *lane) restore(stored *store.Lane) {
	state := stored.State()
	l.stored, l.nextSeq, l.deliveredBelow = stored, state.Next, state.Delivered
	l.backlog, l.backlogFrom, l.arrived = state.Tally, state.First, state.Next-1
	l.queue.changeReady(state.Tally.Messages, state.Tally.Bytes)
}

// place gives an entry the seq that the store will give it, and says where to store it.
func (l *lane) place(e *entry) store.Place {
	if l.stored == nil {
		q := l.queue
		if q.stored == nil {
			q.stored = q.vhost.write().CreateQueue(nil)
		}
		l.stored = q.stored.Lane(l.priority)
		l.nextSeq = l.stored.State().Next
	}
	e.seq = l.nextSeq
	l.nextSeq++
	return store.Place{Lane: l.stored, Expires: e.expires, Transient: e.transient}
}

func (l *lane) changeBacklog(e *entry, sign int64) {
	t := e.tally()
	l.backlog.Messages += sign
	l.backlog.Bytes += sign * t.Bytes
	l.backlog.TransientMessages += sign * t.TransientMessages
	l.backlog.TransientBytes += sign * t.TransientBytes
}

// orderOf gives the order of a seq in the backlog. While there is one every arrival is stored, so both rise in step.
func (l *lane) orderOf(seq uint64) uint64 { return l.arrived - (l.nextSeq - 1 - seq) }

// entryOf gives the entry, without its message, of one in the backlog.
func (l *lane) entryOf(s *store.Stored) entry {
	return entry{
		seq: s.Seq, order: l.orderOf(s.Seq), expires: s.Expires, size: int32(len(s.Message.Body)),
		returns: s.Returns & maxReturns, failures: uint8(s.Returns >> returnsBits),
		transient: s.Transient, redelivered: s.Seq < l.deliveredBelow || s.Returns > 0,
	}
}

// pageIn moves the start of the backlog to the head.
func (l *lane) pageIn() bool {
	allowance := l.allowance()
	page := l.read(l.backlogFrom, int(min(max(allowance/4, minPageBytes), maxPageBytes)))
	for i := range page {
		s := &page[i]
		e := l.entryOf(s)
		if weight := s.Message.Size() + messageOverhead + entryOverhead; int64(weight) <= allowance {
			e.message, e.weight = &s.Message, int32(weight)
		}
		l.changeBacklog(&e, -1)
		l.backlogFrom = s.Seq + 1
		l.head.Push(e)
		l.charge(e.weight)
	}
	return len(page) > 0
}

// messageOf gives an entry's message, from the store if need be. It gives nil if it cannot be read.
func (l *lane) messageOf(e *entry) *message.Message {
	if e.message != nil {
		return e.message
	}
	find := func() (int, bool) {
		return slices.BinarySearchFunc(l.recalled, e.seq, func(s store.Stored, seq uint64) int { return cmp.Compare(s.Seq, seq) })
	}
	inARow := len(l.returned) > 0 || l.head.Len() > 0 && l.head.At(0).message == nil
	i, found := find()
	if !found {
		ahead := 1
		if inARow {
			ahead = recallBytes
		}
		l.recalled = l.read(e.seq, ahead)
		if i, found = find(); !found {
			return nil
		}
	}
	m := &l.recalled[i].Message
	if !inARow || i == len(l.recalled)-1 {
		l.recalled = nil
	}
	return m
}

// read tries again later after an error. One that lasts, such as damage, has ended the program by then.
func (l *lane) read(from uint64, bytes int) []store.Stored {
	q := l.queue
	page, err := l.stored.Read(from, bytes, nil)
	if len(page) == 0 || err != nil {
		q.vhost.readErr = refuse(Unavailable, "%s cannot be read: %v", q.describe(), cmp.Or(err, io.ErrUnexpectedEOF))
		q.vhost.engine.config.Logger.Error("a queue waits for its storage", "reason", q.vhost.readErr)
		q.wakeBy(q.vhost.now + retryInterval.Milliseconds())
		return nil
	}
	return page
}
