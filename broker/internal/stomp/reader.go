package stomp

import (
	"bytes"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
)

// noLength stands for a missing content-length. The body then ends at the first zero byte.
const noLength = -1

var errLongerThanDeclared = fatal("Bad frame", "a body does not end where its content-length says")

// nextFrame gives a frame that is valid until the next call.
func (c *connection) nextFrame() (*frame, error) {
	in, f := &c.socket.In, &c.frame
	for {
		// Line breaks between frames are heart-beats.
		in.Skip(len(in.Bytes()) - len(bytes.TrimLeft(in.Bytes(), "\r\n")))
		headSize, err := f.parseHead(in.Bytes(), c.version)
		if err != nil {
			return nil, err
		}
		if headSize > 0 {
			length, err := c.declaredLength(f)
			if err != nil {
				return nil, err
			}
			rest := in.Bytes()[headSize:]
			switch end := bodyEnd(rest, length); {
			case end > message.MaxBorrowedBody, length > message.MaxBorrowedBody, end < 0 && len(rest) > message.MaxBorrowedBody:
				in.Skip(headSize)
				return c.gatherBody(f.clone(), length)
			case end >= 0 && rest[end] != 0:
				return nil, errLongerThanDeclared
			case end >= 0:
				f.body = rest[:end:end]
				in.Skip(headSize + end + 1)
				return f, nil
			}
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// bodyEnd is where the zero byte after a body belongs, or -1 if data does not reach that far.
func bodyEnd(data []byte, length int) int {
	switch {
	case length == noLength:
		return bytes.IndexByte(data, 0)
	case length < len(data):
		return length
	default:
		return -1
	}
}

func (c *connection) declaredLength(f *frame) (int, error) {
	text, present := f.get("content-length")
	if !present {
		return noLength, nil
	}
	length, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 64)
	if err != nil {
		return 0, fatal("Bad frame", "the content-length %.40q is not a number of bytes", text)
	}
	return int(length), c.Engine.CheckMessageSize(length)
}

// gatherBody reads a body that is too large to stay in the inbox into memory of its own, as it arrives.
func (c *connection) gatherBody(f *frame, length int) (*frame, error) {
	if c.link == nil {
		return nil, errNotConnected
	}
	for in := &c.socket.In; ; {
		data, missing := in.Bytes(), noLength
		if length != noLength {
			missing = length - len(f.body)
		}
		if end := bodyEnd(data, missing); end >= 0 {
			if data[end] != 0 {
				return nil, errLongerThanDeclared
			}
			f.body = append(f.body, data[:end]...)
			in.Skip(end + 1)
			return f, nil
		}
		f.body = append(f.body, data...)
		in.Skip(len(data))
		if err := c.Engine.CheckMessageSize(uint64(len(f.body))); err != nil {
			return nil, err
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// fill finishes all work that points into the inbox, and waits for more bytes.
func (c *connection) fill() error {
	if err := c.flush(); err != nil {
		return err
	}
	c.releaseBatch()
	c.socket.Out.WaitForClient(c.Engine.MaxMessageBytes())
	return c.socket.In.Fill()
}
