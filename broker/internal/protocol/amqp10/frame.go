package amqp10

import (
	"encoding/binary"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

const (
	frameHeaderBytes = 8
	// maxFrameBytes is the largest frame that the broker takes, and sends.
	maxFrameBytes = 128 << 10
	// minFrameBytes is the least that a peer may ask for.
	minFrameBytes = 512
	// handshakeFrameBytes is the limit until the client has logged in.
	handshakeFrameBytes = 8 << 10

	frameAMQP = 0
	frameSASL = 1
)

// heartbeat is a frame with no body.
var heartbeat = []byte{0, 0, 0, frameHeaderBytes, frameHeaderBytes / 4, frameAMQP, 0, 0}

// frame points into what it was parsed from.
type frame struct {
	raw     []byte // nil if there is no whole frame
	kind    byte
	channel uint16
	// performative is zero in a heartbeat.
	performative codec.Descriptor
	fields       codec.Fields
	payload      []byte
}

// parse reads the frame at the start of data.
func (f *frame) parse(data []byte, limit uint32) error {
	if *f = (frame{}); len(data) < frameHeaderBytes {
		return nil
	}
	size, offset := binary.BigEndian.Uint32(data), 4*uint32(data[4])
	switch {
	case size > limit:
		return connectionError(framingError, "frame size (%d bytes) > maximum frame size (%d bytes)", size, limit)
	case offset < frameHeaderBytes || offset > size:
		return connectionError(framingError, "a frame of %d bytes has its body at byte %d", size, offset)
	case len(data) < int(size):
		return nil
	}
	f.raw, f.kind, f.channel = data[:size:size], data[5], binary.BigEndian.Uint16(data[6:])
	if offset == size {
		return nil
	}
	body, payload := codec.Split(f.raw[offset:])
	if err := body.Validate(); err != nil {
		return decodingError(err)
	}
	performative, list := body.Described()
	if performative == 0 {
		performative = codec.Unknown
	}
	f.performative, f.fields, f.payload = performative, list.Fields(), payload
	return nil
}

// appendFrame appends a frame that has no payload.
func appendFrame(out []byte, channel uint16, performative codec.Descriptor, fields codec.Encoder) []byte {
	kind, start := byte(frameAMQP), len(out)
	if performative >= codec.SASLMechanisms {
		kind = frameSASL
	}
	out = binary.BigEndian.AppendUint16(append(out, 0, 0, 0, 0, frameHeaderBytes/4, kind), channel)
	out = codec.Encoder(out).Composite(performative, fields)
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start))
	return out
}

// newFields gives room for a performative's fields, on the stack where it can.
func newFields() codec.Encoder { return make(codec.Encoder, 0, 64) }

// frameSize gives that of the frame that data starts with, or zero if it is not known yet.
func frameSize(data []byte) int {
	if len(data) < frameHeaderBytes {
		return 0
	}
	return int(binary.BigEndian.Uint32(data))
}
