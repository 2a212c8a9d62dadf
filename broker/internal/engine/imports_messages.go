package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// What becomes of a message that an import has led to a queue.

// annotationPrivate names the vhost that a message's CC and BCC keys and its deaths belong to. They reveal that vhost's
// queues, and would route wrongly in any other. The message is stored once for all of its queues, so an importer strips
// them each time it reads the message.
const annotationPrivate = "private"

var (
	privateAnnotations = []string{headerCC, headerBCC, annotationDied, annotationFailures}
	privateHeaders     = []string{
		headerDeaths, arguments.ParkedReasonHeader,
		"x-first-death-queue", "x-first-death-reason", "x-first-death-exchange",
		"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange",
	}
)

// markPrivate is called for each message that an import matches.
func (v *vhost) markPrivate(m *message.Message, properties *message.Properties) {
	if hasAny(m.Annotations, privateAnnotations) || hasAny(properties.Headers, privateHeaders) {
		m.Annotations = m.Annotations.With(annotationPrivate, message.Text(v.name))
	}
}

func hasAny(table message.Table, names []string) bool {
	for name := range table.All() {
		if slices.Contains(names, string(name)) {
			return true
		}
	}
	return false
}

// visible gives a message as this vhost may see it: without what is private to another vhost.
func (v *vhost) visible(m *message.Message) *message.Message {
	if len(m.Annotations) == 0 {
		return m
	}
	return v.withoutPrivate(m)
}

func (v *vhost) withoutPrivate(m *message.Message) *message.Message {
	if owner, marked := m.Annotations.Get(annotationPrivate).Text(); !marked || string(owner) == v.name {
		return m
	}
	own, properties := *m, m.Decoded()
	own.Annotations = m.Annotations.Without(privateAnnotations...).Without(annotationPrivate)
	if hasAny(properties.Headers, privateHeaders) {
		properties.SetHeaders(properties.Headers.Without(privateHeaders...))
		own.Properties = properties.Encode()
	}
	return &own
}

// isGone reports whether an importer's queue has been deleted, or is about to be with its vhost.
func (q *liveQueue) isGone() bool { return q.deleted || q.vhost.deleted }

func (q *liveQueue) refusesImport(size int) bool {
	return q.Refuses(size) || q.vhost.isFullForImports() && !q.staysSmall(size)
}

// isFullForImports does not count parked messages, so that imports flow again once the consumers have caught up.
func (v *vhost) isFullForImports() bool {
	held := v.queues.Bytes()
	if v.maxBytes >= 0 && v.parking.queue != nil {
		held -= v.parking.queue.Bytes()
	}
	return v.maxBytes >= 0 && held >= v.maxBytes
}

// addsToDiskOveruse reports whether an imported message adds to a vhost that holds too much of the disk already.
func (q *liveQueue) addsToDiskOveruse(size int) bool {
	return q.vhost.overusesDisk.Load() && (q.Refuses(size) || !q.staysSmall(size))
}

// maxLagBytes is how far behind a queue's consumers may be for it to take imports in a full vhost.
const maxLagBytes = 1 << 20

// staysSmall reports whether the queue's consumers keep up, or the queue drops an old message for each new one.
func (q *liveQueue) staysSmall(size int) bool {
	return len(q.consumers) > 0 && q.Bytes()+(q.Depth.Messages())*queue.MessageOverhead < maxLagBytes ||
		q.Settings.DeadLetterExchange == nil && q.ExceedsLimits(1, int64(size)) && !q.Refuses(size)
}

// overflowImport handles a message that an importer's queue has no room for. Its publisher is not told, so it is parked
// even if it is transient.
func (q *liveQueue) overflowImport(m *message.Message, refusals uint8) {
	if q.isGone() {
		return
	}
	v := q.vhost
	m = v.visible(m)
	deadLettered := q.deadLettersOnOverflow() && !v.isFullForImports() && q.sendDeadLetter(m, queue.MaxLength, refusals) == ""
	if !deadLettered && !q.park(m, queue.MaxLength, ParkedTargetFull) {
		q.countDroppedImport()
	}
}

// countDroppedImport stores the count, since that is the only trace of the message that the importer gets.
func (q *liveQueue) countDroppedImport() {
	q.importsDropped++
	q.vhost.parking.saveLater(q)
	q.vhost.engine.imports.dropped.Add(1)
}
