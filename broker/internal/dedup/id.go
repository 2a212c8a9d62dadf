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
	value := p.Headers.Get(arguments.DeduplicationHeader)
	if value == nil && byMessageID && !p.Has(message.MessageID) {
		value = p.Headers.Get(binaryIDHeader)
	}
	name, isText := value.Text()
	switch n, isNumber := value.Int(); {
	case isNumber: // as STOMP would send it
		name = strconv.AppendInt(digits[:0], n, 10)
	case value == nil && byMessageID:
		name = p.MessageID
	case !isText && value != nil && value.Kind() != message.KindVoid:
		name = value.AppendCanonical(nil)
	}
	if len(name) == 0 {
		return id, false
	}
	sum := sha256.Sum256(name)
	return ID(sum[:idBytes]).as(false), true
}

func (id ID) as(transient bool) ID {
	if id[idBytes-1] &^= 1; transient {
		id[idBytes-1] |= 1
	}
	return id
}
