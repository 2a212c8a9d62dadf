package cluster

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func frameOf(t *testing.T, m *raftpb.Message) []byte {
	var out bytes.Buffer
	w := bufio.NewWriter(&out)
	if err := writeMessage(w, proto.CloneOf(m)); err != nil || w.Flush() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func FuzzAWrittenMessageIsRaftsProtocolBuffer(f *testing.F) {
	f.Add(uint64(0), []byte{}, uint8(0))
	f.Add(uint64(1), []byte("a batch"), uint8(1))
	f.Add(uint64(1<<63), make([]byte, 20000), uint8(7))
	f.Fuzz(func(t *testing.T, index uint64, data []byte, entries uint8) {
		sent := &raftpb.Message{Type: raftpb.MsgApp.Enum(), Index: &index, Commit: &index, Context: data}
		for i := range entries % 8 {
			e := &raftpb.Entry{Index: &index, Term: new(uint64(i)), Data: [][]byte{data, nil, {}}[i%3]}
			if sent.Entries = append(sent.Entries, e); i%2 == 1 {
				e.Type = raftpb.EntryConfChange.Enum()
			}
		}
		wire, got := bytes.NewReader(frameOf(t, sent)), &raftpb.Message{}
		frame, err := readFrame(wire, nil, maxFrameBytes)
		if err != nil || wire.Len() > 0 || proto.Unmarshal(frame, got) != nil || !proto.Equal(got, sent) {
			t.Errorf("sent %v, got %v, %v", sent, got, err)
		}
	})
}

func TestTheInboxIsBoundedByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		n := &Node{inbox: make(chan envelope, inboxLength), ctx: ctx}
		near, far := net.Pipe()
		defer near.Close()
		frame := frameOf(t, &raftpb.Message{Entries: []*raftpb.Entry{{Data: make([]byte, maxInboxBytes/2)}}})
		go func() { _ = n.receiveMessages(far, Peer{}) }() // it ends with the test
		go func() {
			for err := error(nil); err == nil; {
				_, err = near.Write(frame)
			}
		}()
		for range 3 {
			if synctest.Wait(); len(n.inbox) != 2 {
				t.Fatalf("%d messages wait", len(n.inbox))
			}
			(<-n.inbox).take()
			(<-n.inbox).take()
		}
	})
}

func TestAFollowerThatIsSlowToAnswerIsNotSentTheSameEntriesAgainAndAgain(t *testing.T) {
	inCluster(t, 1, 5, func(c *simCluster) {
		c.segmentBytes = 1 << 20 // so that no snapshot is due
		c.settle()
		slow := c.others(c.leader())[0]
		c.stop(slow)
		leader := c.leader()
		c.stop(leader)
		// It answers heartbeats, and none of the appends by which a new leader looks for the end of its log.
		var appends, withEntries atomic.Int32
		c.net.locked(func() {
			c.net.loses = func(to string, m *raftpb.Message) bool {
				lost := to == slow && m.GetType() == raftpb.MsgApp
				if lost && appends.Add(1) > 0 && len(m.Entries) > 0 {
					withEntries.Add(1)
				}
				return lost
			}
		})
		c.start(leader, slow)
		time.Sleep(2 * time.Second)
		if appends.Load() < 10 || withEntries.Load() > 0 {
			c.t.Errorf("%d of %d probes had entries", withEntries.Load(), appends.Load())
		}
	})
}
