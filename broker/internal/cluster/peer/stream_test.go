package peer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"testing"
	"testing/synctest"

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
		frame, got := frameOf(t, sent), &raftpb.Message{}
		if err := proto.Unmarshal(frame[frameHeaderBytes:], got); err != nil || !proto.Equal(got, sent) {
			t.Errorf("sent %v, got %v, %v", sent, got, err)
		}
		if got, _, _, err := readMessage(bytes.NewReader(frame)); err != nil || !proto.Equal(got, sent) {
			t.Errorf("sent %v, read %v, %v", sent, got, err)
		}
	})
}

func FuzzAMessageIsReadAsTheLibraryReadsIt(f *testing.F) {
	seed, _ := proto.Marshal(&raftpb.Message{Term: new(uint64(3)), Entries: []*raftpb.Entry{{Data: []byte("one")}, {Index: new(uint64(9))}}})
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		want := &raftpb.Message{}
		wantErr := proto.Unmarshal(encoded, want)
		got, _, _, err := readMessage(bytes.NewReader(append(binary.BigEndian.AppendUint32(nil, uint32(len(encoded))), encoded...)))
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Errorf("read %v, %v; the library gives %v, %v", got, err, want, wantErr)
		}
	})
}

func TestTheInboxIsBoundedByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		n := NewTransport(ctx, Config{})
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
			(<-n.inbox).Take()
			(<-n.inbox).Take()
		}
	})
}
