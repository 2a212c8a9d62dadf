package transport

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// Promises sends the frames that tell a client that something is stored: confirms, receipts and
// their like. They go out in order, each only when the store has reached its commit.
type Promises struct {
	conn     *Conn
	engine   *engine.Engine
	onCommit func(error)

	mu      sync.Mutex // guards the fields below, between the reader and the store's writer
	frames  []byte
	owed    deque.Deque[promise]
	waiting bool // the store will call onCommit
	closed  bool
}

// promise is the next so many bytes of frames.
type promise struct {
	commit engine.CommitIndex
	size   int
}

// NewPromises starts a sequence of promises. A connection may have several.
func (c *Conn) NewPromises(e *engine.Engine) *Promises {
	p := &Promises{conn: c, engine: e}
	p.onCommit = p.committed
	return p
}

// Add copies whole frames, to be sent after the commit. Those that are due at once wait for the caller's
// Flush. It blocks while the store is so far behind that they pile up.
func (p *Promises) Add(commit engine.CommitIndex, frames []byte) {
	if len(frames) == 0 {
		return
	}
	next, piledUp := p.update(func() {
		p.frames = append(p.frames, frames...)
		p.owed.Push(promise{commit, len(frames)})
	})
	if piledUp {
		_ = p.engine.Wait(next) // committed is told of an error too
	}
}

func (p *Promises) committed(err error) {
	if err != nil {
		p.conn.Disconnect(&engine.Error{Kind: engine.Unavailable, Text: "a change could not be stored: " + err.Error()})
		return
	}
	_ = p.conn.CatchPanic(func() error {
		p.update(func() { p.waiting = false })
		p.conn.Flush()
		return nil
	})
}

// update makes a change under the lock, sends what is due, and asks to be told when the next is.
func (p *Promises) update(change func()) (next engine.CommitIndex, piledUp bool) {
	ask := false
	func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
		if p.sendDue(); p.owed.Len() > 0 && !p.closed {
			next, piledUp = p.owed.At(0).commit, len(p.frames) > highWaterBytes
			ask, p.waiting = !p.waiting, true
		}
	}()
	if ask {
		p.engine.Notify(next, p.onCommit)
	}
	return next, piledUp
}

func (p *Promises) sendDue() {
	due := 0
	for reached := p.engine.Committed(); p.owed.Len() > 0 && p.owed.At(0).commit <= reached; {
		due += p.owed.Pop().size
	}
	if due > 0 && !p.closed {
		p.conn.Out.Send(p.frames[:due])
	}
	if p.frames = p.frames[:copy(p.frames, p.frames[due:])]; len(p.frames) == 0 && cap(p.frames) > highWaterBytes {
		p.frames = nil
	}
}

// Close sends what is due, and nothing after that.
func (p *Promises) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendDue()
	p.closed = true
}
