package protocol

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// maxPendingBytes is how many bytes of confirms may wait for the store before their publisher has to wait too.
const maxPendingBytes = 256 << 10

// PendingConfirms holds back the frames that tell a client that something is stored: publisher confirms,
// PUBACKs, receipts and dispositions. It sends them in order, each once the store has reached its commit index.
type PendingConfirms struct {
	socket   *transport.Conn
	engine   *engine.Engine
	onCommit func(error)

	mu      sync.Mutex // guards the fields below, between the reader and the store's writer
	frames  []byte
	pending deque.Deque[confirm]
	waiting bool // the store will call onCommit
	closed  bool
}

// confirm is the next size bytes of the frames.
type confirm struct {
	commit engine.CommitIndex
	size   int
}

// NewPendingConfirms starts an ordered sequence of confirms. A connection may have several.
func (c *Connection[Extra]) NewPendingConfirms() *PendingConfirms {
	p := &PendingConfirms{socket: c.Socket, engine: c.Engine}
	p.onCommit = p.committed
	return p
}

// Add copies whole frames, to be sent once the commit index is reached. Frames that are due at once go
// out with the socket's next Flush. Add blocks while the store is so far behind that too many are pending.
func (p *PendingConfirms) Add(commit engine.CommitIndex, frames []byte) {
	if len(frames) == 0 {
		return
	}
	next, tooMany := p.update(func() {
		p.frames = append(p.frames, frames...)
		p.pending.Push(confirm{commit, len(frames)})
	})
	if tooMany {
		_ = p.engine.Wait(next) // committed is told of an error too
	}
}

func (p *PendingConfirms) committed(err error) {
	if err != nil {
		p.socket.Disconnect(&engine.Error{Kind: engine.Unavailable, Text: "a change could not be stored: " + err.Error()})
		return
	}
	_ = p.socket.CatchPanic(func() error {
		p.update(func() { p.waiting = false })
		p.socket.Flush()
		return nil
	})
}

// update makes a change under the lock, sends what is due, and asks the store to call back when the next is due.
func (p *PendingConfirms) update(change func()) (next engine.CommitIndex, tooMany bool) {
	mustNotify := false
	func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
		if p.sendDue(); p.pending.Len() > 0 && !p.closed {
			next, tooMany = p.pending.At(0).commit, len(p.frames) > maxPendingBytes
			mustNotify, p.waiting = !p.waiting, true
		}
	}()
	if mustNotify {
		p.engine.Notify(next, p.onCommit)
	}
	return next, tooMany
}

func (p *PendingConfirms) sendDue() {
	due := 0
	for reached := p.engine.Committed(); p.pending.Len() > 0 && p.pending.At(0).commit <= reached; {
		due += p.pending.Pop().size
	}
	if due > 0 && !p.closed {
		p.socket.Out.Send(p.frames[:due])
	}
	if p.frames = p.frames[:copy(p.frames, p.frames[due:])]; len(p.frames) == 0 && cap(p.frames) > maxPendingBytes {
		p.frames = nil
	}
}

// Close sends what is due, and nothing after that.
func (p *PendingConfirms) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendDue()
	p.closed = true
}
