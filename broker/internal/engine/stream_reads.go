package engine

import (
	"fmt"
	"runtime"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine/cpushare"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// trimInterval is the least time, in milliseconds, between two trims of one stream.
const trimInterval = 100

// readSlots bounds how many reads of streams are under way in the whole broker, and so the memory that they take.
type readSlots struct {
	// old is for those that may wait for the disk, or go on for long. They leave half of the processors to everything else.
	recent, old chan struct{}
}

func newReadSlots() readSlots {
	processors := runtime.GOMAXPROCS(0)
	return readSlots{make(chan struct{}, processors), make(chan struct{}, max(processors/2, 1))}
}

// inBackground calls read with no lock held, and then apply in a critical section, unless the stream has ended meanwhile.
func (q *liveQueue) inBackground(slots chan struct{}, turn cpushare.Turn, read func() error, apply func(error), after func()) {
	v, s := q.vhost, q.stream
	v.engine.workers.Go(func() {
		defer after()
		defer turn.End()
		slots <- struct{}{}
		defer func(began time.Time) {
			turn.Rest(time.Since(began))
			<-slots
		}(time.Now())
		if v.engine.stopping.Load() {
			return
		}
		err := q.catchPanic(read)
		_ = q.catchPanic(func() error {
			return v.run(nil, func(*vhost) error { // a closed vhost delivers nothing
				if q.stream == s && !q.deleted {
					apply(err)
				}
				return nil
			})
		})
	})
}

// catchPanic makes a panic an error, so that the read is tried again like any that has failed.
func (q *liveQueue) catchPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			q.logPanic("a queue could not be read", cause)
			err = fmt.Errorf("%v", cause)
		}
	}()
	return work()
}

// pageRead is a page that is being read, and the consumers that wait for it.
type pageRead struct {
	page    *queue.Page
	waiting blockedConsumers
}

// awaitPage has the page read that the consumer lacks, unless another has asked for the same.
func (c *Consumer) awaitPage() {
	q, key := c.queue, c.reader.MissingPage()
	read := q.stream.reads[key]
	if read == nil {
		release := func() {}
		if budget := q.vhost.budgetFor(int32(key.Large)); budget != nil {
			if !budget.Reserve(c, key.Large, nil, c.dispatchNow) {
				return
			}
			release = func() { budget.Release(key.Large) }
		}
		read = q.startPageRead(key, release)
	}
	read.waiting.add(c)
}

// dispatchNow is the retry of a Reserve.
func (c *Consumer) dispatchNow() {
	_ = c.queue.vhost.run(nil, func(*vhost) error { c.markReady(); return nil }) // a closed vhost delivers nothing
}

func (q *liveQueue) startPageRead(key queue.PageKey, after func()) *pageRead {
	read, slots := &pageRead{page: q.Stream.NewPage(key)}, q.vhost.engine.readSlots.recent
	var turn cpushare.Turn
	if e := q.vhost.engine; !read.page.IsRecent() {
		if slots, turn = e.readSlots.old, e.processors.BeginRead(q.vhost.Now); turn.Rests {
			read.page.Shorten()
		}
	}
	q.stream.reads[key] = read
	q.inBackground(slots, turn, read.page.Read, func(err error) {
		if delete(q.stream.reads, key); err == nil {
			q.deliverPage(read)
			return
		}
		_ = q.ReadFailed(err) // its retry wakes the consumers at the end too
		read.waiting.moveTo(&q.stream.atEnd)
	}, after)
	return read
}

// deliverPage gives each waiting consumer its turn before it takes back a page that there is no room to keep.
func (q *liveQueue) deliverPage(read *pageRead) {
	var readers []*streamReader
	for i := range read.waiting.waiting.Len() {
		if c := *read.waiting.waiting.At(i); !c.cancelled {
			c.reader.Hold(read.page)
			readers = append(readers, c.reader)
		}
	}
	if read.waiting.unblock(); read.page.MayStay() {
		return
	}
	for turns := len(readers); q.dispatchStream() && turns > 0 && read.page.InUse(); turns-- {
		if s := q.stream; q.vhost.yield() != nil || q.deleted || q.stream != s {
			break
		}
	}
	for _, r := range readers {
		if r.Holds(read.page) {
			r.Release()
		}
	}
}

// trimIfDue removes what the stream's retention no longer keeps, or sets the timer for that.
func (q *liveQueue) trimIfDue() {
	s, v := q.stream, q.vhost
	if s.trimming || q.timer.isSetBy(s.nextTrim) {
		return
	}
	due := q.Stream.TrimDueAt()
	if due == 0 {
		return
	} else if due = max(due, s.nextTrim); due > v.Now {
		q.wakeBy(due)
		return
	}
	s.trimming = true
	plan, retention := q.Stream.PlanTrim(), q.Settings.Retention
	var trim queue.Trim
	q.inBackground(v.engine.readSlots.recent, cpushare.Turn{}, func() (err error) { trim, err = plan(); return err }, func(err error) {
		if s.trimming, s.nextTrim = false, v.Now+trimInterval; err != nil {
			_, s.nextTrim = q.ReadFailed(err), v.Now+retryInterval.Milliseconds()
		} else if q.Settings.Retention == retention {
			q.Stream.Trim(trim)
		}
		q.markDirty()
	}, func() {})
}
