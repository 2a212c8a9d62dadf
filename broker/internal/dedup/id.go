// Package dedup remembers the ids of the messages that a queue or an exchange has taken, so that it
// can tell a second copy. An id is stored in the same batch as its message: a crash keeps both or
// neither. The vhost's lock guards all of it.
package dedup

import (
	"crypto/sha256"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// ID is 95 bits of the SHA-256 of what names a message, and one that says whether that message is
// transient. Two different names have the same ID about as often as a disk returns wrong data unnoticed.
type ID [idBytes]byte

const idBytes = 12

// binaryIDHeader has the message-id of an AMQP 1.0 message, if the property cannot.
const binaryIDHeader = "x-message-id"

// Of gives a message's id, if it has one.
func Of(p *message.Properties, byMessageID bool) (id ID, found bool) {
	var digits [20]byte
	name := nameIn(p.Headers.Get(arguments.DeduplicationHeader), digits[:0])
	if len(name) == 0 && byMessageID {
		if name = p.MessageID; len(name) == 0 {
			name = nameIn(p.Headers.Get(binaryIDHeader), digits[:0])
		}
	}
	if len(name) == 0 {
		return id, false
	}
	sum := sha256.Sum256(name)
	return ID(sum[:idBytes]).as(false), true
}

// nameIn gives a number as its digits, which is how STOMP would send it.
func nameIn(value message.Value, buffer []byte) []byte {
	if n, isNumber := value.Int(); isNumber {
		return strconv.AppendInt(buffer, n, 10)
	} else if text, isText := value.Text(); isText || value == nil || value.Kind() == message.KindVoid {
		return text
	}
	return value.AppendCanonical(nil)
}

func (id ID) as(transient bool) ID {
	if id[idBytes-1] &^= 1; transient {
		id[idBytes-1] |= 1
	}
	return id
}
