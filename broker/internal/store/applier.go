package store

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/repair"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

var errMalformed = errors.New("a record is malformed")

// applier makes the changes of one batch that was read from the log or came from the leader. It reads
// no clock and decides nothing, so the same batches always give the same state. It needs Store.mu, or a
// store that nobody else is using.
type applier struct {
	store *Store
	// checkpointed says that the manifest already has this batch's changes, so that only the positions
	// of its messages are news.
	checkpointed bool
	// repair is set in a repair, where records may be missing.
	repair *repair.Repair

	message    wal.MessageRef // the record before this one, if that was a message
	placements int            // applied so far
}

func (a *applier) applyBatch(b wal.StoredBatch) (placements int, err error) {
	for records, at := b.Records, b.At+format.BatchHeaderSize; len(records) > 0; {
		record, rest := format.SplitFrame(records)
		size := len(records) - len(rest)
		where := wal.MessageRef{At: at, Size: uint32(size)}
		if record == nil && b.DamagedMessages {
			where.BodySize = (&format.Decoder{Data: records[format.FrameHeaderSize+1 : size]}).SkipMessage()
			a.message = where
		} else if err := a.apply(record, where); err != nil {
			if a.repair == nil {
				return a.placements, err
			}
			a.repair.LostRecord(err)
		}
		records, at = rest, at+wal.Position(size)
	}
	return a.placements, nil
}

func (a *applier) apply(record []byte, where wal.MessageRef) (err error) {
	message := a.message
	a.message = wal.MessageRef{}
	if record == nil {
		return errors.New("a record fails its checksum")
	}
	d := &format.Decoder{Data: record[1:]}
	switch kind := format.RecordKind(record[0]); {
	case kind == format.RecordMessage:
		where.BodySize = d.SkipMessage()
		a.message = where
	case kind == format.RecordPlacements:
		err = a.applyPlacements(d, message)
	case a.checkpointed || kind == format.RecordMembership:
		return nil
	default:
		err = a.applyChange(kind, d)
	}
	if err == nil && !d.Done() {
		return errMalformed
	}
	return err
}

func (a *applier) applyChange(kind format.RecordKind, d *format.Decoder) error {
	s := a.store
	switch kind {
	case format.RecordPut:
		s.put(string(d.Bytes()), d.Bytes())
	case format.RecordDelete:
		s.deleteKey(string(d.Bytes()))
	case format.RecordCreateQueue:
		id := d.Number()
		if id <= s.lastQueueID {
			return fmt.Errorf("queue %d is created twice", id)
		}
		s.createQueue(id, d.Definition())
	case format.RecordVersion:
		return s.setFormat(d.Number())
	case format.RecordRestart:
		s.restart(d.Number() != 0)
	case format.RecordDefineQueue, format.RecordDeleteQueue, format.RecordRemove, format.RecordDeliveryState, format.RecordDelivered:
		q, err := a.queue(d.Number(), 0)
		if err != nil {
			return err
		}
		a.applyToQueue(kind, q, d)
	default:
		return fmt.Errorf("a record has the unknown kind %d", kind)
	}
	return nil
}

func (a *applier) applyToQueue(kind format.RecordKind, q *Queue, d *format.Decoder) {
	switch kind {
	case format.RecordDefineQueue:
		q.define(d.Definition())
	case format.RecordDeleteQueue:
		a.store.deleteQueue(q)
	case format.RecordRemove:
		sub, from := q.subQueueLocked(uint8(d.Number())), d.Number()
		sub.remove(seqset.Between(from, from+d.Number()), d.Totals())
	case format.RecordDeliveryState:
		q.subQueueLocked(uint8(d.Number())).setDeliveryState(d.Number(), d.Number())
	case format.RecordDelivered:
		q.subQueueLocked(uint8(d.Number())).markDelivered(d.Number())
	}
}

// queue finds the queue of a record that brings it so many messages.
func (a *applier) queue(id uint64, messages int) (*Queue, error) {
	if q := a.store.queues[id]; q != nil {
		return q, nil
	}
	if a.repair != nil {
		a.repair.UndefinedQueue(id, messages)
	}
	return nil, fmt.Errorf("a record is for queue %d, whose definition is missing", id)
}

func (a *applier) applyPlacements(d *format.Decoder, ref wal.MessageRef) (err error) {
	if ref.Size == 0 {
		err = errors.New("a message is missing")
	}
	for d.More() {
		id, priority := d.Number(), uint8(d.Number())
		var seq uint64
		seq, ref.Expires, ref.DeliveryState, ref.Transient = d.Placement()
		ref.Shared = ref.Shared || d.More()
		a.placements++
		if d.Failed || a.checkpointed && a.store.queues[id] == nil {
			continue
		}
		q, placeErr := a.queue(id, 1)
		if placeErr == nil {
			placeErr = a.place(q.subQueueLocked(priority), seq, ref)
		}
		if placeErr != nil {
			err = placeErr
		}
	}
	return err
}

func (a *applier) place(q *SubQueue, seq uint64, ref wal.MessageRef) error {
	if a.repair != nil {
		a.repair.SkipTo(q.forRepair(), seq, a.checkpointed)
	}
	switch {
	case !a.checkpointed && seq == q.Next():
		q.add(ref)
	case a.checkpointed && seq < q.state.Live.First:
	case a.checkpointed && seq < q.Next() && (len(q.inLog.Refs()) == 0 || seq == q.inLog.End()):
		q.inLog.Add(seq, ref)
	default:
		return fmt.Errorf("message %d of queue %d is out of order", seq, q.state.QueueID)
	}
	return nil
}
