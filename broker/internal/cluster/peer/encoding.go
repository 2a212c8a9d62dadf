package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/broker/internal/message"
)

// A message of Raft's goes as its protocol buffer, in a frame. The library would copy each entry's data, in both
// directions, so this file writes and reads those two fields by itself.

// The numbers of Message.Entries and Entry.Data.
const entriesField, dataField protowire.Number = 7, 4

// writeMessage writes a frame, and takes the entries out of m.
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

// readMessage gives the frame's size too. The entries' data lies in the memory, unless that is nil.
func readMessage(r io.Reader) (m *raftpb.Message, memory *message.Memory, size int, err error) {
	if size, err = readFrameSize(r, maxFrameBytes); err != nil {
		return nil, nil, 0, err
	}
	var frame []byte
	if size < message.MinMemoryBytes {
		frame = make([]byte, size)
	} else {
		memory, frame = message.NewMemory(message.RoundUpForReuse(size))
	}
	if _, err := io.ReadFull(r, frame[:size]); err != nil {
		return nil, nil, 0, err
	}
	m = &raftpb.Message{}
	return m, memory, size, unmarshalAround(frame[:size], m, entriesField, func(encoded []byte) error {
		e := &raftpb.Entry{}
		m.Entries = append(m.Entries, e)
		return unmarshalAround(encoded, e, dataField, func(data []byte) error { e.Data = data; return nil })
	})
}

// unmarshalAround leaves each occurrence of one field of bytes to take, and all others to the library.
func unmarshalAround(encoded []byte, into proto.Message, field protowire.Number, take func([]byte) error) error {
	others := make([]byte, 0, 64)
	for len(encoded) > 0 {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if number != field || kind != protowire.BytesType {
			others = append(others, encoded[:size]...)
		} else {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			value, _ := protowire.ConsumeBytes(encoded[tagSize:])
			if err := take(value[:len(value):len(value)]); err != nil {
				return err
			}
		}
		encoded = encoded[size:]
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(others, into)
}
