package engine

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

func (r *rig) browseAll(t *testing.T, queue string, selection Selection, perStep int) (all []BrowsedMessage) {
	t.Helper()
	for {
		found, progress, err := r.connection.Browse(queue, selection, perStep)
		must(t, err)
		if all, selection.Cursor = append(all, found...), progress.Next; progress.Next == "" {
			return all
		}
	}
}

func (r *rig) transferAll(queue string, transfer Transfer) (sum Transferred, err error) {
	for transfer.Limit = math.MaxInt64; ; {
		step, err := r.connection.Transfer(queue, transfer)
		sum.Sent, sum.Unroutable, sum.Refused = sum.Sent+step.Sent, sum.Unroutable+step.Unroutable, sum.Refused+step.Refused
		if transfer.Cursor = step.Next; err != nil || step.Next == "" {
			return sum, err
		}
	}
}

// letter is what queueModel knows of a message.
type letter struct {
	body                    string
	priority                uint8
	arrival                 int
	persistent, redelivered bool
	id                      string // once it has been browsed
}

// queueModel is a queue as a plain list, beside the real one.
type queueModel struct {
	*testing.T
	*rig
	random   *rand.Rand
	arrivals int
	ready    []*letter
	held     map[uint64]*letter
	moved    []string
}

func (m *queueModel) add(l letter) {
	m.arrivals++
	l.arrival, l.redelivered, l.id = m.arrivals, false, ""
	m.ready = append(m.ready, &l)
}

func (m *queueModel) sort() {
	slices.SortFunc(m.ready, func(a, b *letter) int { return (int(b.priority)-int(a.priority))<<32 + a.arrival - b.arrival })
}

func (m *queueModel) publish() {
	for range m.random.IntN(30) {
		l := letter{priority: uint8(m.random.IntN(3)), persistent: m.random.IntN(2) == 0}
		l.body = fmt.Sprintf("%d colour%d %s", m.arrivals, m.random.IntN(3), strings.Repeat("x", m.random.IntN(1<<m.random.IntN(15))))
		properties := message.Properties{Present: message.DeliveryMode | message.Priority, DeliveryMode: 1, Priority: l.priority}
		if l.persistent {
			properties.DeliveryMode = message.Persistent
		}
		_, _, err := m.session.Publish([]Publication{{Message: message.Message{RoutingKey: []byte("q"), Properties: properties.Encode(), Body: []byte(l.body)}}})
		must(m.T, err)
		m.add(l)
	}
}

func (m *queueModel) get() {
	for range min(m.random.IntN(10), len(m.ready)) {
		want := m.ready[0]
		found, err := m.session.Get("q", false, func(d *Delivery, _ int64) {
			if m.held[d.Tag] = want; string(d.Message.Body) != want.body || d.Redelivered != want.redelivered {
				m.Errorf("got %.20s, redelivered %t; want %.20s, %t", d.Message.Body, d.Redelivered, want.body, want.redelivered)
			}
		})
		if m.ready = m.ready[1:]; err != nil || !found {
			m.Fatalf("get found nothing: %v", err)
		}
	}
}

func (m *queueModel) settle() {
	for tag := range m.client.lastTag + uint64(m.arrivals)*4 {
		if l := m.held[tag]; l != nil && m.random.IntN(3) > 0 {
			disposition := []Disposition{Accept, Requeue}[m.random.IntN(2)]
			must(m.T, m.session.Settle(Settlement{Tag: tag, Disposition: disposition}))
			if delete(m.held, tag); disposition == Requeue {
				l.redelivered, m.ready = true, append(m.ready, l)
			}
		}
	}
}

