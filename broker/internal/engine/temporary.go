package engine

import "github.com/warrenmq/warren/broker/internal/catalog"

// temporaryTopology gathers what is not durable, and so is not in the store, but is not tied to a client either.
// A handover and a backup both keep it.
type temporaryTopology struct {
	records []catalog.Record
	// queues has the records of queues, buckets and ids, by their numbers.
	queues map[int64]catalog.QueueRecord
}

func (q *liveQueue) outlivesClients() bool {
	return !q.Exclusive && !q.isReplyQueue && (q.Durable || !q.AutoDelete)
}

func (x *exchange) outlivesClients() bool { return x.Durable || !x.AutoDelete }

// isTemporary reports whether a binding or an import is not stored, and both of its ends outlive their clients.
func isTemporary(b *binding) bool {
	if b.Queue != nil {
		return !isStored(b) && b.Source.Value.outlivesClients() && b.Queue.Value.outlivesClients()
	}
	return !isStored(b) && b.Source.Value.outlivesClients() && b.Exchange.Value.outlivesClients()
}

// number is the queue's ID in the store or, if it has none, its alias.
func (q *liveQueue) number() int64 {
	if q.Stored == nil {
		return q.alias
	}
	return int64(q.Stored.ID())
}

// addExchange also adds the bindings from it.
func (t *temporaryTopology) addExchange(x *exchange) {
	if !x.Durable && x.outlivesClients() {
		t.records = append(t.records, x.record())
		t.addIDs(x.memory)
	}
	for b := range x.node.Outgoing() {
		if isTemporary(b) {
			record := x.vhost.bindingRecord(b)
			record.By = x.vhost.engine.events.binderOf(b)
			t.records = append(t.records, record)
		}
	}
}

func (t *temporaryTopology) addImport(b *binding) {
	if isTemporary(b) {
		t.records = append(t.records, describeImport(b))
	}
}

// addQueue is for one that outlives its clients.
func (t *temporaryTopology) addQueue(q *liveQueue) {
	if q.Durable {
		return
	}
	record := q.record()
	record.Alias = q.alias
	t.add(q.number(), record)
	for stored, span := range q.Buckets() {
		t.add(int64(stored.ID()), q.bucketRecord(span))
	}
	t.addIDs(q.memory)
}

func (t *temporaryTopology) addIDs(m *idMemory) {
	if m != nil && m.Stored() != nil {
		t.add(int64(m.Stored().ID()), m.record())
	}
}

func (t *temporaryTopology) add(number int64, record catalog.QueueRecord) {
	if t.queues == nil {
		t.queues = map[int64]catalog.QueueRecord{}
	}
	t.queues[number] = record
}
