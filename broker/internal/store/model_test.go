package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// model is what a store should hold, kept in the plainest way.
type model struct {
	catalog     map[string]string
	definitions map[uint64][]byte
	subQueues   map[subQueueKey]modelSubQueue
	lastQueueID uint64
}

type subQueueKey struct {
	queue    uint64
	priority uint8
}

// modelSubQueue's messages are replaced, never changed, so that clones can share them.
type modelSubQueue struct {
	messages             []StoredMessage
	published, delivered uint64
}

const modelPriorities = 2

func newModel() *model {
	return &model{catalog: map[string]string{}, definitions: map[uint64][]byte{}, subQueues: map[subQueueKey]modelSubQueue{}}
}

func (m *model) clone() *model {
	return &model{maps.Clone(m.catalog), maps.Clone(m.definitions), maps.Clone(m.subQueues), m.lastQueueID}
}

func (m *model) deleteQueue(id uint64) {
	delete(m.definitions, id)
	maps.DeleteFunc(m.subQueues, func(key subQueueKey, _ modelSubQueue) bool { return key.queue == id })
}

func (m *model) restart(crashed bool) {
	for id, definition := range m.definitions {
		if definition == nil {
			m.deleteQueue(id)
		}
	}
	for key, sub := range m.subQueues {
		sub.messages = slices.DeleteFunc(slices.Clone(sub.messages), func(m StoredMessage) bool { return m.Transient })
		if crashed {
			sub.delivered = sub.published
		}
		m.subQueues[key] = sub
	}
}

func totalsOfAll(messages []StoredMessage) (t Totals) {
	for _, m := range messages {
		t.Add(format.TotalsOf(len(m.Message.Body), m.Transient), +1)
	}
	return t
}

func sameStored(a, b StoredMessage) bool {
	x, y := a.Message, b.Message
	return a.Seq == b.Seq && a.Expires == b.Expires && a.DeliveryState == b.DeliveryState && a.Transient == b.Transient &&
		x.Exchange == y.Exchange && bytes.Equal(x.RoutingKey, y.RoutingKey) && bytes.Equal(x.Properties, y.Properties) &&
		bytes.Equal(x.Annotations, y.Annotations) && bytes.Equal(x.Body, y.Body)
}

func seqsOf(messages []StoredMessage) []uint64 {
	seqs := make([]uint64, len(messages))
	for i, m := range messages {
		seqs[i] = m.Seq
	}
	return seqs
}

// readSubQueue reads all of a sub-queue, a little at a time.
func readSubQueue(sub *SubQueue) (all []StoredMessage, err error) {
	for from := uint64(0); ; from = all[len(all)-1].Seq + 1 {
		had := len(all)
		if all, err = sub.Read(from, 3000, all); err != nil || len(all) == had {
			return all, err
		}
	}
}

// differenceError says that a store holds something else than its model.
type differenceError string

func (e differenceError) Error() string { return string(e) }

func differs(format string, args ...any) error { return differenceError(fmt.Sprintf(format, args...)) }

// check compares everything that can be seen of a store.
func (m *model) check(s *Store) error {
	if !maps.EqualFunc(maps.Collect(s.Catalog()), m.catalog, func(a []byte, b string) bool { return string(a) == b }) {
		return differs("the catalog is %q, want %q", maps.Collect(s.Catalog()), m.catalog)
	}
	queues := s.Queues()
	if len(queues) != len(m.definitions) {
		return differs("there are %d queues, want %d", len(queues), len(m.definitions))
	}
	for _, q := range queues {
		want, exists := m.definitions[q.ID()]
		if !exists || !bytes.Equal(q.Definition(), want) || (want == nil) != (q.Definition() == nil) {
			return differs("queue %d is %q, want %q", q.ID(), q.Definition(), want)
		}
		for priority := range uint8(modelPriorities) {
			if err := m.subQueues[subQueueKey{q.ID(), priority}].check(q.SubQueue(priority)); err != nil {
				return fmt.Errorf("queue %d, priority %d: %w", q.ID(), priority, err)
			}
		}
	}
	return nil
}

