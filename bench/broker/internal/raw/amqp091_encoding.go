package raw

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// Class and method numbers, as they open a method frame.
const (
	connectionStartOK = 10<<16 | 11
	connectionTune    = 10<<16 | 30
	connectionTuneOK  = 10<<16 | 31
	connectionOpen    = 10<<16 | 40
	connectionClose   = 10<<16 | 50
	channelOpen       = 20<<16 | 10
	channelClose      = 20<<16 | 40
	exchangeDeclare   = 40<<16 | 10
	exchangeBind      = 40<<16 | 30
	queueDeclare      = 50<<16 | 10
	queueBind         = 50<<16 | 20
	queueUnbind       = 50<<16 | 50
	basicQos          = 60<<16 | 10
	basicConsume      = 60<<16 | 20
	basicPublish      = 60<<16 | 40
	basicDeliver      = 60<<16 | 60
	basicAck          = 60<<16 | 80
	basicNack         = 60<<16 | 120
	confirmSelect     = 85<<16 | 10
)

const durable = 1 << 1 // in both kinds of declare

// Table is a field table of strings.
type Table map[string]string

// Method is an encoded call to the broker.
type Method []byte

// Binding leads from an exchange to a queue or to another exchange.
type Binding struct {
	Source, Destination, Key string
	Arguments                Table
}

// DeclareExchange declares a durable exchange.
func DeclareExchange(name, kind string) Method {
	return method(exchangeDeclare).u16(0).short(name).short(kind).u8(durable).table(nil)
}

// DeclareQueue declares a durable queue.
func DeclareQueue(name string, arguments Table) Method {
	return method(queueDeclare).u16(0).short(name).u8(durable).table(arguments)
}

// BindQueue adds a binding to a queue.
func BindQueue(b Binding) Method { return method(queueBind).ends(b).u8(0).table(b.Arguments) }

// UnbindQueue removes a binding to a queue.
func UnbindQueue(b Binding) Method { return method(queueUnbind).ends(b).table(b.Arguments) }

// BindExchange adds a binding to an exchange.
func BindExchange(b Binding) Method { return method(exchangeBind).ends(b).u8(0).table(b.Arguments) }

func method(id uint32) Method { return make(Method, 0, 64).u32(id) }

func (m Method) u8(v byte) Method      { return append(m, v) }
func (m Method) u16(v uint16) Method   { return binary.BigEndian.AppendUint16(m, v) }
func (m Method) u32(v uint32) Method   { return binary.BigEndian.AppendUint32(m, v) }
func (m Method) u64(v uint64) Method   { return binary.BigEndian.AppendUint64(m, v) }
func (m Method) short(s string) Method { return append(m.u8(byte(len(s))), s...) }
func (m Method) long(s string) Method  { return append(m.u32(uint32(len(s))), s...) }

func (m Method) ends(b Binding) Method {
	return m.u16(0).short(b.Destination).short(b.Source).short(b.Key)
}

func (m Method) table(t Table) Method {
	var fields Method
	for _, key := range slices.Sorted(maps.Keys(t)) {
		fields = fields.short(key).u8('S').long(t[key])
	}
	return m.long(string(fields))
}

func (m Method) frame(out []byte, channel int) []byte {
	return appendFrame(out, frameMethod, channel, m)
}

const (
	frameMethod = 1
	frameHeader = 2
	frameBody   = 3
	frameEnd    = 0xCE

	framePrefix   = 7 // type, channel and size
	frameOverhead = framePrefix + 1
	maxFrame      = 128 << 10
)

var errMalformed = errors.New("the broker sent a malformed frame")

func appendFrame(out []byte, kind byte, channel int, payload []byte) []byte {
	out = binary.BigEndian.AppendUint16(append(out, kind), uint16(channel))
	out = binary.BigEndian.AppendUint32(out, uint32(len(payload)))
	return append(append(out, payload...), frameEnd)
}

// cut takes the first frame from b. It returns kind 0 unless that frame is whole and well formed.
func cut(b []byte) (kind byte, payload, rest []byte) {
	if len(b) >= frameOverhead {
		end := framePrefix + int(binary.BigEndian.Uint32(b[3:]))
		if end < len(b) && b[end] == frameEnd {
			return b[0], b[framePrefix:end], b[end+1:]
		}
	}
	return 0, nil, b
}

// isMalformed reports whether more bytes would not help, after cut has found no frame in b.
func isMalformed(b []byte) bool {
	if len(b) < framePrefix {
		return false
	}
	size := int(binary.BigEndian.Uint32(b[3:]))
	return size > maxFrame || size+frameOverhead <= len(b)
}
