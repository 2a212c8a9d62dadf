package controllers_test

import (
	"strings"
	"testing"
	"time"
)

// awaitQuiet waits until the operator has left the namespace alone for a while.
func (w *world) awaitQuiet() {
	w.Helper()
	writes, since := 0, time.Now()
	w.await("two seconds without a write", true, func() any {
		if now := len(apiWrites.in(w.namespace)); now != writes {
			writes, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
}

func TestRefusedEditBacksOffAndCanBeCorrected(t *testing.T) {
	w := newWorld(t)
	must(w.channel().QueueDeclare("private", false, false, true, false, nil))
	w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: amq.direct, destination: q, routingKey: old").ready()
	binding.edit("destination: private").is("Rejected", "exclusive")
	w.awaitQuiet()
	binding.edit("destination: q, routingKey: new").ready()
	w.expect("bindings", "amq.direct new q", w.bindings())
}

func TestUserWhoseSecretIsRefusedBacksOff(t *testing.T) {
	w := newWorld(t)
	w.create("User", strings.Repeat("a", 238), "").is("Rejected", "Secret", "253")
	w.awaitQuiet()
}
