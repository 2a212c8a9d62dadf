package store

import (
	"bytes"
	"errors"
	"fmt"
)

// recordKind is the first byte of a record, which is a frame in a batch.
type recordKind byte

const (
	recordPut recordKind = 1 + iota
	recordDelete
	recordCreateQueue
	recordDefineQueue
	recordDeleteQueue
	recordMessage
	recordPlaces // of the message record just before it
	recordRemove
	recordHistory
	recordDelivered
	recordRestart
	recordMembership // alone in its batch, and nothing to the store
	recordFormat
)

var errMalformed = errors.New("a record is malformed")

func appendLane(out []byte, l *SubQueue) []byte {
	return appendNumbers(out, l.queue.id, uint64(l.priority))
}

// The changes that records stand for. A Tx and an applier both make them through these methods
// and those of Queue and Lane.

func (s *Store) put(key string, value []byte) {
	s.preserveKey(key)
	s.catalog[key] = bytes.Clone(value)
}

func (s *Store) deleteKey(key string) {
	s.preserveKey(key)
	delete(s.catalog, key)
}

func (s *Store) createQueue(id uint64, definition []byte) *Queue {
	q := &Queue{store: s, id: id, definition: bytes.Clone(definition), copiedFor: s.serial}
	s.queues[id] = q
	s.lastQueueID = max(s.lastQueueID, id)
	return q
}

func (s *Store) deleteQueue(q *Queue) {
	q.preserve()
	delete(s.queues, q.id)
	q.deleted = true
	for _, l := range q.lanes {
		s.noteFreed(l.tally)
		l.remove(span{0, l.live.next}, l.tally)
	}
}

// restart ends what does not outlive a process: temporary queues and transient messages.
func (s *Store) restart(crashed bool) {
	for _, q := range s.queues {
		if q.definition == nil {
			s.deleteQueue(q)
		}
		for _, l := range q.lanes {
			l.restart(crashed)
		}
	}
}

// applier makes the changes of batches that it reads, in a store that nobody else is using, or under Store.mu.
// It reads no clock and decides nothing: the same batches always give the same state.
type applier struct {
	store *Store
	// known says that the manifest already has this batch's changes, so that only the whereabouts
	// of its messages are news.
	known bool
	// salvage is set in a repair, where records may be missing.
	salvage *salvage
	// passesDamagedMessages says that each record of the batch that fails its checksum is a message.
	passesDamagedMessages bool

	message logEntry // the record before this one, if that was a message
	places  int      // applied so far
}

// applyBatch applies the records of a batch, the first of which is at a position.
func (a *applier) applyBatch(records []byte, at position) error {
	for len(records) > 0 {
		record, rest := splitFrame(records)
		size := len(records) - len(rest)
		where := logEntry{at: at, size: uint32(size)}
		if record == nil && a.passesDamagedMessages {
			where.bodySize = uint32((&decoder{data: records[frameHeaderSize+1 : size]}).bodySize())
			a.message = where
		} else if err := a.apply(record, where); err != nil {
			if a.salvage == nil {
				return err
			}
			a.salvage.lostRecord(err)
		}
		records, at = rest, at+position(size)
	}
	return nil
}

func (a *applier) apply(record []byte, where logEntry) error {
	message := a.message
	a.message = logEntry{}
	if record == nil {
		return errors.New("a record fails its checksum")
	}
	var err error
	d := &decoder{data: record[1:]}
	switch kind := recordKind(record[0]); {
	case kind == recordMessage:
		where.bodySize = uint32(d.bodySize())
		a.message = where
	case kind == recordPlaces:
		err = a.applyPlaces(d, message)
	case a.known || kind == recordMembership:
		return nil
	default:
		err = a.applyChange(kind, d)
	}
	if err == nil && (d.bad || d.more()) {
		return errMalformed
	}
	return err
}

func (a *applier) applyChange(kind recordKind, d *decoder) error {
	s := a.store
	switch kind {
	case recordPut:
		s.put(string(d.bytes()), d.bytes())
	case recordDelete:
		s.deleteKey(string(d.bytes()))
	case recordCreateQueue:
		id := d.number()
		if id <= s.lastQueueID {
			return fmt.Errorf("queue %d is created twice", id)
		}
		s.createQueue(id, d.definition())
	case recordFormat:
		return s.setFormat(d.number())
	case recordRestart:
		s.restart(d.flag())
	case recordDefineQueue, recordDeleteQueue, recordRemove, recordHistory, recordDelivered:
		q, err := a.queue(d.number(), 0)
		if err != nil {
			return err
		}
		a.applyToQueue(kind, q, d)
	default:
		return fmt.Errorf("a record has the unknown kind %d", kind)
	}
	return nil
}

func (a *applier) applyToQueue(kind recordKind, q *Queue, d *decoder) {
	switch kind {
	case recordDefineQueue:
		q.define(d.definition())
	case recordDeleteQueue:
		a.store.deleteQueue(q)
	case recordRemove:
		lane, from := q.lane(uint8(d.number())), d.number()
		gone, removed := span{from, from + d.number()}, d.tally()
		lane.remove(gone, removed)
		a.store.noteFreed(removed)
	case recordHistory:
		q.lane(uint8(d.number())).setHistory(d.number(), d.number())
	case recordDelivered:
		q.lane(uint8(d.number())).markDelivered(d.number())
	}
}

// queue finds the queue of a record that brings it so many messages.
func (a *applier) queue(id uint64, messages int) (*Queue, error) {
	if q := a.store.queues[id]; q != nil {
		return q, nil
	}
	if a.salvage != nil {
		a.salvage.undefined[id] += messages
	}
	return nil, fmt.Errorf("a record is for queue %d, whose definition is missing", id)
}

func (a *applier) applyPlaces(d *decoder, entry logEntry) (err error) {
	if entry.size == 0 {
		err = errors.New("a message is missing")
	}
	for d.more() {
		id, priority := d.number(), uint8(d.number())
		seq, expires, history, flags := d.place()
		entry.expires, entry.history, entry.transient, entry.shared = expires, history, flags&flagTransient != 0, entry.shared || d.more()
		a.places++
		if d.bad || a.known && a.store.queues[id] == nil {
			continue
		}
		q, placeErr := a.queue(id, 1)
		if placeErr == nil {
			placeErr = a.place(q.lane(priority), seq, entry)
		}
		if placeErr != nil {
			err = placeErr
		}
	}
	return err
}

func (a *applier) place(l *SubQueue, seq uint64, entry logEntry) error {
	if a.salvage != nil {
		a.salvage.bridgeGap(l, seq, a.known)
	}
	switch {
	case !a.known && seq == l.live.next:
		l.add(entry)
	case a.known && seq < l.live.first:
	case a.known && seq < l.live.next && (len(l.inLog.held()) == 0 || seq == l.inLog.end()):
		l.inLog.add(seq, entry)
	default:
		return fmt.Errorf("message %d of queue %d is out of order", seq, l.queue.id)
	}
	return nil
}
