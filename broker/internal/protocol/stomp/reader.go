package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// noLength stands for a missing content-length. The body then ends at the first zero byte.
const noLength = -1

var errLongerThanDeclared = fatalError("Bad frame", "a body does not end where its content-length says")

// nextFrame gives a frame that is valid until the next call.
func (c *connection) nextFrame() (*frame, error) {
	in, f := &c.socket.In, &c.frame
	headSize, err := c.readHead()
	for err == nil && string(f.command) == "SEND" && c.link != nil {
		alarm := c.socket.Alarm()
		if alarm == nil {
			break
		}
		if err = c.waitOut(alarm); err == nil {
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
	if end < 0 || end > message.MaxBorrowedBody {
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

// block lets go of all that points into the inbox, so the head must be read again.
func (c *connection) waitOut(alarm *engine.Alarm) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.releaseBatch()
	c.frame = frame{}
	c.socket.In.Shrink()
	return c.socket.WaitUntilCleared(alarm)
}

// readHead parses a command and its headers into c.frame, and gives their size in the inbox.
func (c *connection) readHead() (size int, err error) {
	// What has been seen is parsed again only with another line, so a client that trickles costs little.
	for in, seen := &c.socket.In, 0; ; {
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
		if err := c.fill(); err != nil {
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

// readBody reads a body that is not all there, or is too large to stay in the inbox, into memory of its own as it arrives.
func (c *connection) readBody(f *frame, length int) (*frame, error) {
	defer func() { c.socket.ChargeMemory(-cap(f.body)) }()
	for in := &c.socket.In; ; {
		missing := noLength
		if length != noLength {
			missing = length - len(f.body)
		}
		end, arrived := bodyEnd(in.Bytes(), missing), len(in.Bytes())
		if end >= 0 {
			arrived = end
		}
		if err := c.makeRoom(len(f.body)+arrived, length); err != nil {
			return nil, err
		}
		f.body = c.socket.Gather(f.body, in.Bytes()[:arrived], c.reserved)
		if in.Skip(arrived); end >= 0 {
			if in.Bytes()[0] != 0 {
				return nil, errLongerThanDeclared
			}
			in.Skip(1)
			return f, nil
		}
		if c.link == nil && len(f.body) > maxHeadBytes {
			return nil, errNotConnected
		}
		if err := c.Engine.CheckMessageSize(uint64(len(f.body))); err != nil {
			return nil, withReceipt(err, f.receipt())
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// freeSpace reserves a large body's declared length or, without one, a step more than has arrived.
func (c *connection) makeRoom(arrived, length int) error {
	switch size := max(arrived, length); {
	case size <= c.reserved || !transport.IsLarge(size) || c.link == nil:
		return nil
	case length == noLength:
		return c.reserve(transport.RoomFor(arrived, c.Engine.MaxMessageBytes()))
	default:
		return c.reserve(length)
	}
}

// reserve finishes all work that points into the inbox, and then waits for room for a large body or gives that back.
func (c *connection) reserve(size int) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.releaseBatch()
	c.frame, c.reserved = frame{}, size
	return c.socket.Reserve(size)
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
