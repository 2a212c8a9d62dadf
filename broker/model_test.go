package broker_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

var modelSeeds = flag.Int("seeds", 6, "how many random histories to compare with the model of a queue")

type modelMessage struct {
	id, size    int
	priority    uint8
	persistent  bool
	redelivered bool
	tag         uint64
}

// queueModel is a classic priority queue with a length limit, written as simply as can be, beside the real one.
type queueModel struct {
	*app
	random         *rand.Rand
	limit          int
	published      int
	waiting, taken []modelMessage
	dropped        []modelMessage
}

func TestAQueueFollowsItsModelThroughRandomOperationsAndRestarts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*modelSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &queueModel{app: startApp(t), random: rand.New(rand.NewPCG(seed, 0)), limit: 40 + 100*int(seed%3)}
			m.mortalQueue("q", amqp.Table{"x-max-priority": 2, "x-max-length": m.limit})
			for range 300 {
				m.step()
				m.awaitCounts()
			}
			m.consume(len(m.waiting))
			for _, want := range m.dropped {
				m.compare(m.take("dead"), want)
			}
		})
	}
}

// awaitCounts waits, since more than a megabyte is dead-lettered in several turns.
func (m *queueModel) awaitCounts() {
	m.t.Helper()
	testenv.Eventually(m.t, fmt.Sprintf("%d are ready and %d dead", len(m.waiting), len(m.dropped)), func() bool {
		return m.ready("q") == len(m.waiting) && m.ready("dead") == len(m.dropped)
	})
}

func (m *queueModel) step() {
	switch roll := m.random.IntN(100); {
	case roll < 30:
		for range 1 + m.random.IntN(20) {
			m.publishOne()
		}
	case roll < 45 && len(m.waiting) > 0:
		m.delivered(m.take("q"))
	case roll < 60:
		m.consume(min(len(m.waiting), m.random.IntN(25)))
	case roll < 95 && len(m.taken) > 0:
		m.answer(m.random.IntN(len(m.taken)), m.random.IntN(4) == 0)
	case roll == 95:
		_, err := m.QueuePurge("q", false)
		m.must(err)
		m.waiting = nil
	case roll == 96 && len(m.taken)+len(m.waiting) <= m.limit:
		m.moveToAnotherBroker()
	case roll > 95:
		if len(m.taken)+len(m.waiting) > m.limit {
			// A stop need not wait for all of them to be dropped.
			m.must(m.Nack(0, true, true))
			m.requeue(m.taken)
			m.taken = nil
			m.awaitCounts()
		}
		planned := m.random.IntN(3) > 0
		if planned {
			m.handOver()
		} else {
			m.restart()
		}
		m.requeue(m.taken)
		lost := func(message modelMessage) bool { return !message.persistent && !planned }
		m.waiting, m.dropped, m.taken = slices.DeleteFunc(m.waiting, lost), slices.DeleteFunc(m.dropped, lost), nil
	}
}

// moveToAnotherBroker goes on with a restored backup, in which every message is flagged.
func (m *queueModel) moveToAnotherBroker() {
	m.sync()
	backup := m.backUp()
	m.must(m.broker.Close())
	m.app = m.emptyBroker()
	m.restore(backup, "")
	m.requeue(m.taken)
	m.taken = nil
	for _, messages := range [][]modelMessage{m.waiting, m.dropped} {
		for i := range messages {
			messages[i].redelivered = true
		}
	}
}

// publishOne mixes small bodies with large ones, of which a few fill the queue's share of memory.
func (m *queueModel) publishOne() {
	m.published++
	message := modelMessage{id: m.published, size: m.random.IntN(100), priority: uint8(m.random.IntN(3)), persistent: m.random.IntN(3) > 0}
	if m.random.IntN(16) == 0 {
		message.size = m.random.IntN(400 << 10)
	}
	sent := amqp.Publishing{MessageId: strconv.Itoa(message.id), Priority: message.priority, Body: message.body()}
	sent.DeliveryMode = amqp.Transient
	if message.persistent {
		sent.DeliveryMode = uint8(m.random.IntN(2)) * amqp.Persistent // or unset
	}
	m.post("", "q", sent)
	m.sync()
	m.insert(message)
}

func (message modelMessage) body() []byte {
	return bytes.Repeat([]byte{byte(message.id)}, message.size)
}

func (m *queueModel) insert(messages ...modelMessage) {
	m.waiting = append(m.waiting, messages...)
	slices.SortFunc(m.waiting, func(a, b modelMessage) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.id, b.id))
	})
	for len(m.waiting) > m.limit {
		m.drop(m.waiting[0])
		m.waiting = m.waiting[1:]
	}
}

func (m *queueModel) drop(messages ...modelMessage) {
	for _, message := range messages {
		message.redelivered = false
		m.dropped = append(m.dropped, message)
	}
}

func (m *queueModel) requeue(messages []modelMessage) {
	for i := range messages {
		messages[i].redelivered = true
	}
	m.insert(messages...)
}

func (m *queueModel) consume(count int) {
	if count == 0 {
		return
	}
	deliveries := m.prefetching(count).subscribe("q", nil)
	for range count {
		m.delivered(testenv.Receive(m.t, deliveries))
	}
	m.must(m.Cancel("q", false))
}

func (m *queueModel) delivered(d amqp.Delivery) {
	message := m.waiting[0]
	m.compare(d, message)
	message.tag = d.DeliveryTag
	m.waiting, m.taken = m.waiting[1:], append(m.taken, message)
}

func (m *queueModel) compare(d amqp.Delivery, want modelMessage) {
	m.t.Helper()
	m.equal("id, flag and whether the body is intact",
		[]any{d.MessageId, d.Redelivered, bytes.Equal(d.Body, want.body())}, []any{strconv.Itoa(want.id), want.redelivered, true})
}

func (m *queueModel) answer(last int, multiple bool) {
	first, tag := last, m.taken[last].tag
	if multiple {
		first = 0
	}
	answered := slices.Clone(m.taken[first : last+1])
	m.taken = slices.Delete(m.taken, first, last+1)
	switch m.random.IntN(3) {
	case 0:
		m.must(m.Ack(tag, multiple))
	case 1:
		m.must(m.Nack(tag, multiple, true))
		m.requeue(answered)
	default:
		m.must(m.Nack(tag, multiple, false))
		m.drop(answered...)
	}
}