func (want modelSubQueue) check(sub *SubQueue) error {
	state := sub.State()
	if state.Next != want.published+1 || state.Delivered != want.delivered+1 || state.Totals != totalsOfAll(want.messages) ||
		len(want.messages) > 0 && state.First > want.messages[0].Seq {
		return differs("the state is %+v, want %d published, %d delivered and %+v",
			state, want.published, want.delivered, totalsOfAll(want.messages))
	}
	got, err := readSubQueue(sub)
	if err == nil && !slices.EqualFunc(got, want.messages, sameStored) {
		return differs("the messages are %v, want %v with the content that was published", seqsOf(got), seqsOf(want.messages))
	}
	if len(got) > 0 && got[0].Expires != 0 {
		if earliest := sub.EarliestExpiry(0); earliest == 0 || earliest > got[0].Expires {
			return differs("the first message expires at %d, and the sub-queue says not before %d", got[0].Expires, earliest)
		}
	}
	return err
}

// workload makes random changes to a store and to its model.
type workload struct {
	*rand.Rand
	model *model
	store *Store
	tx    Tx
	// fetch is planned, and has run if fetched says so. Other changes come between its steps.
	fetch   *Fetch
	fetched bool
}

func newWorkload(seed uint64) *workload {
	return &workload{Rand: rand.New(rand.NewPCG(seed, 1)), model: newModel()}
}

// transact makes a few changes in one Tx, and checks some reads inside it.
func (w *workload) transact() (Index, error) {
	w.tx = w.store.Begin()
	var err error
	for range 1 + w.IntN(6) {
		err = cmp.Or(err, w.change())
	}
	return w.tx.End(), err
}

func (w *workload) change() error {
	queues := w.store.Queues()
	choice := w.IntN(100)
	if len(queues) == 0 || choice < 3 && len(queues) < 5 {
		return w.createQueue()
	}
	q := queues[w.IntN(len(queues))]
	switch sub := q.SubQueue(uint8(w.IntN(modelPriorities))); {
	case choice < 5:
		for range 12 { // enough for a segment that is kept
			w.publish(queues, 1500)
		}
	case choice < 50:
		w.publish(queues, []int{4, 100, 100, 100, 400, 1500}[w.IntN(6)])
	case choice < 75:
		w.remove(sub)
	case choice < 80:
		return w.stepFetch(sub)
	case choice < 88:
		return w.read(sub)
	case choice < 91:
		w.setDeliveryState(sub)
	case choice < 93:
		below := 1 + w.Uint64N(sub.State().Next)
		w.tx.MarkDelivered(sub, below)
		w.edit(sub, func(m *modelSubQueue) { m.delivered = below - 1 })
	case choice < 98:
		w.changeCatalog()
	case choice < 99:
		w.model.definitions[q.ID()] = w.bytes(20)
		w.tx.DefineQueue(q, w.model.definitions[q.ID()])
	case w.IntN(2) == 0:
		w.tx.DeleteQueue(q)
		w.model.deleteQueue(q.ID())
	}
	return nil
}

func (w *workload) bytes(limit int) []byte {
	data := make([]byte, w.IntN(limit))
	for i := range min(len(data), 24) {
		data[w.IntN(len(data)-i)] = byte(w.Uint32())
	}
	return data
}

func (w *workload) edit(sub *SubQueue, edit func(*modelSubQueue)) {
	key := subQueueKey{sub.queue.ID(), sub.Priority()}
	m := w.model.subQueues[key]
	m.messages = slices.Clone(m.messages)
	edit(&m)
	w.model.subQueues[key] = m
}

func (w *workload) createQueue() error {
	definition := w.bytes(20)
	if w.IntN(4) == 0 {
		definition = nil
	}
	id := w.tx.CreateQueue(definition).ID()
	if id <= w.model.lastQueueID {
		return differs("the queue id %d is used again", id)
	}
	w.model.definitions[id], w.model.lastQueueID = definition, id
	return nil
}

