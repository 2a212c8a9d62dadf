// Package message holds the one form that a message has inside the broker, whatever protocol
// brought it, and the field tables that its headers and all arguments are written in.
package message

// MaxBorrowedBody is the largest body that may lie in a reused buffer. A larger one is always in
// memory of its own, and so is shared instead of copied.
const MaxBorrowedBody = 128 << 10

// IsLarge reports whether a body of that size is over MaxBorrowedBody.
func IsLarge(size int) bool { return size > MaxBorrowedBody }

// Message is immutable once published. Its slices may point into a connection's read buffer, so
// whoever keeps one past the call that handed it over keeps a Clone.
type Message struct {
	Exchange   string
	RoutingKey []byte
	// Properties is the encoded AMQP 0-9-1 property list, flags first. See ParseProperties.
	Properties []byte
	// Annotations are what the broker knows about the message and does not show to consumers.
	Annotations Table
	Body        []byte
	// Memory, unless nil, is where the body lies. It must go wherever the body does.
	Memory *Memory
}

// Clone copies the message into memory of its own.
func (m *Message) Clone() *Message { return new(m.Copy()) }

// Copy is Clone for a message that is to be part of something else.
func (m *Message) Copy() Message {
	clone := m.Share()
	clone.Memory.Hold() // for good
	clone.Memory = nil
	return clone
}

// Share is Copy for one who holds the result's Memory for as long as it needs the body.
func (m *Message) Share() Message {
	size, shared := len(m.RoutingKey)+len(m.Properties)+len(m.Annotations), IsLarge(len(m.Body))
	if !shared {
		size += len(m.Body)
	}
	data := make([]byte, 0, size)
	keep := func(part []byte) []byte {
		start := len(data)
		data = append(data, part...)
		return data[start:len(data):len(data)]
	}
	clone := Message{
		Exchange:    m.Exchange,
		RoutingKey:  keep(m.RoutingKey),
		Properties:  keep(m.Properties),
		Annotations: keep(m.Annotations),
		Body:        m.Body,
	}
	if !shared {
		clone.Body = keep(m.Body)
	} else {
		clone.Memory = m.Memory
	}
	return clone
}

// Size is the number of bytes in all of the message's parts.
func (m *Message) Size() int {
	return len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + len(m.Annotations) + len(m.Body)
}
