package transport

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// ReadBufferBytes is the most that a protocol can see at once. A larger body is copied out as it arrives.
	ReadBufferBytes = 256 << 10
	// idleReadBytes is the buffer in which a TLS or WebSocket connection waits. Plain TCP waits with none.
	idleReadBytes = 2 << 10
	// alarmReadBytes is the most that is read at once during an alarm, since it may stay in memory until that ends.
	alarmReadBytes = 4 << 10
	// contendedReadBytes is the same limit while connections wait for the receive budget.
	contendedReadBytes = 16 << 10
	// See FillFrame.
	longFrameBytes, pastFrameBytes = 96 << 10, 2 << 10
)

var readBuffers = sync.Pool{New: func() any { return new([ReadBufferBytes]byte) }}

// ReadBuffer reads from a socket into a buffer that protocols parse in place.
type ReadBuffer struct {
	conn     *Conn
	tryRead  func(fd uintptr) bool
	received atomic.Uint64
	filling  atomic.Bool

	pooled *[ReadBufferBytes]byte
	small  []byte
	unread []byte // its capacity reaches the end of the buffer
	end    int    // how far the buffer may be filled
	count  int    // the result of the last read
	err    error
	// readInAlarm says that there was an alarm at the last read.
	readInAlarm bool
}

// Bytes gives what has been read and not yet skipped. Slices of it are valid until the next Fill or Shrink.
func (in *ReadBuffer) Bytes() []byte { return in.unread }

// Skip marks the first n bytes as dealt with.
func (in *ReadBuffer) Skip(n int) { in.unread = in.unread[n:] }

// Shrink gives the buffer back before a long wait, and keeps only what is unread.
func (in *ReadBuffer) Shrink() {
	unread := bytes.Clone(in.unread)
	in.release()
	in.unread = unread
}

// Need waits until there are at least n bytes, which must be no more than ReadBufferBytes.
func (in *ReadBuffer) Need(n int) ([]byte, error) {
	for len(in.unread) < n {
		if err := in.Fill(); err != nil {
			return nil, err
		}
	}
	return in.unread, nil
}

// Fill waits for more bytes.
func (in *ReadBuffer) Fill() error { return in.FillFrame(0) }

// FillFrame is Fill while a frame of that size is arriving. It reads little past a long one, since the part of the next
// frame that it reads has to be moved to the start of the buffer.
func (in *ReadBuffer) FillFrame(size int) error {
	if in.end = ReadBufferBytes; size >= longFrameBytes && size > len(in.unread) {
		in.end = min(size+pastFrameBytes, ReadBufferBytes)
	}
	in.filling.Store(true)
	defer in.filling.Store(false)
	switch {
	case len(in.unread) == ReadBufferBytes:
		return io.ErrShortBuffer
	case in.conn.raw == nil:
		in.readBlocking()
	default:
		if err := in.conn.raw.Read(in.tryRead); err != nil {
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
func (in *ReadBuffer) readReady(fd uintptr) bool {
	room := in.freeSpace()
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

// readBlocking waits in a small buffer, unless a part of a frame has already arrived.
func (in *ReadBuffer) readBlocking() {
	if len(in.unread) > 0 {
		in.count, in.err = in.conn.socket.Read(in.freeSpace())
	} else {
		in.release()
		if in.small == nil {
			in.small = make([]byte, idleReadBytes)
		}
		in.unread = in.small[:0]
		in.count, in.err = in.conn.socket.Read(in.small)
	}
	in.readInAlarm = in.conn.currentAlarm() != nil
}

// freeSpace moves what is unread to the start of a full-sized buffer, and gives the rest of that.
func (in *ReadBuffer) freeSpace() []byte {
	if in.pooled == nil {
		in.pooled = readBuffers.Get().(*[ReadBufferBytes]byte)
	}
	if cap(in.unread) != ReadBufferBytes || &in.unread[:1][0] != &in.pooled[0] {
		in.unread = in.pooled[:copy(in.pooled[:], in.unread)]
	}
	room := in.pooled[len(in.unread):in.end]
	if in.readInAlarm = in.conn.currentAlarm() != nil; in.readInAlarm {
		return room[:min(len(room), alarmReadBytes)]
	}
	if in.conn.server.receiving.contended.Load() {
		return room[:min(len(room), contendedReadBytes)]
	}
	return room
}

func (in *ReadBuffer) release() {
	if in.pooled != nil {
		readBuffers.Put(in.pooled)
	}
	in.pooled, in.unread = nil, nil
}