func (m *queueModel) transfer() {
	m.compare()
	var t Transfer
	chosen := func(*letter) bool { return true }
	switch m.random.IntN(5) {
	case 0:
	case 1, 2:
		t.Contains = fmt.Sprint("colour", m.random.IntN(3))
		chosen = func(l *letter) bool { return strings.Contains(l.body, t.Contains) }
	default:
		t.IDs = []string{}
		for _, i := range m.random.Perm(len(m.ready))[:min(len(m.ready), m.random.IntN(20))] {
			t.IDs = append(t.IDs, m.ready[i].id)
		}
		chosen = func(l *letter) bool { return slices.Contains(t.IDs, l.id) }
	}
	to := []string{"other", "other", "q"}[m.random.IntN(3)]
	t.To.Queue, t.Copy = &to, to == "other" && m.random.IntN(4) == 0
	sum, err := m.transferAll("q", t)
	must(m.T, err)
	sent := slices.DeleteFunc(slices.Clone(m.ready), func(l *letter) bool { return !chosen(l) })
	if sum.Sent != int64(len(sent)) {
		m.Fatalf("sent %d, want %d", sum.Sent, len(sent))
	}
	if !t.Copy {
		m.ready = slices.DeleteFunc(m.ready, chosen)
	}
	for _, l := range sent {
		if to == "q" {
			m.add(*l)
		} else {
			m.moved = append(m.moved, l.body)
		}
	}
}

// compare also learns each message's id, and holds the queue to it from then on.
func (m *queueModel) compare() {
	found := m.browseAll(m.T, "q", Selection{}, 1+m.random.IntN(50))
	if len(found) != len(m.ready) {
		m.Fatalf("browsed %d messages, want %d", len(found), len(m.ready))
	}
	for i, l := range m.ready {
		w := found[i]
		if string(w.Message.Body) != l.body || l.id != "" && w.ID != l.id || w.Redelivered != l.redelivered {
			m.Fatalf("message %d is %s %.20s, redelivered %t; want %s %.20s, %t", i, w.ID, w.Message.Body, w.Redelivered, l.id, l.body, l.redelivered)
		}
		l.id = w.ID
	}
}

func (m *queueModel) finish() {
	others := m.browseAll(m.T, "other", Selection{}, 1000)
	if !slices.EqualFunc(others, m.moved, func(w BrowsedMessage, body string) bool { return string(w.Message.Body) == body }) {
		m.Fatalf("the destination has %d messages, which are not the %d that were sent, in their order", len(others), len(m.moved))
	}
	purged, err := m.connection.PurgeQueue("other")
	if must(m.T, err); purged != int64(len(m.moved)) {
		m.Fatalf("the destination counts %d messages, want %d", purged, len(m.moved))
	}
	for _, l := range m.held {
		l.redelivered, m.ready = true, append(m.ready, l)
	}
	must(m.T, m.handOver())
	for _, l := range m.ready {
		l.id = ""
	}
	m.held, m.moved = map[uint64]*letter{}, nil
	m.sort()
}

func TestBrowsingAndMovingAgreeWithAPlainList(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &queueModel{T: t, random: rand.New(rand.NewPCG(seed, 1)), held: map[uint64]*letter{}}
			options, cache := store.Options{FS: simfs.New(seed), SegmentBytes: 256 << 10}, []int64{0, 256 << 10, 32 << 20}[seed%3]
			for range 3 {
				var err error
				m.rig, err = openRig("", options, caching(cache))
				must(t, err)
				m.declare(t, "q", map[string]any{"x-max-priority": 2})
				m.declare(t, "other", nil)
				for range 40 {
					[]func(){m.publish, m.publish, m.get, m.get, m.settle, m.transfer, m.compare}[m.random.IntN(7)]()
					m.sort()
				}
				m.finish()
			}
		})
	}
}

