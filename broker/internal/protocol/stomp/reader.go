package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// noLength stands for a missing content-length. The body then ends at the first zero byte.
const noLength = -1

var errLongerThanDeclared = fatalError("Bad frame", "a body does not end where its content-length says")

// nextFrame gives a frame that is valid until the next call.
func (c *connection) nextFrame() (*frame, error) {
	in, f := &c.Socket.In, &c.frame
	headSize, err := c.readHead()
	for err == nil && string(f.command) == "SEND" && c.EngineConn != nil {
		alarm := c.Socket.Alarm()
		if alarm == nil {
			break
		}
		c.frame = frame{} // it would keep the read buffer in memory, so the head is read again afterwards
		if err = c.WaitForAlarm(alarm); err == nil {
			headSize, err = c.readHead()
		}
	}
	if err != nil {
		return nil, err
	}
	length, err := c.declaredLength(f)
	if err != nil {
		return nil, err
	}
	rest := in.Bytes()[headSize:]
	end := bodyEnd(rest, length)
	if end < 0 || message.IsLarge(end) {
		in.Skip(headSize)
		return c.readBody(f.clone(), length)
	}
	if rest[end] != 0 {
		return nil, errLongerThanDeclared
	}
	f.body = rest[:end:end]
	in.Skip(headSize + end + 1)
	return f, nil
}

// readHead parses a command and its headers into c.frame, and gives their size in the read buffer.
func (c *connection) readHead() (size int, err error) {
	// The head is parsed again only when another line has arrived, so a client that sends byte by byte costs little.
	for in, seen := &c.Socket.In, 0; ; {
		// Line breaks between frames are heart-beats. Some clients end a frame twice.
		for len(in.Bytes()) > 0 && strings.IndexByte("\r\n\x00", in.Bytes()[0]) >= 0 {
			in.Skip(1)
		}
		data := in.Bytes()
		if seen == 0 || len(data) >= maxHeadBytes || bytes.ContainsAny(data[seen:], "\n\x00") {
			if size, err = c.frame.parseHead(data, c.version); size > 0 || err != nil {
				return size, err
			}
		}
		seen = len(data)
		if err := c.Fill(); err != nil {
			return 0, err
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
		return 0, fatalError("Bad frame", "the content-length %.40q is not a number of bytes", text)
	}
	return int(length), withReceipt(c.Engine.CheckMessageSize(length), f.receipt())
}

// readBody copies a body out of the read buffer as it arrives, because it is incomplete or too large to stay there.
func (c *connection) readBody(f *frame, length int) (*frame, error) {
	var body protocol.Body
	defer func() { _, f.memory = c.TakeBody(&body) }()
	for in := &c.Socket.In; ; {
		missing := noLength
		if length != noLength {
			missing = length - len(f.body)
		}
		end, arrived := bodyEnd(in.Bytes(), missing), len(in.Bytes())
		if end >= 0 {
			arrived = end
		}
		switch {
		case c.EngineConn == nil: // a client that has not logged in gets no room in the budget
		case length == noLength:
			c.GrowBody(&body, len(f.body)+arrived)
		default:
			c.DeclareBody(&body, length)
		}
		if c.MustReserve() {
			c.frame = frame{} // it would keep the read buffer in memory
			if err := c.Reserve(); err != nil {
				return nil, err
			}
		}
		f.body = c.AppendBody(&body, in.Bytes()[:arrived])
		if in.Skip(arrived); end >= 0 {
			if in.Bytes()[0] != 0 {
				return nil, errLongerThanDeclared
			}
			in.Skip(1)
			return f, nil
		}
		if c.EngineConn == nil && len(f.body) > maxHeadBytes {
			return nil, errNotConnected
		}
		if err := c.Engine.CheckMessageSize(uint64(len(f.body))); err != nil {
			return nil, withReceipt(err, f.receipt())
		}
		if err := c.Fill(); err != nil {
			return nil, err
		}
	}
}
