package amqp091

import (
	"encoding/binary"
)

// The types of frame.
const (
	frameMethod    = 1
	frameHeader    = 2
	frameBody      = 3
	frameHeartbeat = 8
)

const (
	frameEnd       = 0xCE
	frameHeadBytes = 7
	frameOverhead  = frameHeadBytes + 1
	// contentHeadBytes is the class, weight and body size that come before a message's properties.
	contentHeadBytes = 12
)

var heartbeatFrame = []byte{frameHeartbeat, 0, 0, 0, 0, 0, 0, frameEnd}

type frame struct {
	kind    byte
	channel uint16
	payload []byte
}

// parseFrame gives the frame at the start of data and its whole size, which is zero if it is not all there yet.
func parseFrame(data []byte, maxPayload int) (f frame, size int, err error) {
	if len(data) < frameHeadBytes {
		return f, 0, nil
	}
	f.kind, f.channel = data[0], binary.BigEndian.Uint16(data[1:])
	length := binary.BigEndian.Uint32(data[3:])
	if uint64(length) > uint64(maxPayload) {
		return f, 0, fault(frameError, "a frame of %d bytes is over the agreed frame_max of %d", length, maxPayload)
	}
	end := frameHeadBytes + int(length)
	if len(data) <= end {
		return f, 0, nil
	}
	if data[end] != frameEnd {
		return f, 0, fault(frameError, "a frame ends in the byte %#02x, not %#02x", data[end], frameEnd)
	}
	f.payload = data[frameHeadBytes:end:end]
	return f, end + 1, nil
}
