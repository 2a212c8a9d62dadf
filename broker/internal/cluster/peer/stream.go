package peer

import (
	"bufio"
	"context"
	"net"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/message"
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
	sendTimeout = 5 * time.Second
	// Only small entries are gathered in the buffer. TLS gathers the rest by itself.
	streamBufferBytes = 16 << 10

	inboxLength = 256
	// maxInboxBytes, and one message, is what one connection may have waiting in the inbox.
	maxInboxBytes = 4 << 20
)

type outgoing struct {
	raft *raftpb.Message
	held []*message.Memory
}

// Send never waits, and reports whether the message was queued. held is released once it has been written.
func (t *Transport) Send(to string, m *raftpb.Message, held []*message.Memory) bool {
	l := t.Link(to)
	if l == nil {
		return false
	}
	queue := l.control
	if m.GetType() == raftpb.MsgApp {
		queue = l.entries
	}
	select {
	case queue <- outgoing{m, held}:
		return true
	default:
		return false
	}
}

// keepSending drops what it cannot send. Raft sends again what is still needed.
func (l *Link) keepSending(ctx context.Context, queue chan outgoing) {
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
func stream(ctx context.Context, conn net.Conn, queue chan outgoing) (err error) {
	for w := bufio.NewWriterSize(WithTimeout(conn, sendTimeout), streamBufferBytes); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m := <-queue:
			if err = writeMessage(w, m.raft); err == nil && len(queue) == 0 {
				err = w.Flush()
			}
			for _, memory := range m.held {
				memory.Release()
			}
		}
	}
	return err
}

// Message is one of Raft's, and who sent it.
type Message struct {
	From Peer
	// Memory, unless nil, has the data of its entries, and is the receiver's to release.
	Memory *message.Memory
	raft   *raftpb.Message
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
	for waiting := 0; t.ctx.Err() == nil; {
		m, size := Message{From: from}, 0
		if m.raft, m.Memory, size, err = readMessage(reader); err != nil {
			return err
		}
		if waiting += size; waiting >= maxInboxBytes {
			m.taken, waiting = make(chan struct{}), 0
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
