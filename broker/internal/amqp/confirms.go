package amqp

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// confirms answers a channel's publishes in order, each only when the store has reached its commit.
type confirms struct {
	channel *channel
	// The reader's own.
	wanted    bool
	published uint64

	mu       sync.Mutex // guards the fields below, between the reader and the store's writer
	owed     deque.Deque[owedConfirm]
	answered uint64
	waiting  bool // the store will call onCommit
	closed   bool
	onCommit func(error)
}

// owedConfirm is one answer for all publishes after the one before it, up to tag.
type owedConfirm struct {
	tag     uint64
	commit  engine.Commit
	refused bool
}

func (c *confirms) add(batch []engine.Publication, commit engine.Commit) {
	if !c.wanted {
		return
	}
	c.mu.Lock()
	for i := range batch {
		c.published++
		owed := owedConfirm{c.published, commit, batch[i].Outcome == engine.Refused}
		if n := c.owed.Len(); n > 0 && c.owed.At(n-1).refused == owed.refused && c.owed.At(n-1).commit >= commit {
			c.owed.At(n - 1).tag = owed.tag
		} else {
			c.owed.Push(owed)
		}
	}
	c.releaseAndUnlock()
}

func (c *confirms) committed(err error) {
	socket := c.channel.conn.socket
	if err != nil {
		socket.Disconnect(fault(internalError, "a message could not be stored: %v", err))
		return
	}
	c.mu.Lock()
	c.waiting = false
	c.releaseAndUnlock()
	socket.Flush()
}

// releaseAndUnlock sends the answers that are due, and asks to be told when the next one is.
func (c *confirms) releaseAndUnlock() {
	c.sendDue()
	if c.owed.Len() == 0 || c.waiting || c.closed {
		c.mu.Unlock()
		return
	}
	if c.waiting = true; c.onCommit == nil {
		c.onCommit = c.committed
	}
	next := c.owed.At(0).commit
	c.mu.Unlock()
	c.channel.conn.Engine.Notify(next, c.onCommit)
}

func (c *confirms) sendDue() {
	reached := c.channel.conn.Engine.Committed()
	for !c.closed && c.owed.Len() > 0 && c.owed.At(0).commit <= reached {
		due, m := c.owed.Pop(), basicAck
		if due.refused {
			m = basicNack
		}
		var arguments [9]byte
		c.channel.send(m, fields(arguments[:0]).longLong(due.tag).flag(due.tag > c.answered+1))
		c.answered = due.tag
	}
}

// close sends what is due, and nothing after that.
func (c *confirms) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendDue()
	c.closed = true
}
