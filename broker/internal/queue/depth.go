package queue

import (
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// FreeMetadataBytes is how much of a message's key, properties and annotations is not counted. Most
// have less, and then a queue's bytes are those of its bodies, which the store knows without reading any.
const FreeMetadataBytes = 256

// Empty reports whether the queue has no messages: ready, delayed or unacknowledged.
func (q *Messages) Empty() bool { return q.Depth.Messages() == 0 }

// Bytes is the size of all the queue's messages.
func (q *Messages) Bytes() int64 { return q.Depth.Bytes() + q.metadataBytes }

// ExceedsLimits reports whether the queue would be over a length limit with so much more in it.
func (q *Messages) ExceedsLimits(messages, bytes int64) bool {
	s := &q.Settings
	if s.DeadLetterAtLeastOnce {
		messages += int64(q.deadLetters.Len())
	}
	return s.MaxLength >= 0 && q.Depth.Waiting()+messages > s.MaxLength ||
		s.MaxLengthBytes >= 0 && q.Depth.WaitingBytes()+bytes > s.MaxLengthBytes
}

// Overflows reports whether the queue has to drop its head.
func (q *Messages) Overflows() bool {
	return q.ExceedsLimits(0, 0) && q.Settings.Overflow == arguments.DropHead
}

// Refuses reports whether the queue's overflow mode turns away a body of that size.
func (q *Messages) Refuses(size int) bool {
	if q.Type.ReopenPercent > 0 {
		return q.updateFull() && q.Settings.Overflow != arguments.DropHead
	}
	return q.ExceedsLimits(1, int64(size)) && q.Settings.Overflow != arguments.DropHead
}

func (q *Messages) updateFull() bool {
	percent := q.Type.ReopenPercent
	above := func(amount, limit int64) bool { return limit >= 0 && amount > limit/100*percent+limit%100*percent/100 }
	q.full = q.ExceedsLimits(0, 0) ||
		q.full && (above(q.Depth.Waiting(), q.Settings.MaxLength) || above(q.Depth.WaitingBytes(), q.Settings.MaxLengthBytes))
	return q.full
}

// Count adds to a counter of the queue and of its vhost.
func (q *Messages) Count(c stats.Counter, n int) {
	now := q.group.Batch.Now
	q.Meter.Count(now, c, n)
	q.group.Meter.Count(now, c, n)
}

// ChangeConsumers counts consumers that have come or gone.
func (q *Messages) ChangeConsumers(n int64) {
	q.Depth.Consumers += n
	q.group.Depth.Consumers += n
}

// ChangeUnacked counts deliveries that now wait for their acknowledgement, or no longer do.
func (q *Messages) ChangeUnacked(messages, bytes int64) {
	own, all := &q.Depth, &q.group.Depth
	own.Unacked, own.UnackedBytes = own.Unacked+messages, own.UnackedBytes+bytes
	all.Unacked, all.UnackedBytes = all.Unacked+messages, all.UnackedBytes+bytes
	q.Count(stats.UnackedChange, int(messages))
}

func (q *Messages) changeReady(messages, bytes int64) {
	own, all := &q.Depth, &q.group.Depth
	own.Ready, own.ReadyBytes = own.Ready+messages, own.ReadyBytes+bytes
	all.Ready, all.ReadyBytes = all.Ready+messages, all.ReadyBytes+bytes
	q.Count(stats.ReadyChange, int(messages))
}

func (q *Messages) changeDelayed(messages, bytes int64) {
	own, all := &q.Depth, &q.group.Depth
	own.Delayed, own.DelayedBytes = own.Delayed+messages, own.DelayedBytes+bytes
	all.Delayed, all.DelayedBytes = all.Delayed+messages, all.DelayedBytes+bytes
}

func (q *Messages) changeMetadata(bytes int64) {
	q.metadataBytes += bytes
	q.group.metadataBytes += bytes
}

// releaseMetadata follows messages that have left the queue for good. An entry does not know the size
// of its metadata, so each takes the queue's mean with it.
func (q *Messages) releaseMetadata(messages int64) {
	if q.metadataBytes > 0 && messages > 0 {
		left := q.Depth.Messages()
		q.changeMetadata(q.metadataBytes/(left+messages)*left - q.metadataBytes)
	}
}
