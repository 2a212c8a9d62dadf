package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

const (
	headerDeaths = "x-death"
	// annotationDied marks a message whose x-death the broker wrote. An x-death that a client sent is not trusted.
	annotationDied = "died"
	// annotationFailures is how many deliveries had failed when the message was dead-lettered.
	annotationFailures = "failures"
	// annotationTrail has the vhosts and queues that a message has died in since its last reject. An import strips
	// x-death, so this is what ends a cycle through several vhosts.
	annotationTrail = "trail"
)

// DeadLetterHistory reports whether this broker has dead-lettered a message, and after how many failed deliveries.
func DeadLetterHistory(m *message.Message) (died bool, failures uint32) {
	if m.Annotations.Get(annotationDied) == nil {
		return false, 0
	}
	n, _ := m.Annotations.Get(annotationFailures).Int()
	return true, uint32(n)
}

func withFailures(m *message.Message, failures uint8) *message.Message {
	noted := *m
	noted.Annotations = m.Annotations.With(annotationFailures, message.Int(int64(failures)))
	return &noted
}

// deaths is the content of x-death: an entry for each queue and reason, the latest first.
type deaths []message.Table

func deathField(death message.Table, name string) string {
	text, _ := death.Get(name).Text()
	return string(text)
}

// sinceReject gives the deaths since a client last rejected the message, and whether those are all of them.
func (d deaths) sinceReject() (unattended deaths, all bool) {
	if i := slices.IndexFunc(d, func(death message.Table) bool { return deathField(death, "reason") == queue.Rejected.String() }); i >= 0 {
		return d[:i], false
	}
	return d, true
}

// breakCycles removes the targets that would close a cycle with no reject in it. If the dead letter goes on by an
// import, it records its trail.
func (v *vhost) breakCycles(dead *message.Message, history deaths, to *targets) {
	unattended, all := history.sinceReject()
	var trail []message.Value
	if all {
		trail = slices.Collect(dead.Annotations.Get(annotationTrail).Items())
	}
	onTrail := func(vhost, queue string) bool {
		if len(trail) == 0 {
			return false
		}
		step := trailStep(vhost, queue)
		return slices.ContainsFunc(trail, func(taken message.Value) bool { return bytes.Equal(taken, step) })
	}
	closesCycle := func(q *liveQueue) bool {
		diedThere := func(death message.Table) bool { return deathField(death, "queue") == q.Name }
		return q.vhost == v && slices.ContainsFunc(unattended, diedThere) || onTrail(q.vhost.name, q.Name)
	}
	if to.own, to.imported = slices.DeleteFunc(to.own, closesCycle), slices.DeleteFunc(to.imported, closesCycle); len(to.imported) == 0 {
		return
	}
	for _, death := range unattended {
		if queue := deathField(death, "queue"); !onTrail(v.name, queue) {
			trail = append(trail, trailStep(v.name, queue))
		}
	}
	dead.Annotations = dead.Annotations.With(annotationTrail, message.Array(trail...))
}

func trailStep(vhost, queue string) message.Value {
	return message.Array(message.Text(vhost), message.Text(queue))
}

// recordDeath gives a copy of a message with one more death in its headers, and without its own TTL.
func recordDeath(m *message.Message, queue, reason string, at time.Time) (*message.Message, *message.Properties, deaths) {
	dead, properties := *m, m.Decoded()
	headers := properties.Headers
	summarize := func(prefix string) {
		headers = headers.Without(prefix+"queue", prefix+"reason", prefix+"exchange").
			Append(prefix+"queue", message.Text(queue)).
			Append(prefix+"reason", message.Text(reason)).
			Append(prefix+"exchange", message.Text(m.Exchange))
	}
	var history deaths
	if m.Annotations.Get(annotationDied) == nil {
		dead.Annotations = m.Annotations.With(annotationDied, message.Void())
		summarize("x-first-death-")
	} else {
		for item := range headers.Get(headerDeaths).Items() {
			death, _ := item.Table()
			history = append(history, death)
		}
	}
	summarize("x-last-death-")

	var latest message.Table
	same := func(d message.Table) bool {
		return deathField(d, "queue") == queue && deathField(d, "reason") == reason
	}
	if i := slices.IndexFunc(history, same); i >= 0 {
		count, _ := history[i].Get("count").Int()
		latest = history[i].With("count", message.Int(count+1))
		history = slices.Delete(history, i, i+1)
	} else {
		latest = firstDeath(m, &properties, queue, reason, at)
	}
	history = slices.Insert(history, 0, latest)

	items := make([]message.Value, len(history))
	for i, death := range history {
		items[i] = message.Nested(death)
	}
	properties.SetHeaders(headers.With(headerDeaths, message.Array(items...)))
	properties.Present &^= message.Expiration
	dead.Properties = properties.Encode()
	return &dead, &properties, history
}

func firstDeath(m *message.Message, properties *message.Properties, queue, reason string, at time.Time) message.Table {
	var keys []message.Value
	for _, key := range appendAnnotatedKeys([][]byte{m.RoutingKey}, m, headerCC) {
		keys = append(keys, message.Text(key))
	}
	death := message.Table{}.
		Append("count", message.Int(1)).
		Append("reason", message.Text(reason)).
		Append("queue", message.Text(queue)).
		Append("time", message.Time(at)).
		Append("exchange", message.Text(m.Exchange)).
		Append("routing-keys", message.Array(keys...))
	if properties.Has(message.Expiration) {
		death = death.Append("original-expiration", message.Text(properties.Expiration))
	}
	return death
}
