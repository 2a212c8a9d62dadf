package peer

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

const (
	// HelloTimeout limits a dial, and the wait for a Hello or a Status.
	HelloTimeout = 2 * time.Second

	// A frame is its length in four bytes, then that many.
	frameHeaderBytes = 4
	maxJSONBytes     = 1 << 20
	// maxFrameBytes is all that a protocol buffer may have, and well above the largest message.
	maxFrameBytes = 1<<31 - 1
)

func readFrameSize(r io.Reader, limit uint32) (int, error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return 0, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	return int(size), nil
}

func writeJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

func readJSON(r io.Reader, value any) error {
	size, err := readFrameSize(r, maxJSONBytes)
	if err != nil {
		return err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// WriteAck says yes or no in one byte.
func WriteAck(w io.Writer, yes bool) error {
	ack := []byte{'N'}
	if yes {
		ack[0] = 'Y'
	}
	_, err := w.Write(ack)
	return err
}

// ReadAck gives an error for a no.
func ReadAck(r io.Reader) error {
	var ack [1]byte
	_, err := io.ReadFull(r, ack[:])
	if err == nil && ack[0] != 'Y' {
		return errors.New("the peer declined")
	}
	return err
}

// WithTimeout gives a connection that fails when it stands still for that long, however long the whole takes.
func WithTimeout(conn net.Conn, timeout time.Duration) net.Conn { return timeoutConn{conn, timeout} }

type timeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c timeoutConn) Read(into []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(into)
}

func (c timeoutConn) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, MaxMessageBytes) {
		if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