func TestAPowerCutLeavesEachMovedMessageInExactlyOneQueue(t *testing.T) {
	const messages = 3 * queue.MaxScanMessages
	for seed := range uint64(12) {
		fs := simfs.New(seed)
		options := store.Options{FS: fs, OnFailure: func(error) {}}
		r, err := openRig("", options, caching(1<<20))
		must(t, err)
		r.declare(t, "from", nil)
		r.declare(t, "to", nil)
		batch := make([]Publication, messages)
		for i := range batch {
			batch[i] = publication("", "from", message.Persistent, fmt.Appendf(nil, "%d", i))
		}
		_, commit, err := r.session.Publish(batch)
		must(t, err)
		must(t, r.engine.Wait(commit))

		var syncs atomic.Uint64
		fs.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Sync && syncs.Add(1) == 1+seed%3 {
				fs.CutPower()
			}
			return nil
		})
		if _, err := r.transferAll("from", Transfer{To: Destination{Queue: new("to")}}); err == nil {
			t.Fatal("the move outlived the power cut")
		}
		_ = r.close() // its files are gone
		fs.Intercept(nil)

		r, err = openRig("", options, caching(1<<20))
		must(t, err)
		all := slices.Concat(r.browseAll(t, "to", Selection{}, messages), r.browseAll(t, "from", Selection{}, messages))
		if !slices.EqualFunc(all, batch, func(w BrowsedMessage, p Publication) bool { return bytes.Equal(w.Message.Body, p.Message.Body) }) {
			t.Fatalf("seed %d: the two queues have %d messages, which are not the %d that were published", seed, len(all), messages)
		}
		must(t, r.close())
	}
}

func TestOneStepLooksAtABoundedPartOfAQueue(t *testing.T) {
	for name, c := range map[string]struct{ messages, size, most int }{
		"small messages": {3 * queue.MaxScanMessages, 1, queue.MaxScanMessages},
		"large messages": {60, 100 << 10, queue.MaxScanBytes/(100<<10) + 2},
	} {
		r := startRig(t)
		r.declare(t, "q", nil)
		for range c.messages {
			_, _, err := r.session.Publish([]Publication{publication("", "q", message.Persistent, make([]byte, c.size))})
			must(t, err)
		}
		scanned := int64(0)
		for selection := (Selection{Contains: "nowhere"}); scanned == 0 || selection.Cursor != ""; {
			_, progress, err := r.connection.Browse("q", selection, 1)
			if must(t, err); progress.Scanned > int64(c.most) || progress.Scanned == 0 {
				t.Fatalf("%s: a step looked at %d, want 1 to %d", name, progress.Scanned, c.most)
			}
			selection.Cursor, scanned = progress.Next, scanned+progress.Scanned
		}
		if scanned != int64(c.messages) {
			t.Errorf("%s: all steps looked at %d, want %d", name, scanned, c.messages)
		}
	}
}

func FuzzIDsAndCursors(f *testing.F) {
	r, err := openRig("", store.Options{FS: simfs.New(0)}, caching(0))
	if err != nil {
		f.Fatal(err)
	}
	defer r.close()
	if _, err := r.connection.DeclareQueue(catalog.Queue{Name: "q", Durable: true}); err != nil {
		f.Fatal(err)
	}
	p := publication("", "q", message.Persistent, []byte("body"))
	if _, _, err := r.session.Publish([]Publication{p, p, p}); err != nil {
		f.Fatal(err)
	}
	first, _, _ := r.connection.Browse("q", Selection{}, 1)
	epoch, _, _ := strings.Cut(first[0].ID, "-")
	for _, seed := range []string{"-0-1", "-0-0", "-0-2-3", "-0-18446744073709551615", "-0-18446744073709551615-18446744073709551615", "-300-1", "x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		text := epoch + rest
		found, _, err := r.connection.Browse("q", Selection{IDs: []string{text}}, 10)
		if err != nil && KindOf(err) != Precondition || len(found) > 1 || len(found) == 1 && found[0].ID != text {
			t.Errorf("the id %q gave %v, %v", text, found, err)
		}
		if found, _, err = r.connection.Browse("q", Selection{Cursor: text}, 10); err != nil && KindOf(err) != Precondition || len(found) > 3 {
			t.Errorf("the cursor %q gave %v, %v", text, found, err)
		}
	})
}
