package amqp091

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/broker/internal/message"
)

// encoder is encoded bytes: a method's arguments, or whole frames.
type encoder []byte

func (f encoder) octet(n uint8) encoder     { return append(f, n) }
func (f encoder) short(n uint16) encoder    { return binary.BigEndian.AppendUint16(f, n) }
func (f encoder) long(n uint32) encoder     { return binary.BigEndian.AppendUint32(f, n) }
func (f encoder) longLong(n uint64) encoder { return binary.BigEndian.AppendUint64(f, n) }
func (f encoder) count(n int64) encoder     { return f.long(uint32(min(n, math.MaxUint32))) }

func (f encoder) shortString(text string) encoder { return append(append(f, byte(len(text))), text...) }
func (f encoder) shortBytes(data []byte) encoder  { return append(append(f, byte(len(data))), data...) }
func (f encoder) longBytes(data []byte) encoder   { return append(f.long(uint32(len(data))), data...) }

func (f encoder) flag(set bool) encoder {
	if set {
		return append(f, 1)
	}
	return append(f, 0)
}

func (f encoder) frameHeader(kind byte, channel uint16, length int) encoder {
	return append(f, kind, byte(channel>>8), byte(channel), byte(length>>24), byte(length>>16), byte(length>>8), byte(length))
}

// methodFrame appends a whole method frame around its encoded arguments.
func (f encoder) methodFrame(channel uint16, m method, arguments encoder) encoder {
	return append(append(f.frameHeader(frameMethod, channel, 4+len(arguments)).long(uint32(m)), arguments...), frameEnd)
}

// send buffers a method.
func (c *connection) send(channel uint16, m method, arguments encoder) {
	c.Socket.Out.Append(func(out []byte) []byte { return encoder(out).methodFrame(channel, m, arguments) })
}

// appendContent appends the frames that follow a method with a message.
func (c *connection) appendContent(f encoder, channel uint16, m *message.Message) encoder {
	c.Socket.Out.MarkDelivery()
	f = f.frameHeader(frameContentHeader, channel, contentHeaderBytes+len(m.Properties)).long(classBasic << 16).longLong(uint64(len(m.Body)))
	f = append(append(f, m.Properties...), frameEnd)
	for rest := m.Body; len(rest) > 0; {
		part := rest[:min(len(rest), c.frameMax-frameOverhead)]
		f = c.Socket.Out.AppendBody(f.frameHeader(frameContentBody, channel, len(part)), m, part)
		f, rest = append(f, frameEnd), rest[len(part):]
	}
	return f
}

// sendMessage buffers a method and its message.
func (c *connection) sendMessage(channel uint16, m method, arguments encoder, content *message.Message) {
	c.Socket.Out.Append(func(out []byte) []byte {
		return c.appendContent(encoder(out).methodFrame(channel, m, arguments), channel, content)
	})
}

func closeArguments(e *exception) encoder {
	return encoder{}.short(uint16(e.code)).shortString(e.replyText()).long(uint32(e.cause))
}
