package controllers_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/testenv"
)

// attempts has the times at which the operator has tried something.
type attempts struct {
	mu    sync.Mutex // guards times
	times []time.Time
}

func (a *attempts) add() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times = append(a.times, time.Now())
}

// awaitBackoff waits for a retry that comes a second or more after the try before it. A tight loop has made many by then.
func (a *attempts) awaitBackoff(t *testing.T) {
	t.Helper()
	var count int
	testenv.Eventually(t, "a retry comes after a pause", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		count = len(a.times)
		return count >= 4 && a.times[count-1].Sub(a.times[count-2]) >= time.Second
	})
	if count > 15 {
		t.Errorf("it was tried %d times before the first pause", count)
	}
}

func TestRefusedEditBacksOffAndCanBeCorrected(t *testing.T) {
	w := newWorld(t)
	must(w.channel().QueueDeclare("private", false, false, true, false, nil))
	w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: amq.direct, destination: q, routingKey: old").ready()
	var binds attempts
	countBinds := func(data []byte) []byte {
		if text := string(data); strings.Contains(text, `"destination":"private"`) && strings.Contains(text, `"old":`) || strings.Contains(text, "\x07private\x0aamq.direct") {
			binds.add() // Warren's swap over HTTP, or a plain queue.bind
		}
		return data
	}
	for _, p := range []*proxy{w.amqpProxy, w.httpProxy} {
		p.adjust(func() { p.edit = countBinds })
	}
	binding.edit("destination: private").is("Rejected", "exclusive")
	binds.awaitBackoff(t)
	binding.edit("destination: q, routingKey: new").ready()
	w.expect("bindings", "amq.direct new q", w.bindings())
}

func TestUserWhoseSecretIsRefusedBacksOff(t *testing.T) {
	w := newWorld(t)
	var creates attempts
	apiWrites.refuse.Store(w.namespace, func(line string) bool {
		if strings.HasSuffix(line, "/secrets") {
			creates.add()
		}
		return false
	})
	w.create("User", strings.Repeat("a", 238), "").is("Rejected", "Secret", "253")
	creates.awaitBackoff(t)
}
