// Package bulktls is a TLS connection that moves many records with one system call. Go's own makes a call for each
// record of 16 KiB, and gives a reader no more than one, which costs more than the encryption does.
package bulktls

import (
	"bytes"
	"crypto/tls"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

const (
	// recordBytes is the most plain text in a record.
	recordBytes = 16 << 10
	// gatherBytes is the most that one write to the socket takes.
	gatherBytes = 256 << 10
	// A read into minStagedBytes or more takes the encrypted records into that same buffer, from stagingOffset on, and
	// so needs no memory of its own. The plain text follows behind them.
	stagingOffset  = 2 * recordBytes
	minStagedBytes = 2 * stagingOffset
)

// Conn is a tls.Conn with another Read and Write.
type Conn struct {
	*tls.Conn
	socket          *socket
	readMu, writeMu sync.Mutex
}

// Server is tls.Server.
func Server(conn net.Conn, config *tls.Config) *Conn {
	s := &socket{Conn: conn}
	return &Conn{Conn: tls.Server(s, config), socket: s}
}

// Client is tls.Client.
func Client(conn net.Conn, config *tls.Config) *Conn {
	s := &socket{Conn: conn}
	return &Conn{Conn: tls.Client(s, config), socket: s}
}

// NewListener is tls.NewListener.
func NewListener(inner net.Listener, config *tls.Config) net.Listener { return listener{inner, config} }

type listener struct {
	net.Listener
	config *tls.Config
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Server(conn, l.config), nil
}

// NetConn gives the connection that TLS runs over.
func (c *Conn) NetConn() net.Conn { return c.socket.Conn }

// Read waits for one record, and also gives those that came with it.
func (c *Conn) Read(into []byte) (n int, err error) {
	if err := c.Handshake(); err != nil {
		return 0, err
	}
	c.readMu.Lock()
	defer c.readMu.Unlock()
	s := c.socket
	if len(into) >= minStagedBytes {
		s.room = into[stagingOffset:len(into):len(into)]
	}
	n, err = c.Conn.Read(into[:min(len(into), recordBytes)])
	// An error after the first record comes again at the next Read.
	for s.mustNotWait = true; err == nil; {
		end := len(into)
		if s.borrowed && len(s.staged) > 0 {
			end -= cap(s.staged)
		}
		more, laterErr := c.Conn.Read(into[n:end])
		if n += more; more == 0 || laterErr != nil {
			break
		}
	}
	if len(s.staged) == 0 {
		s.staged = nil
	} else if s.borrowed {
		s.staged = bytes.Clone(s.staged)
	}
	s.room, s.borrowed, s.mustNotWait = nil, false, false
	return n, err
}

// Write gives the socket up to gatherBytes at a time.
func (c *Conn) Write(data []byte) (int, error) {
	n, err := c.WriteBuffers(net.Buffers{data})
	return int(n), err
}

// WriteBuffers is Write for data in several parts.
func (c *Conn) WriteBuffers(parts net.Buffers) (written int64, err error) {
	if err := c.Handshake(); err != nil {
		return 0, err
	}
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	defer c.socket.moreFollows.Store(false)
	for len(parts) > 0 && len(parts[len(parts)-1]) == 0 {
		parts = parts[:len(parts)-1]
	}
	write := func(data []byte, moreFollows bool) {
		if err == nil && len(data) > 0 {
			var n int
			c.socket.moreFollows.Store(moreFollows)
			n, err = c.Conn.Write(data)
			written += int64(n)
		}
	}
	for i, part := range parts {
		// The last record takes the others along. So each wait for the socket is within a Write of TLS, which a Close interrupts.
		last := len(part)
		if i == len(parts)-1 {
			last = (len(part) - 1) / recordBytes * recordBytes
		}
		write(part[:last], true)
		write(part[last:], false)
	}
	return written, err
}

// WriteBuffers writes the parts to any connection, with as few system calls as that allows.
func WriteBuffers(to net.Conn, parts net.Buffers) (int64, error) {
	if conn, ok := to.(interface {
		WriteBuffers(net.Buffers) (int64, error)
	}); ok {
		return conn.WriteBuffers(parts)
	}
	return parts.WriteTo(to)
}

// socket lies under TLS, which lets one goroutine read it and one write to it.
type socket struct {
	net.Conn

	// staged is what has been read and not yet given to TLS. room is where it may be read to, and borrowed says that it lies there.
	staged, room          []byte
	borrowed, mustNotWait bool

	moreFollows atomic.Bool
	gathered    *[]byte
}

func (s *socket) Read(into []byte) (int, error) {
	switch {
	case len(s.staged) > 0:
	case s.mustNotWait:
		return 0, os.ErrDeadlineExceeded // the one kind of error after which TLS goes on
	case s.room == nil:
		return s.Conn.Read(into)
	default:
		n, err := s.Conn.Read(s.room)
		if s.staged, s.borrowed = s.room[:n], true; n == 0 {
			return 0, err
		}
	}
	n := copy(into, s.staged)
	s.staged = s.staged[n:]
	return n, nil
}

var gatherBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, gatherBytes+2*recordBytes)) }}

func (s *socket) Write(record []byte) (int, error) {
	moreFollows := s.moreFollows.Load()
	if s.gathered == nil {
		if !moreFollows {
			return s.Conn.Write(record)
		}
		s.gathered = gatherBuffers.Get().(*[]byte)
	}
	if *s.gathered = append(*s.gathered, record...); moreFollows && len(*s.gathered) < gatherBytes {
		return len(record), nil
	}
	_, err := s.Conn.Write(*s.gathered)
	*s.gathered = (*s.gathered)[:0]
	gatherBuffers.Put(s.gathered)
	if s.gathered = nil; err != nil {
		return 0, err
	}
	return len(record), nil
}
