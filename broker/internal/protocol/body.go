package protocol

import (
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// A connection may be in the middle of sending as many bytes as this many messages of the largest size.
	maxUnfinishedMessages = 16
	// A body allocates at most bodyGrowth times what has arrived, so that a declared size alone costs no memory.
	bodyGrowth = 10
)

// Body is a message's body that arrives in several frames or reads, and so is copied out of the read buffer.
// A protocol says how large it will be with DeclareBody or GrowBody, adds parts with AppendBody, and ends it
// with TakeBody. Between frames it calls Reserve whenever MustReserve says so.
type Body struct {
	data []byte
	// size is the declared size, or else what has arrived. capacity is how far data is expected to grow.
	size, capacity int
}

// Len is how many bytes have arrived.
func (b *Body) Len() int { return len(b.data) }

// room is the body's part of the broker's budget, which covers only large bodies.
func (b *Body) room() int {
	if message.IsLarge(b.capacity) {
		return b.capacity
	}
	return 0
}

// CheckUnfinished reports whether a connection that interleaves messages may have so many more bytes unfinished.
func (c *Connection[Extra]) CheckUnfinished(more int) (limit int, ok bool) {
	limit = maxUnfinishedMessages * c.Engine.MaxMessageBytes()
	return limit, c.unfinishedBytes+more <= limit
}

// DeclareBody sets the size that the client has announced for a body.
func (c *Connection[Extra]) DeclareBody(b *Body, size int) { c.resize(b, size, size) }

// GrowBody makes room for a body of no declared size to reach this one. It takes half as much again,
// so that the body need not wait for the budget at every step.
func (c *Connection[Extra]) GrowBody(b *Body, size int) {
	if size > b.capacity && message.IsLarge(size) {
		c.resize(b, b.size, max(size, min(size+size/2, c.Engine.MaxMessageBytes())))
	}
}

func (c *Connection[Extra]) resize(b *Body, size, capacity int) {
	c.unfinishedBytes, c.roomNeeded = c.unfinishedBytes+size-b.size, c.roomNeeded-b.room()
	b.size, b.capacity = size, capacity
	c.roomNeeded += b.room()
}

// AppendBody copies a part to the end of a body, and gives all that has arrived. Its memory is charged to the connection.
func (c *Connection[Extra]) AppendBody(b *Body, part []byte) []byte {
	before, arrived := cap(b.data), len(b.data)+len(part)
	if arrived > before && arrived <= b.capacity {
		b.data = append(make([]byte, 0, min(b.capacity, bodyGrowth*arrived)), b.data...)
	}
	if b.data = append(b.data, part...); cap(b.data) > before {
		c.Socket.ChargeMemory(cap(b.data) - before)
	}
	c.resize(b, max(b.size, arrived), b.capacity)
	return b.data
}

// TakeBody empties a body, finished or not, and gives its bytes. Its room stays reserved until the next Reserve.
func (c *Connection[Extra]) TakeBody(b *Body) (data []byte) {
	c.resize(b, 0, 0)
	if data, b.data = b.data, nil; data != nil {
		c.Socket.ChargeMemory(-cap(data))
	}
	return data
}

// MustReserve reports whether a large body has begun, grown or ended since the last Reserve.
func (c *Connection[Extra]) MustReserve() bool { return c.roomNeeded != c.roomReserved }

// Reserve waits until the broker's budget has room for the large bodies that are arriving. It gives back
// the room of the finished ones only after the engine has them. Nothing else may point into the read buffer.
func (c *Connection[Extra]) Reserve() error {
	if err := c.FinishBatch(); err != nil {
		return err
	}
	c.roomReserved = c.roomNeeded
	return c.Socket.Reserve(c.roomNeeded)
}
