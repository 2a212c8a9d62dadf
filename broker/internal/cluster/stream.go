package cluster

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"net"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	streamBufferBytes = 64 << 10
	// maxInboxBytes, and one message, is what one connection may have waiting for the loop.
	maxInboxBytes = 4 << 20

	// The numbers of Message.Entries and Entry.Data in Raft's protocol buffers.
	entriesField protowire.Number = 7
	dataField    protowire.Number = 4
)

// envelope is a message of Raft's, and who sent it.
type envelope struct {
	from    Peer
	message *raftpb.Message
	// taken, if set, is closed when the message leaves the inbox.
	taken chan struct{}
}

func (e envelope) take() *raftpb.Message {
	if e.taken != nil {
		close(e.taken)
	}
	return e.message
}

// stream writes all the messages that wait at once, until that fails.
func stream(ctx context.Context, conn net.Conn, queue chan *raftpb.Message) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	w := bufio.NewWriterSize(patientConn{conn, sendPatience}, streamBufferBytes)
	for {
		select {
		case <-ctx.Done():
			return
		case m := <-queue:
			if writeMessage(w, m) != nil || len(queue) == 0 && w.Flush() != nil {
				return
			}
		}
	}
}

// writeMessage writes a frame, and takes the entries out of m. It writes their data from where that
// lies, since marshalling would copy a large message once for each peer.
func writeMessage(w *bufio.Writer, m *raftpb.Message) error {
	entries := m.Entries
	m.Entries = nil
	head, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, frameHeaderBytes, 64), m)
	parts, size := append(make([][]byte, 0, 1+2*len(entries)), head), len(head)-frameHeaderBytes
	for _, e := range entries {
		fields, entryErr := proto.Marshal(&raftpb.Entry{Term: e.Term, Index: e.Index, Type: e.Type})
		if err = errors.Join(err, entryErr); e.Data != nil {
			fields = appendLength(fields, dataField, len(e.Data))
		}
		opening := append(appendLength(nil, entriesField, len(fields)+len(e.Data)), fields...)
		parts, size = append(parts, opening, e.Data), size+len(opening)+len(e.Data)
	}
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(head, uint32(size))
	for _, part := range parts {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// appendLength opens a field of so many bytes.
func appendLength(out []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.BytesType), uint64(length))
}

func (n *Node) receiveMessages(conn net.Conn, from Peer) error {
	reader := bufio.NewReader(conn)
	var buffer []byte
	for waiting := 0; ; {
		var err error
		if buffer, err = readFrame(reader, buffer, maxFrameBytes); err != nil {
			return err
		}
		e := envelope{from: from, message: &raftpb.Message{}}
		if err := proto.Unmarshal(buffer, e.message); err != nil {
			return err
		}
		if waiting += len(buffer); waiting >= maxInboxBytes {
			e.taken, waiting = make(chan struct{}), 0
		}
		if cap(buffer) > maxInboxBytes {
			buffer = nil
		}
		if !n.enqueue(e) {
			return nil
		}
	}
}

// enqueue reports false if the node stops first.
func (n *Node) enqueue(e envelope) bool {
	select {
	case n.inbox <- e:
	case <-n.ctx.Done():
		return false
	}
	if e.taken != nil {
		select {
		case <-e.taken:
		case <-n.ctx.Done():
			return false
		}
	}
	return true
}
