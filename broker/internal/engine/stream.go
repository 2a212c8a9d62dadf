package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// A stream is a queue whose messages stay. Its consumers take turns in the round robin like any others, but each is
// sent what is at its own place. The disk is read with no lock held: see stream_reads.go. The places of named consumers
// are in stream_positions.go.

// streamFormat is the first storage format that has streams.
const streamFormat = 2

// streamState is what the engine has of a queue that is a stream.
type streamState struct {
	named map[string]*streamReader
	// unsaved has the named readers that have moved in this critical section.
	unsaved []*streamReader
	// atEnd has the consumers that wait for a message past awaitedEnd. The commit of awaitedCommit brings one.
	atEnd         blockedConsumers
	awaitedEnd    uint64
	awaitedCommit CommitIndex
	reads         map[queue.PageKey]*pageRead
	// trimming says that a trim is under way. None begins before nextTrim.
	trimming bool
	nextTrim int64
}

// streamReader is the place of one consumer or, if it has a name, of all that give it. Only the first of those is sent messages.
type streamReader struct {
	*queue.Reader
	name      string
	consumers []*Consumer
	// unacked counts its deliveries, also those of consumers that have ended.
	unacked int
	// saved is the offset that the store has for it, unless it is forgotten.
	saved              uint64
	unsaved, forgotten bool
}

// openStream must follow whatever gives a queue its place in the store.
func (q *liveQueue) openStream(base uint64) {
	if q.IsStream() {
		q.OpenStream(base)
		q.stream = &streamState{named: map[string]*streamReader{}, reads: map[queue.PageKey]*pageRead{}}
	}
}

// refuseInStream is for what would take messages out of one.
func (q *liveQueue) refuseInStream(what string) error {
	if q.Stream == nil {
		return nil
	}
	return refuse(Unsupported, "%s not supported by stream queues: %s keeps its messages until its retention ends", what, q.describe())
}

// checkStreamConsumer has RabbitMQ's rules, which keep a client from being sent a whole stream at once.
func (s *Session) checkStreamConsumer(q *liveQueue, sub *Subscription) error {
	switch {
	case sub.FlowControl != nil:
		return nil
	case s.prefetch == 0:
		return refuse(Precondition, "consumer prefetch count is not set for stream %s", q.describe())
	case sub.NoAck:
		return refuse(Unsupported, "automatic acknowledgement not supported by stream %s", q.describe())
	}
	return nil
}

// prepareReader finds where a consumer starts, and has the place of a new name committed. It gives up the lock for both.
// The stream is nil if the queue is none, or if the consumer is about to be refused.
func (s *Session) prepareReader(sub *Subscription) (stream *queue.Stream, offset uint64, err error) {
	v := s.connection.vhost
	q, refused := s.connection.queue(auth.Read, sub.Queue)
	if refused != nil || q.Stream == nil {
		return nil, 0, nil
	}
	settings, invalid := arguments.ParseConsumer(sub.Arguments.Map(), q.Type)
	if _, refused = s.queueToConsume(*sub); refused != nil || invalid != nil {
		return nil, 0, nil
	}
	stream, seek, name := q.Stream, q.Stream.Seek(settings.Stream.Start), settings.Stream.Name
	if closed := v.unlockWhile(func(sectionResult) { offset, err = seek() }); closed != nil || err != nil {
		return nil, 0, cmp.Or(closed, q.unreadable(err))
	}
	if name == "" || q.deleted || q.Stream != stream || q.stream.named[name] != nil {
		return stream, offset, nil
	} else if _, err := q.namedReader(name, offset); err != nil {
		return nil, 0, err
	}
	closed := v.unlockWhile(func(ended sectionResult) { err = v.engine.Wait(ended.commit) })
	return stream, offset, cmp.Or(closed, err)
}

// joinStream gives a new consumer its reader. A new reader starts at that offset.
func (c *Consumer) joinStream(wants arguments.StreamConsumer, offset uint64) (err error) {
	q := c.queue
	if c.wants = &wants; wants.Name == "" {
		c.reader = &streamReader{Reader: q.Stream.NewReader(offset)}
	} else if c.reader, err = q.namedReader(wants.Name, offset); err != nil {
		return err
	}
	at := len(c.reader.consumers)
	for at > 0 && c.reader.consumers[at-1].onProbation { // they would have made way for it
		at--
	}
	c.reader.consumers = slices.Insert(c.reader.consumers, at, c)
	return nil
}

