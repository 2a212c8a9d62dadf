package convert

import (
	"encoding/binary"

	"github.com/warrenmq/warren/broker/internal/message"
)

// originalAnnotation names the broker's own annotation on a message that came by AMQP 1.0. The name is stored.
const originalAnnotation = "amqp1"

// original is what is needed beside the body to rebuild the message as it was sent. It is stored
// as the size (a uvarint) and the bytes of each part in turn.
type original struct {
	annotations []byte // a map, if there was one
	bare        []byte // the sections of properties and application properties
	// framing has, for each data section, the size of its head, that head, and the size of its share of the body.
	// It is empty if the body is whole sections.
	framing []byte
	footer  []byte
}

func (o *original) parts() [4]*[]byte {
	return [4]*[]byte{&o.annotations, &o.bare, &o.framing, &o.footer}
}

func appendPart(out, part []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(part))), part...)
}

// cutPart splits off what appendPart wrote.
func cutPart(data []byte) (part, rest []byte) {
	size, rest := cutSize(data)
	size = min(size, len(rest))
	return rest[:size], rest[size:]
}

func cutSize(data []byte) (size int, rest []byte) {
	n, width := binary.Uvarint(data)
	if width <= 0 {
		return 0, nil
	}
	return int(uint32(n)), data[width:]
}

// appendAnnotation appends the original as a field of the message's annotations.
func (o *original) appendAnnotation(out []byte) []byte {
	out = message.Table(out).Append(originalAnnotation, message.Value{byte(message.KindBytes), 0, 0, 0, 0})
	start := len(out)
	for _, part := range o.parts() {
		out = appendPart(out, *part)
	}
	return endLength(out, start)
}

// endLength fills in the 32-bit length before start.
func endLength(out []byte, start int) []byte {
	binary.BigEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

// read fills in the original, and reports whether the message came by AMQP 1.0.
func (o *original) read(m *message.Message) bool {
	stored, found := m.Annotations.Get(originalAnnotation).Text()
	for _, part := range o.parts() {
		*part, stored = cutPart(stored)
	}
	return found
}
