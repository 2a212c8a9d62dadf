package store

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// Request says what to read of a sub-queue: as Read does if ReadsLarge, and otherwise as List does.
type Request struct {
	SubQueue   *SubQueue
	From       uint64
	MaxBytes   int
	ReadsLarge bool
}

// Read is for the sub-queue's owner.
func (r Request) Read(into []StoredMessage) ([]StoredMessage, error) {
	return r.SubQueue.read(r.From, r.MaxBytes, r.ReadsLarge, into)
}

// Fetch is a read in three steps, so that the sub-queue's owner need not hold its lock while it waits for the disk. The
// owner makes it with Plan, any goroutine calls Run, and the owner then calls Take. The sub-queue may change meanwhile.
type Fetch struct {
	request Request
	end     uint64
	lends   bool
	page    []StoredMessage
	memory  *message.Memory
	err     error
}

// Plan gives a Fetch of the messages below a seq.
func (r Request) Plan(end uint64) *Fetch { return &Fetch{request: r, end: min(end, r.SubQueue.Next())} }

// PlanLent is Plan for all the messages, whose bytes may lie in a Memory. They are then valid only while that is held.
func (r Request) PlanLent() *Fetch { return &Fetch{request: r, end: r.SubQueue.Next(), lends: true} }

// Memory is for the owner to release, after Run. It may be nil.
func (f *Fetch) Memory() *message.Memory { return f.memory }

// Run does the reading.
func (f *Fetch) Run() {
	r := f.request.SubQueue.newRangeReader(f.request.From, f.end, f.request.MaxBytes, f.request.ReadsLarge)
	r.lends = f.lends
	if f.page, f.err = r.finish(nil); len(f.page) > 0 {
		f.memory = f.page[0].Message.Memory
	}
}

// Answers reports whether Take can stand for that read, whatever its size. A nil Fetch answers none.
func (f *Fetch) Answers(r Request) bool {
	return f != nil && f.request.SubQueue == r.SubQueue && f.request.From == r.From && (f.request.ReadsLarge || !r.ReadsLarge)
}

// Take appends what Run has read, as it is now. If none of that is left, it reads what is.
func (f *Fetch) Take(into []StoredMessage) ([]StoredMessage, error) {
	if f.err != nil {
		return into, f.err
	}
	q, next, before := f.request.SubQueue, f.request.From, len(into)
	for i := range f.page {
		m := &f.page[i]
		if skipped := seqset.Between(next, min(m.Seq, q.state.StaleBelow)); skipped.From < skipped.To {
			q.dropStale(skipped)
		}
		if next = m.Seq + 1; q.Has(m.Seq) {
			into = append(into, *m)
			into[len(into)-1].DeliveryState = q.state.DeliveryStates.Get(m.Seq, m.DeliveryState)
		}
	}
	if len(into) == before {
		return f.request.Read(into)
	}
	return into, nil
}