func (c *Consumer) leaveStream() {
	r := c.reader
	if r.consumers = slices.DeleteFunc(r.consumers, func(other *Consumer) bool { return other == c }); len(r.consumers) == 0 {
		r.Release()
	} else {
		r.consumers[0].markReady()
	}
}

// makeWay puts a consumer that has timed out behind the others with its name.
func (c *Consumer) makeWay() {
	c.leaveStream()
	c.reader.consumers = append(c.reader.consumers, c)
}

// isStandbyReader reports whether another consumer with its name is being served, or has yet to settle what it was sent.
func (c *Consumer) isStandbyReader() bool {
	return c.reader.consumers[0] != c || c.reader.unacked > c.unacked
}

// dispatchStream is dispatch for a stream. It reports whether it has used its quota.
func (q *liveQueue) dispatchStream() (unfinished bool) {
	s := q.stream
	if q.deleted || q.vhost.closed != nil {
		return false
	}
	defer q.savePositions()
	q.trimIfDue()
	q.wakeConsumersAtEnd()
	for consumers := q.readyRoundRobin(); consumers != nil; consumers = q.readyRoundRobin() {
		if !q.hasQuota() {
			return true
		} else if (*consumers.consumers.At(0)).deliverFromStream() {
			consumers.next()
		} else {
			consumers.consumers.Pop().inRoundRobin = false
		}
	}
	if s.atEnd.waiting.Len() > 0 {
		q.dispatchAfter(s.awaitedCommit)
	}
	return false
}

// wakeConsumersAtEnd does so if more has been committed since they came to the end.
func (q *liveQueue) wakeConsumersAtEnd() {
	s := q.stream
	var end uint64
	if end, s.awaitedCommit = q.Stream.Committed(); end != s.awaitedEnd {
		s.awaitedEnd = end
		s.atEnd.unblock()
	}
}

// deliverFromStream takes one step. If it reports false the consumer waits: for a new message, a page or the budget.
func (c *Consumer) deliverFromStream() bool {
	q, r := c.queue, c.reader
	e, m, found := r.Next(c.wants)
	switch found {
	case queue.AtEnd:
		q.stream.atEnd.add(c)
		return false
	case queue.NeedsPage:
		c.awaitPage()
		return false
	case queue.PassedOver:
		q.vhost.Work += queue.MessageWork
		q.noteMoved(r)
	case queue.Wanted:
		q.vhost.Work += min(m.Size(), maxDeliveryWork)
		c.deliver(&e, q.vhost.visible(m), c.settlesOnSending(m))
	}
	return true
}

// maxDeliveryWork is what a large body counts for, which is not copied.
const maxDeliveryWork = 64 << 10

// noteSent takes the place of what a queue does with an entry that has been sent.
func (c *Consumer) noteSent(e *queue.Entry, settled bool) {
	if settled {
		c.reader.Settle(e)
		c.queue.noteMoved(c.reader)
	} else {
		c.reader.unacked++
		c.queue.vhost.streamUnacked++
	}
}

// settleInStream takes the place of what a queue does with a settled entry. As in RabbitMQ, a consumer without a name
// is not sent a message twice, whatever it says.
func (c *Consumer) settleInStream(e *queue.Entry, disposition Disposition) {
	q, r := c.queue, c.reader
	q.vhost.streamUnacked--
	if r.unacked--; q.deleted || q.vhost.closed != nil {
		return
	}
	if disposition == Accept {
		c.session.count(&q.Meter, stats.Acknowledged, 1)
	}
	requeues := r.name != "" && disposition != Accept && disposition != Reject
	if requeues {
		r.Requeue(e)
		q.markDirty()
	} else {
		r.Settle(e)
		q.noteMoved(r)
	}
	if len(r.consumers) > 0 {
		if requeues && r.consumers[0].blockedIn == &q.stream.atEnd {
			q.stream.atEnd.unblock()
		}
		r.consumers[0].markReady()
	}
}

// abandonInStream is for a message that has made a protocol panic. It cannot be parked, so the consumer stays before it.
func (c *Consumer) abandonInStream(e *queue.Entry, cause any) {
	c.queue.logPanic("a message of a stream could not be delivered", cause)
	c.reader.Requeue(e)
	c.session.connection.congested = true
	c.session.connection.client.Disconnect(refuse(Unavailable, "a message of %s could not be delivered; see the broker's log", c.queue.describe()))
}
