package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The limits that Raft must be given, on which those of the queues here rest.
const (
	MaxMessageBytes = 1 << 20
	// MaxInflightBytes, and one message, is what a peer may have been sent and not have synced.
	MaxInflightBytes = 8 << 20
	MaxInflight      = 1024
)

const (
	// queueLength needs no limit in bytes beside it: entries are queued only within MaxInflightBytes.
	queueLength = 4 * MaxInflight
	// sendTimeout is how long a peer may take nothing before its connection is made anew.
	sendTimeout       = 5 * time.Second
	streamBufferBytes = 64 << 10

	inboxLength = 256
	// maxInboxBytes, and one message, is what one connection may have waiting in the inbox.
	maxInboxBytes = 4 << 20

	// The numbers of Message.Entries and Entry.Data in Raft's protocol buffers.
	entriesField protowire.Number = 7
	dataField    protowire.Number = 4
)

// Send never waits, and reports whether the message was queued.
func (t *Transport) Send(to string, m *raftpb.Message) bool {
	l := t.Link(to)
	if l == nil {
		return false
	}
	queue := l.control
	if m.GetType() == raftpb.MsgApp {
		queue = l.entries
	}
	select {
	case queue <- m:
		return true
	default:
		return false
	}
}

// keepSending drops what it cannot send. Raft sends again what is still needed.
func (l *Link) keepSending(ctx context.Context, queue chan *raftpb.Message) {
	for goOn := true; goOn; goOn = Sleep(ctx, RedialPause) {
		if contact, answers := l.Contact(); answers {
			// The prober is the one to report a peer that cannot be reached.
			_ = l.transport.Call(contact, l.peer, Hello{Purpose: PurposeRaft}, func(conn net.Conn) error { return stream(contact, conn, queue) })
		}
		for range len(queue) {
			<-queue
		}
	}
}

// stream writes all the messages that wait at once, until that fails.
func stream(ctx context.Context, conn net.Conn, queue chan *raftpb.Message) (err error) {
	for w := bufio.NewWriterSize(WithTimeout(conn, sendTimeout), streamBufferBytes); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m := <-queue:
			if err = writeMessage(w, m); err == nil && len(queue) == 0 {
				err = w.Flush()
			}
		}
	}
	return err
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

// Message is one of Raft's, and who sent it.
type Message struct {
	From Peer
	raft *raftpb.Message
	// taken, if set, is closed by Take. Until then its connection reads no more.
	taken chan struct{}
}

// Inbox yields the messages that have come. The receiver must call Take on each.
func (t *Transport) Inbox() <-chan Message { return t.inbox }

// Take gives Raft's message, and makes room for more.
func (m Message) Take() *raftpb.Message {
	if m.taken != nil {
		close(m.taken)
	}
	return m.raft
}

func (t *Transport) receiveMessages(conn net.Conn, from Peer) (err error) {
	reader := bufio.NewReader(conn)
	var buffer []byte
	for waiting := 0; t.ctx.Err() == nil; {
		if buffer, err = readFrame(reader, buffer, maxFrameBytes); err != nil {
			return err
		}
		m := Message{From: from, raft: &raftpb.Message{}}
		if err := proto.Unmarshal(buffer, m.raft); err != nil {
			return err
		}
		if waiting += len(buffer); waiting >= maxInboxBytes {
			m.taken, waiting = make(chan struct{}), 0
		}
		if cap(buffer) > maxInboxBytes {
			buffer = nil
		}
		select {
		case t.inbox <- m:
		case <-t.ctx.Done():
		}
		if m.taken != nil {
			select {
			case <-m.taken:
			case <-t.ctx.Done():
			}
		}
	}
	return nil
}
