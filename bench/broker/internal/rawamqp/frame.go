package rawamqp

import (
	"encoding/binary"
	"errors"
	"fmt"
)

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

// fill reads once from the socket, after cut has found no frame.
func (c *Conn) fill() error {
	if len(c.unread) >= framePrefix {
		size := frameOverhead + int(binary.BigEndian.Uint32(c.unread[3:]))
		if size > maxFrame+frameOverhead || size <= len(c.unread) {
			return errMalformed
		}
		if size > len(c.buffer) {
			c.buffer = make([]byte, size)
		}
	}
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	c.unread = c.buffer[:kept+n]
	if n > 0 {
		return nil
	}
	return err
}

// readMethod returns the next method, skipping other frames. A close by the broker is an error.
func (c *Conn) readMethod() ([]byte, error) {
	for {
		kind, payload, rest := cut(c.unread)
		c.unread = rest
		switch kind {
		case frameMethod:
			return payload, refusal(payload)
		case 0:
			if err := c.fill(); err != nil {
				return nil, err
			}
		}
	}
}

// refusal turns a close of the channel or the connection into an error.
func refusal(m []byte) error {
	if len(m) < 4 {
		return errMalformed
	}
	if id := binary.BigEndian.Uint32(m); id != connectionClose && id != channelClose {
		return nil
	}
	if len(m) < 7 || len(m) < 7+int(m[6]) {
		return errMalformed
	}
	return fmt.Errorf("the broker refused: %d %s", binary.BigEndian.Uint16(m[4:]), m[7:7+int(m[6])])
}

// unexpected describes a method that has no place in a flow of messages.
func unexpected(m []byte) error {
	if err := refusal(m); err != nil {
		return err
	}
	return fmt.Errorf("the broker sent the unexpected method %d.%d", binary.BigEndian.Uint16(m), binary.BigEndian.Uint16(m[2:]))
}
