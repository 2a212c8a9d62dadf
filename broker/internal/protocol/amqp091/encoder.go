package amqp091

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/broker/internal/message"
)

// fields is encoded bytes: a method's arguments, or whole frames.
type fields []byte

func (f fields) octet(n uint8) fields     { return append(f, n) }
func (f fields) short(n uint16) fields    { return binary.BigEndian.AppendUint16(f, n) }
func (f fields) long(n uint32) fields     { return binary.BigEndian.AppendUint32(f, n) }
func (f fields) longLong(n uint64) fields { return binary.BigEndian.AppendUint64(f, n) }
func (f fields) count(n int64) fields     { return f.long(uint32(min(n, math.MaxUint32))) }

func (f fields) text(text string) fields       { return append(append(f, byte(len(text))), text...) }
func (f fields) shortBytes(data []byte) fields { return append(append(f, byte(len(data))), data...) }
func (f fields) longBytes(data []byte) fields  { return append(f.long(uint32(len(data))), data...) }

func (f fields) flag(set bool) fields {
	if set {
		return append(f, 1)
	}
	return append(f, 0)
}

func (f fields) frameHead(kind byte, channel uint16, length int) fields {
	return append(f, kind, byte(channel>>8), byte(channel), byte(length>>24), byte(length>>16), byte(length>>8), byte(length))
}

// methodFrame appends a whole method frame around its encoded arguments.
func (f fields) methodFrame(channel uint16, m method, arguments fields) fields {
	return append(append(f.frameHead(frameMethod, channel, 4+len(arguments)).long(uint32(m)), arguments...), frameEnd)
}

// send buffers a method.
func (c *connection) send(channel uint16, m method, arguments fields) {
	c.socket.Out.Append(func(out []byte) []byte { return fields(out).methodFrame(channel, m, arguments) })
}

// appendContent appends the frames that follow a method with a message.
func (c *connection) appendContent(f fields, channel uint16, m *message.Message) fields {
	c.socket.Out.MarkDelivery()
	f = f.frameHead(frameHeader, channel, contentHeadBytes+len(m.Properties)).long(classBasic << 16).longLong(uint64(len(m.Body)))
	f = append(append(f, m.Properties...), frameEnd)
	for rest := m.Body; len(rest) > 0; {
		part := rest[:min(len(rest), c.frameMax-frameOverhead)]
		f = c.socket.Out.AppendBody(f.frameHead(frameBody, channel, len(part)), m, part)
		f, rest = append(f, frameEnd), rest[len(part):]
	}
	return f
}

// sendMessage buffers a method and its message.
func (c *connection) sendMessage(channel uint16, m method, arguments fields, content *message.Message) {
	c.socket.Out.Append(func(out []byte) []byte {
		return c.appendContent(fields(out).methodFrame(channel, m, arguments), channel, content)
	})
}

func closeArguments(e *exception) fields {
	return fields{}.short(uint16(e.code)).text(e.replyText()).long(uint32(e.cause))
}
