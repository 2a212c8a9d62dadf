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

// handover writes one vhost's part.
type handover struct {
	*vhost
	notes *store.Queue
}

func (v *vhost) handOver(notes *store.Queue) {
	v.lock(nil)
	defer v.unlock()
	h, unstored := handover{v, notes}, queue.Leaving{}
	var temporary temporaryTopology
	for node := range v.router.Exchanges() {
		temporary.addExchange(node.Value)
	}
	for _, b := range v.engine.imports.withEndIn(v) {
		if importerOf(b) == v {
			temporary.addImport(b)
		}
	}
	for _, node := range slices.Collect(v.router.Queues()) {
		q := node.Value
		if !q.outlivesClients() {
			continue
		}
		if q.SaveDelivered(); q.Stored == nil {
			q.Stored = v.Tx().CreateQueue(nil)
		}
		temporary.addQueue(q)
		unstored.Gather(&q.Messages)
		h.yieldIfDue()
	}
	for _, record := range temporary.records {
		h.writeRecord(record)
	}
	for id, record := range temporary.queues {
		h.writeRecord(catalog.TemporaryQueue{ID: uint64(id), Record: record})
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

func (h handover) writeRecord(r catalog.Record) {
	h.write(handoverRecords, &message.Message{RoutingKey: []byte(r.Key()), Body: catalog.Encode(r)})
}

func (h handover) write(subQueue uint8, m *message.Message) {
	h.Store(m, []store.Placement{{SubQueue: h.notes.SubQueue(subQueue)}})
	h.yieldIfDue()
}

func (h handover) yieldIfDue() {
	if h.QuotaUsed() {
		_ = h.unlockWhile(func(sectionResult) { h.engine.store.Throttle() }) // it is closed already
	}
}

// readHandover passes on what the last engine has left in a sub-queue of its handover, if it made one.
func (e *Engine) readHandover(subQueue uint8, take func(*message.Message)) error {
	notes := e.store.Handover()
	if notes == nil {
		return nil
	}
	return notes.SubQueue(subQueue).ReadAll(func(m *store.StoredMessage) {
		if m.Lost {
			e.damaged.Add(1)
			e.config.Logger.Error("a transient message or object is damaged on disk, and is lost")
		} else {
			take(&m.Message)
		}
	})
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