func (w *workload) changeCatalog() {
	key := fmt.Sprint("key", w.IntN(6))
	if w.IntN(3) == 0 {
		w.tx.Delete(key)
		delete(w.model.catalog, key)
		return
	}
	value := w.bytes(30)
	w.tx.Put(key, value)
	w.model.catalog[key] = string(value)
}

func (w *workload) publish(queues []*Queue, maxBodyBytes int) {
	m := message.Message{
		Exchange: fmt.Sprint("x", w.IntN(2)), RoutingKey: w.bytes(8), Properties: w.bytes(8), Annotations: w.bytes(3),
		Body: w.bytes(maxBodyBytes),
	}
	var placements []Placement
	for _, i := range w.Perm(len(queues))[:1+w.IntN(min(3, len(queues)))] {
		subQueue := queues[i].SubQueue(uint8(w.IntN(modelPriorities)))
		placements = append(placements, Placement{SubQueue: subQueue, Expires: w.Int64N(2) * w.Int64(), Transient: w.IntN(5) == 0, DeliveryState: w.Uint64N(2) * w.Uint64()})
	}
	w.tx.Publish(&m, placements)
	for _, p := range placements {
		w.edit(p.SubQueue, func(sub *modelSubQueue) {
			sub.published++
			sub.messages = append(sub.messages, StoredMessage{Seq: p.Seq, Expires: p.Expires, Transient: p.Transient, DeliveryState: p.DeliveryState, Message: m})
		})
	}
}

// remove ends a run of messages, mostly at the head, one by one or as a range.
func (w *workload) remove(sub *SubQueue) {
	w.edit(sub, func(m *modelSubQueue) {
		if len(m.messages) == 0 {
			return
		}
		start := w.IntN(len(m.messages)) * w.IntN(2)
		end := start + 1 + w.IntN(min(len(m.messages)-start, 2+len(m.messages)/3))
		if gone := m.messages[start:end]; w.IntN(2) == 0 {
			w.tx.Remove(sub, gone[0].Seq, gone[len(gone)-1].Seq+1, totalsOfAll(gone))
		} else {
			for i := range gone {
				w.tx.Remove(sub, gone[i].Seq, gone[i].Seq+1, totalsOfAll(gone[i:i+1]))
			}
		}
		m.messages = slices.Delete(m.messages, start, end)
	})
}

func (w *workload) setDeliveryState(sub *SubQueue) {
	w.edit(sub, func(m *modelSubQueue) {
		if len(m.messages) > 0 {
			returned := &m.messages[w.IntN(len(m.messages))]
			returned.DeliveryState++
			w.tx.SetDeliveryState(sub, returned.Seq, returned.DeliveryState)
		}
	})
}

func (w *workload) read(sub *SubQueue) error {
	from := w.Uint64N(sub.State().Next + 1)
	got, err := sub.Read(from, w.IntN(1000), nil)
	return w.checkRead(sub, from, got, err)
}

func (w *workload) stepFetch(sub *SubQueue) error {
	switch f := w.fetch; {
	case f == nil || f.request.SubQueue.queue.store != w.store:
		request := Request{SubQueue: sub, From: w.Uint64N(sub.State().Next + 1), MaxBytes: w.IntN(3000), ReadsLarge: true}
		w.fetch, w.fetched = request.Plan(math.MaxUint64), false
	case !w.fetched:
		f.Run()
		w.fetched = true
	default:
		got, err := f.Take(nil)
		w.fetch = nil
		return w.checkRead(f.request.SubQueue, f.request.From, got, err)
	}
	return nil
}

func (w *workload) checkRead(sub *SubQueue, from uint64, got []StoredMessage, err error) error {
	want := slices.DeleteFunc(slices.Clone(w.model.subQueues[subQueueKey{sub.queue.ID(), sub.Priority()}].messages),
		func(m StoredMessage) bool { return m.Seq < from })
	if err == nil && !slices.EqualFunc(got, want[:min(max(len(got), 1), len(want))], sameStored) {
		return differs("a read from %d gave %v, want the first of %v", from, seqsOf(got), seqsOf(want))
	}
	return err
}
