package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// A connection between peers opens with a hello, which says what it is for. A frame is its length
// in four bytes, then that many.

const (
	// wireVersion rises when nodes of two releases can no longer work together.
	wireVersion = 1
	// greetingTime limits a dial, and the wait for a hello or a report.
	greetingTime = 2 * time.Second

	frameHeaderBytes = 4
	maxJSONBytes     = 1 << 20
	// maxFrameBytes is all that a protocol buffer may have, and well above the largest message.
	maxFrameBytes = 1<<31 - 1
)

type purpose string

const (
	purposeRaft     purpose = "raft"     // frames of Raft's messages, one way
	purposeReport   purpose = "report"   // a report for each byte received
	purposeSnapshot purpose = "snapshot" // an answer, the files, and another answer
	purposeRelay    purpose = "relay"    // an answer, then a client's bytes both ways
	purposeStop     purpose = "stop"     // an answer, once the sender's clients are evicted
)

type hello struct {
	Version  int           `json:"version"`
	Purpose  purpose       `json:"purpose"`
	From     Peer          `json:"from"`
	Snapshot *snapshotHead `json:"snapshot,omitempty"`
	Client   *clientHead   `json:"client,omitempty"`
}

func (n *Node) dial(ctx context.Context, to Peer, h hello) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	conn, err := n.network.Dial(ctx, to.Address)
	if err != nil {
		return nil, err
	}
	h.Version, h.From = wireVersion, n.self
	if err := errors.Join(writeJSON(patientConn{conn, greetingTime}, h), conn.SetDeadline(time.Time{})); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// endFrame fills in the length of the frame that begins with room for it.
func endFrame(frame []byte) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeaderBytes))
}

// readFrame reads into buffer if that has room.
func readFrame(r io.Reader, buffer []byte, limit uint32) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], frameHeaderBytes)[:frameHeaderBytes]
	if _, err := io.ReadFull(r, buffer); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(buffer)
	if size > limit {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	buffer = slices.Grow(buffer[:0], int(size))[:size]
	_, err := io.ReadFull(r, buffer)
	return buffer, err
}

func writeJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	frame := append(make([]byte, frameHeaderBytes), data...)
	endFrame(frame)
	_, err = w.Write(frame)
	return err
}

func readJSON(r io.Reader, value any) error {
	data, err := readFrame(r, nil, maxJSONBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

var errDeclined = errors.New("the peer declined")

func writeAnswer(w io.Writer, yes bool) error {
	answer := []byte{'N'}
	if yes {
		answer[0] = 'Y'
	}
	_, err := w.Write(answer)
	return err
}

func readAnswer(r io.Reader) error {
	var answer [1]byte
	if _, err := io.ReadFull(r, answer[:]); err != nil {
		return err
	}
	if answer[0] != 'Y' {
		return errDeclined
	}
	return nil
}

// patientConn fails when it stands still for its patience, however long the whole takes.
type patientConn struct {
	net.Conn
	patience time.Duration
}

func (c patientConn) Read(into []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(into)
}

func (c patientConn) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, maxMessageBytes) {
		if err := c.SetWriteDeadline(time.Now().Add(c.patience)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
