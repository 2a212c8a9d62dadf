package amqp091

import (
	"encoding/binary"
)

// The types of frame.
const (
	frameMethod        = 1
	frameContentHeader = 2
	frameContentBody   = 3
	frameHeartbeat     = 8
)

const (
	frameEnd         = 0xCE
	frameHeaderBytes = 7
	frameOverhead    = frameHeaderBytes + 1
	// contentHeaderBytes is the class, weight and body size that come before a message's properties.
	contentHeaderBytes = 12
)

var heartbeatFrame = []byte{frameHeartbeat, 0, 0, 0, 0, 0, 0, frameEnd}

type frame struct {
	kind    byte
	channel uint16
	payload []byte
}

// parseFrame gives the frame at the start of data and its whole size, which is zero if it is not all there yet.
func parseFrame(data []byte, maxPayload int) (f frame, size int, err error) {
	if len(data) < frameHeaderBytes {
		return f, 0, nil
	}
	f.kind, f.channel = data[0], binary.BigEndian.Uint16(data[1:])
	length := binary.BigEndian.Uint32(data[3:])
	if uint64(length) > uint64(maxPayload) {
		return f, 0, newException(frameError, "a frame of %d bytes is over the agreed frame_max of %d", length, maxPayload)
	}
	end := frameHeaderBytes + int(length)
	if len(data) <= end {
		return f, 0, nil
	}
	if data[end] != frameEnd {
		return f, 0, newException(frameError, "a frame ends in the byte %#02x, not %#02x", data[end], frameEnd)
	}
	f.payload = data[frameHeaderBytes:end:end]
	return f, end + 1, nil
}

// frameSize gives the whole size of the frame that data starts with, or zero if that is not known yet.
func frameSize(data []byte) int {
	if len(data) < frameHeaderBytes {
		return 0
	}
	return int(binary.BigEndian.Uint32(data[3:])) + frameOverhead
}
