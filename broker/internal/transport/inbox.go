package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// InboxBytes is the most that a protocol can wait to see at once. It gathers larger things itself.
	InboxBytes = 256 << 10
	// smallInboxBytes is what a socket holds while it waits, if it cannot wait without a buffer.
	smallInboxBytes = 2 << 10
)

var inboxBuffers = sync.Pool{New: func() any { return new([InboxBytes]byte) }}

// Inbox reads from a socket into a buffer that protocols parse in place.
type Inbox struct {
	socket   net.Conn
	raw      syscall.RawConn // nil unless the socket is plain TCP
	tryRead  func(fd uintptr) bool
	received atomic.Uint64
	filling  atomic.Bool

	pooled *[InboxBytes]byte
	small  []byte
	unread []byte // runs to the end of its buffer in capacity
	count  int    // the result of the last read
	err    error
}

func (in *Inbox) init(socket net.Conn, raw syscall.RawConn) {
	in.socket, in.raw, in.tryRead = socket, raw, in.readReady
}

// Bytes gives what has been read and not yet skipped. Slices of it are valid until the next Fill.
func (in *Inbox) Bytes() []byte { return in.unread }

// Skip marks the first n bytes as dealt with.
func (in *Inbox) Skip(n int) { in.unread = in.unread[n:] }

// Need waits until there are at least n bytes, which must be no more than InboxBytes.
func (in *Inbox) Need(n int) ([]byte, error) {
	for len(in.unread) < n {
		if err := in.Fill(); err != nil {
			return nil, err
		}
	}
	return in.unread, nil
}

// Fill waits for more bytes.
func (in *Inbox) Fill() error {
	in.filling.Store(true)
	defer in.filling.Store(false)
	switch {
	case len(in.unread) == InboxBytes:
		return io.ErrShortBuffer
	case in.raw == nil:
		in.readBlocking()
	default:
		if err := in.raw.Read(in.tryRead); err != nil {
			return err
		}
	}
	if in.count <= 0 {
		return in.err
	}
	in.unread = in.unread[:len(in.unread)+in.count]
	in.received.Add(uint64(in.count))
	return nil
}

// readReady reads what is there. If nothing is, it gives the buffer back for the wait.
func (in *Inbox) readReady(fd uintptr) bool {
	room := in.makeRoom()
	for {
		n, err := syscall.Read(int(fd), room)
		switch in.count, in.err = n, io.EOF; {
		case err == nil:
			return true
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EAGAIN):
			if len(in.unread) == 0 {
				in.release()
			}
			return false
		default:
			in.err = os.NewSyscallError("read", err)
			return true
		}
	}
}

// readBlocking waits in a small buffer unless it is in the middle of something.
func (in *Inbox) readBlocking() {
	if len(in.unread) > 0 {
		in.count, in.err = in.socket.Read(in.makeRoom())
		return
	}
	in.release()
	if in.small == nil {
		in.small = make([]byte, smallInboxBytes)
	}
	in.unread = in.small[:0]
	in.count, in.err = in.socket.Read(in.small)
}

// makeRoom moves what is unread to the start of a full-sized buffer, and gives the rest of that.
func (in *Inbox) makeRoom() []byte {
	if in.pooled == nil {
		in.pooled = inboxBuffers.Get().(*[InboxBytes]byte)
	}
	if cap(in.unread) != InboxBytes {
		in.unread = in.pooled[:copy(in.pooled[:], in.unread)]
	}
	return in.pooled[len(in.unread):]
}

func (in *Inbox) release() {
	if in.pooled != nil {
		inboxBuffers.Put(in.pooled)
	}
	in.pooled, in.unread = nil, nil
}
