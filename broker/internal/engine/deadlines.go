package engine

import (
	"container/heap"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// deadline is the time of something in a vhost that belongs to no queue, such as a retained message's expiry.
type deadline struct {
	at int64
	// position counts from 1, and is zero while the deadline is not set.
	position int
	// passed runs under the vhost's lock.
	passed func()
}

// deadlines has one timer for all of a vhost's, since any number of them may pass at once.
type deadlines struct {
	pending deadlineHeap
	timer   wakeUp
	// started is false while the vhost is being read from the store, and running while a worker goes through them.
	started, running bool
}

type deadlineHeap []*deadline

func (h deadlineHeap) Len() int           { return len(h) }
func (h deadlineHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *deadlineHeap) Push(item any) {
	*h = append(*h, item.(*deadline))
	item.(*deadline).position = len(*h)
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	(*h)[last], *h, d.position = nil, (*h)[:last], 0
	return d
}

func (v *vhost) setDeadline(d *deadline, at int64) {
	v.clearDeadline(d)
	d.at = at
	heap.Push(&v.deadlines.pending, d)
	v.wakeForDeadlines()
}

func (v *vhost) clearDeadline(d *deadline) {
	if d.position != 0 {
		heap.Remove(&v.deadlines.pending, d.position-1)
	}
}

func (v *vhost) startDeadlines() {
	v.deadlines.started = true
	v.wakeForDeadlines()
}

func (v *vhost) wakeForDeadlines() {
	if all := &v.deadlines; all.started && !all.running && len(all.pending) > 0 && !all.timer.isSetBy(all.pending[0].at) {
		all.timer.set(all.pending[0].at, v.Now, v.startDeadlineWorker)
	}
}

func (v *vhost) startDeadlineWorker() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.deadlines.timer.at = 0; v.closed == nil && !v.deadlines.running {
		v.deadlines.running = true
		v.engine.workers.Go(v.meetDeadlines)
	}
}

func (v *vhost) meetDeadlines() {
	v.lock(nil)
	defer v.unlock()
	all := &v.deadlines
	for v.closed == nil && len(all.pending) > 0 && all.pending[0].at <= v.Now {
		v.meetDeadline(heap.Pop(&all.pending).(*deadline))
		if v.Work += queue.MessageWork; v.QuotaUsed() {
			_ = v.yield()
		}
	}
	if all.running = false; v.closed == nil {
		v.wakeForDeadlines()
	}
}

func (v *vhost) meetDeadline(d *deadline) {
	defer func() {
		if cause := recover(); cause != nil {
			v.engine.LogPanic("an MQTT session or a retained message could not expire", cause, "vhost", v.name)
		}
	}()
	d.passed()
}
