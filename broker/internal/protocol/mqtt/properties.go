package mqtt

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
)

// The identifiers of the properties of MQTT 5.
const (
	propertyPayloadFormat     = 0x01
	propertyMessageExpiry     = 0x02
	propertyContentType       = 0x03
	propertyResponseTopic     = 0x08
	propertyCorrelationData   = 0x09
	propertySubscriptionID    = 0x0B
	propertySessionExpiry     = 0x11
	propertyAssignedClientID  = 0x12
	propertyAuthMethod        = 0x15
	propertyAuthData          = 0x16
	propertyRequestProblem    = 0x17
	propertyWillDelay         = 0x18
	propertyRequestResponse   = 0x19
	propertyServerReference   = 0x1C
	propertyReasonString      = 0x1F
	propertyReceiveMaximum    = 0x21
	propertyTopicAliasMaximum = 0x22
	propertyTopicAlias        = 0x23
	propertyMaximumQoS        = 0x24
	propertyUser              = 0x26
	propertyMaximumPacketSize = 0x27
	propertySharedAvailable   = 0x2A
)

// propertySet has a bit for each identifier.
type propertySet uint64

// The properties that a client may send in each place.
const (
	// forwardedProperties reach subscribers unchanged.
	forwardedProperties propertySet = 1<<propertyPayloadFormat | 1<<propertyContentType | 1<<propertyResponseTopic |
		1<<propertyCorrelationData | 1<<propertyUser
	messageProperties = forwardedProperties | 1<<propertyMessageExpiry
	publishProperties = messageProperties | 1<<propertyTopicAlias
	willProperties    = messageProperties | 1<<propertyWillDelay

	connectProperties propertySet = 1<<propertySessionExpiry | 1<<propertyReceiveMaximum | 1<<propertyMaximumPacketSize |
		1<<propertyTopicAliasMaximum | 1<<propertyRequestResponse | 1<<propertyRequestProblem | 1<<propertyUser |
		1<<propertyAuthMethod | 1<<propertyAuthData
	pubAckProperties      propertySet = 1<<propertyReasonString | 1<<propertyUser
	subscribeProperties   propertySet = 1<<propertySubscriptionID | 1<<propertyUser
	unsubscribeProperties propertySet = 1 << propertyUser
	disconnectProperties              = pubAckProperties | 1<<propertySessionExpiry | 1<<propertyServerReference
)

func (s propertySet) has(id byte) bool { return s>>id&1 != 0 }

// maxPropertyBytes limits a packet's properties, so that a message's fit into one frame of AMQP 0-9-1.
const maxPropertyBytes = 64 << 10

// properties is a list that has been checked. It points into its packet.
type properties struct {
	present propertySet
	encoded []byte
}

// property is a number, or data, or a user property's name and data.
type property struct {
	id         byte
	number     uint32
	name, data []byte
	encoded    []byte
}

func (p *packet) property() (next property) {
	start := p.rest
	switch next.id = p.byte(); next.id {
	case propertyPayloadFormat, propertyRequestProblem, propertyRequestResponse:
		if next.number = uint32(p.byte()); next.number > 1 {
			p.fail(failf(protocolError, "the property %#02x is neither 0 nor 1", next.id))
		}
	case propertyReceiveMaximum, propertyTopicAliasMaximum, propertyTopicAlias:
		next.number = uint32(p.uint16())
	case propertyMessageExpiry, propertySessionExpiry, propertyWillDelay, propertyMaximumPacketSize:
		next.number = uint32(p.uint16())<<16 | uint32(p.uint16())
	case propertySubscriptionID:
		next.number = uint32(p.varint())
	case propertyContentType, propertyResponseTopic, propertyAuthMethod, propertyReasonString, propertyServerReference:
		next.data = p.text()
	case propertyCorrelationData, propertyAuthData:
		next.data = p.bytes()
	case propertyUser:
		next.name, next.data = p.text(), p.text()
	}
	next.encoded = start[:len(start)-len(p.rest)]
	return next
}

// properties reads a list, which may have only those that are allowed. After an error it gives an empty one.
func (p *packet) properties(allowed propertySet) properties {
	const neverZero propertySet = 1<<propertySubscriptionID | 1<<propertyReceiveMaximum | 1<<propertyMaximumPacketSize
	size := p.varint()
	if size > maxPropertyBytes {
		p.fail(failf(packetTooLarge, "properties of %d bytes are over the limit of %d", size, maxPropertyBytes))
	}
	all := properties{encoded: p.take(size)}
	list := packet{rest: all.encoded, err: p.err}
	for len(list.rest) > 0 && list.err == nil {
		next := list.property()
		switch {
		case !allowed.has(next.id):
			list.fail(failf(malformedPacket, "a client may not send the property %#02x in a packet of type %d", next.id, p.kind))
		case all.present.has(next.id) && next.id != propertyUser:
			list.fail(failf(protocolError, "the property %#02x is given twice", next.id))
		case neverZero.has(next.id) && next.number == 0:
			list.fail(failf(protocolError, "the property %#02x is zero", next.id))
		}
		all.present |= 1 << next.id
	}
	if list.err != nil {
		p.fail(list.err)
		return properties{}
	}
	return all
}

// ending reads the reason code and the properties at the end of a PUBACK or a DISCONNECT, which may leave them out.
func (p *packet) ending(allowed propertySet) (code byte, all properties) {
	if len(p.rest) > 0 {
		code = p.byte()
	}
	if len(p.rest) > 0 {
		all = p.properties(allowed)
	}
	return code, all
}

func (ps properties) all() iter.Seq[property] {
	return func(yield func(property) bool) {
		for list := (packet{rest: ps.encoded}); len(list.rest) > 0 && yield(list.property()); {
			continue
		}
	}
}

func (ps properties) number(id byte, ifAbsent uint32) uint32 {
	if ps.present.has(id) {
		for p := range ps.all() {
			if p.id == id {
				return p.number
			}
		}
	}
	return ifAbsent
}

// sizeWithLength is the size of so many bytes with their length before them.
func sizeWithLength(length int) int { return length + (bits.Len(uint(length)|1)+6)/7 }

func appendProperties(out, encoded []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(encoded))), encoded...)
}

func appendText[T ~[]byte | ~string](out []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint16(out, uint16(len(text))), text...)
}

// fitsText reports whether data from another protocol can be a text in a packet.
func fitsText(data []byte) bool { return len(data) <= math.MaxUint16 && isText(data) }
