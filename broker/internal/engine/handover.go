package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
)

// An engine that closes in good order hands over what only its memory has, in the sub-queues of a temporary queue: the
// records of the topology that is not durable, and the transient messages. The next engine takes both into memory and
// deletes that queue, so a later crash still loses them.
const handoverRecords, handoverMessages = 0, 1

// handoverPageBytes is how much of a handover is read at a time.
const handoverPageBytes = 1 << 20

// handOver needs every vhost closed.
func (e *Engine) handOver() {
	if !e.store.CanHandOver() || e.store.Err() != nil {
		return
	}
	var notes *store.Queue
	e.write(func(tx store.Tx) { notes = tx.CreateQueue(nil) })
	for _, v := range e.allVhosts() {
		v.handOver(notes)
	}
	e.write(func(tx store.Tx) { tx.HandOver(notes) })
}

func (q *liveQueue) isHandedOver() bool {
	return !q.Exclusive && !q.isReplyQueue && (q.Durable || !q.AutoDelete)
}
func (x *exchange) isHandedOver() bool { return x.Durable || !x.AutoDelete }

// needsHandover reports whether a binding or an import is not stored, and both of its ends will be there.
func needsHandover(b *binding) bool {
	if b.Queue != nil {
		return !isStored(b) && b.Source.Value.isHandedOver() && b.Queue.Value.isHandedOver()
	}
	return !isStored(b) && b.Source.Value.isHandedOver() && b.Exchange.Value.isHandedOver()
}

// handover writes one vhost's part.
type handover struct {
	*vhost
	notes *store.Queue
}

func (v *vhost) handOver(notes *store.Queue) {
	v.lock(nil)
	defer v.unlock()
	h, unstored := handover{v, notes}, queue.Unstored{}
	for _, node := range slices.Collect(v.router.Exchanges()) {
		h.writeExchange(node.Value)
	}
	for _, b := range v.engine.imports.withEndIn(v) {
		if importerOf(b) == v && needsHandover(b) {
			h.writeRecord(describeImport(b))
		}
	}
	for _, node := range slices.Collect(v.router.Queues()) {
		if q := node.Value; q.isHandedOver() {
			h.writeQueue(q)
			unstored.Gather(&q.Messages)
		}
	}
	left := len(unstored)
	for m := range unstored.Messages() {
		if !v.engine.store.HasRoomToMove() {
			v.engine.config.Logger.Error("transient messages are lost, as the disk is full", "vhost", v.name, "messages", left)
			return
		}
		h.write(handoverMessages, m)
		left--
	}
}

func (h handover) writeExchange(x *exchange) {
	if !x.Durable && x.isHandedOver() {
		h.writeRecord(x.record())
		h.writeIDs(x.memory)
	}
	for b := range x.node.Outgoing() {
		if needsHandover(b) {
			record := h.bindingRecord(b)
			record.By = h.engine.events.binderOf(b)
			h.writeRecord(record)
		}
	}
}

func (h handover) writeQueue(q *liveQueue) {
	if q.SaveDelivered(); q.Durable {
		return
	}
	if q.Stored == nil {
		q.Stored = h.Tx().CreateQueue(nil)
	}
	record := q.record()
	record.Alias = q.alias
	h.writeRecord(catalog.TemporaryQueue{ID: q.Stored.ID(), Record: record})
	for stored, span := range q.Buckets() {
		h.writeRecord(catalog.TemporaryQueue{ID: stored.ID(), Record: q.bucketRecord(span)})
	}
	h.writeIDs(q.memory)
}

func (h handover) writeIDs(m *idMemory) {
	if m != nil && m.Stored() != nil {
		h.writeRecord(catalog.TemporaryQueue{ID: m.Stored().ID(), Record: m.record()})
	}
}

func (h handover) writeRecord(r catalog.Record) {
	h.write(handoverRecords, &message.Message{RoutingKey: []byte(r.Key()), Body: catalog.Encode(r)})
}

func (h handover) write(subQueue uint8, m *message.Message) {
	if h.Store(m, []store.Placement{{SubQueue: h.notes.SubQueue(subQueue)}}); h.QuotaUsed() {
		_ = h.unlockWhile(func(sectionResult) { h.engine.store.Throttle() }) // it is closed already
	}
}

// readHandover passes on what the last engine has left in a sub-queue of its handover, if it made one.
func (e *Engine) readHandover(subQueue uint8, take func(*message.Message)) error {
	notes := e.store.Handover()
	for from := uint64(0); notes != nil; {
		page, err := notes.SubQueue(subQueue).Read(from, handoverPageBytes, nil)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			if from = page[i].Seq + 1; page[i].Lost {
				e.damaged.Add(1)
				e.config.Logger.Error("a transient message or object is damaged on disk, and is lost")
			} else {
				take(&page[i].Message)
			}
		}
	}
	return nil
}

// takeOver gives the transient messages back to their queues, and deletes the temporary queues that nothing has claimed.
// It needs every vhost's lock, and comes before anything is delivered or dead-lettered.
func (e *Engine) takeOver(cs *section, byID map[int64]*liveQueue, unclaimed []*store.Queue) error {
	returning, queueOf := queue.Returning{}, func(id uint64) *queue.Messages {
		if q := byID[int64(id)]; q != nil {
			return &q.Messages
		}
		return nil
	}
	if err := e.readHandover(handoverMessages, func(m *message.Message) { returning.Add(*m, queueOf) }); err != nil {
		return err
	}
	if returning.Return(); cs.ReadErr != nil {
		return cs.ReadErr
	}
	for _, stored := range unclaimed {
		cs.Tx().DeleteQueue(stored)
	}
	cs.Tx().TakeOver()
	return nil
}
