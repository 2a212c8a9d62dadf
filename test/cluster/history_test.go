package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// id names a message. A publisher numbers its messages from zero, and sends one twice only to a queue that deduplicates.
type id struct{ publisher, number uint32 }

const idBytes = 8

func (m id) body() []byte {
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, m.publisher), m.number)
	return bytes.Repeat(head, 1+int(m.number%256))
}

// fate is what became of one message.
type fate struct {
	connection                     int
	confirmed, delivered, unmarked bool
	// seen is the count of all deliveries when this message first came.
	seen int
}

// history is all that clients saw.
type history struct {
	mu   sync.Mutex // guards the rest
	sent map[uint32][]fate
	// firsts has each message when it was first delivered.
	firsts                         []id
	confirms, deliveries, repeated int
	faults                         []string
	// copies has which of a publisher's tries has been delivered, by the message's body.
	copies map[string]int64
	// offsets has the id of the stream's message at each.
	offsets []string
}

func newHistory() *history { return &history{sent: map[uint32][]fate{}, copies: map[string]int64{}} }

func (h *history) send(publisher uint32, connection int) id {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sent[publisher] = append(h.sent[publisher], fate{connection: connection})
	return id{publisher, uint32(len(h.sent[publisher]) - 1)}
}

func (h *history) confirm(m id) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sent[m.publisher][m.number].confirmed = true
	h.confirms++
}

func (h *history) confirmed() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.confirms
}

// now is a clock that counts deliveries.
func (h *history) now() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.deliveries
}

// deliver is for a queue's only consumer.
func (h *history) deliver(body []byte, redelivered bool) {
	h.note(body, redelivered, math.MaxInt, true)
}

// deliverShared is for one of several consumers, whose notes may come in another order than the
// broker's deliveries. This one cannot have been made before asked.
func (h *history) deliverShared(body []byte, redelivered bool, asked int) {
	h.note(body, redelivered, asked, false)
}

// deliverTimed is for the only consumer of a queue that delays and deduplicates.
func (h *history) deliverTimed(body []byte, redelivered bool, copied int64, untilDue time.Duration) {
	h.note(body, redelivered, math.MaxInt, false)
	h.mu.Lock()
	defer h.mu.Unlock()
	name := string(body[:min(len(body), idBytes)])
	if untilDue > 0 {
		h.faults = append(h.faults, fmt.Sprintf("early: %x by %v", name, untilDue))
	}
	if first, seen := h.copies[name]; seen && first != copied {
		h.faults = append(h.faults, fmt.Sprintf("doubled: %x", name))
	}
	h.copies[name] = copied
}

func (h *history) note(body []byte, redelivered bool, asked int, ordered bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deliveries++
	var m id
	if len(body) >= idBytes {
		m = id{binary.BigEndian.Uint32(body), binary.BigEndian.Uint32(body[4:])}
	}
	if int(m.number) >= len(h.sent[m.publisher]) || !bytes.Equal(body, m.body()) {
		h.faults = append(h.faults, fmt.Sprintf("invented: %.32x", body))
		return
	}
	f := &h.sent[m.publisher][m.number]
	if !f.delivered {
		if f.delivered, f.seen = true, h.deliveries; ordered {
			h.firsts = append(h.firsts, m)
		}
	} else if h.repeated++; !redelivered && (f.unmarked || f.seen <= asked) {
		h.faults = append(h.faults, fmt.Sprintf("repeated without the mark: %v", m))
	}
	f.unmarked = f.unmarked || !redelivered
}

// check gives each broken promise. Order is promised within a connection, and among confirmed
// messages: what was under way on a connection that the publisher gave up may come at any time.
func (h *history) check() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	faults := slices.Clone(h.faults)
	type stream struct {
		publisher  uint32
		connection int
	}
	next := map[stream]uint32{}
	for _, m := range h.firsts {
		f := h.sent[m.publisher][m.number]
		streams := []stream{{m.publisher, f.connection}}
		if f.confirmed {
			streams = append(streams, stream{m.publisher, -1})
		}
		for _, s := range streams {
			if m.number < next[s] {
				faults = append(faults, fmt.Sprintf("out of order: %v after %d", m, next[s]-1))
			}
			next[s] = max(next[s], m.number+1)
		}
	}
	for publisher, fates := range h.sent {
		for number, f := range fates {
			if f.confirmed && !f.delivered {
				faults = append(faults, fmt.Sprintf("lost: %v", id{publisher, uint32(number)}))
			}
		}
	}
	return faults
}

func TestTheCheckerNamesEachBrokenPromise(t *testing.T) {
	type delivery struct {
		body        []byte
		redelivered bool
	}
	first, second := id{1, 0}.body(), id{1, 1}.body()
	for want, deliveries := range map[string][]delivery{
		"":                          {{first, false}, {second, false}, {first, true}},
		"lost":                      {{second, false}},
		"invented":                  {{first, false}, {second, false}, {id{1, 2}.body(), false}},
		"out of order":              {{second, false}, {first, true}},
		"repeated without the mark": {{first, false}, {second, false}, {first, false}},
	} {
		h := newHistory()
		h.confirm(h.send(1, 0))
		h.confirm(h.send(1, 1))
		for _, d := range deliveries {
			h.deliver(d.body, d.redelivered)
		}
		if got, _, _ := strings.Cut(strings.Join(h.check(), "\n"), ":"); got != want {
			t.Errorf("the checker says %q, want %q", h.check(), want)
		}
	}
}

func TestTheCheckerBlamesAnUnmarkedRepeatOnlyIfItWasTheLaterDelivery(t *testing.T) {
	for asked, want := range []int{0, 1} {
		h := newHistory()
		m := h.send(1, 0)
		h.deliverShared(m.body(), true, 0)
		if h.deliverShared(m.body(), false, asked); len(h.check()) != want {
			t.Errorf("of a delivery that was asked for at %d, the checker says %q", asked, h.check())
		}
	}
}

func TestTheCheckerNamesAnEarlyAndADoubledMessage(t *testing.T) {
	h := newHistory()
	m := h.send(1, 0)
	h.deliverTimed(m.body(), false, 1, 0)
	h.deliverTimed(m.body(), true, 1, time.Millisecond)
	h.deliverTimed(m.body(), true, 2, 0)
	if got := h.check(); len(got) != 2 || !strings.HasPrefix(got[0], "early") || !strings.HasPrefix(got[1], "doubled") {
		t.Errorf("the checker says %q", got)
	}
}
