package store

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Checksum is that of a message's record in the log. Working it out ahead of Tx.PublishWith keeps that from under the locks.
type Checksum struct {
	of  message.Message
	sum uint32
}

// Compute needs no lock.
func (c *Checksum) Compute(m *message.Message) { c.of, c.sum = *m, format.MessageChecksum(m) }

// isOf goes by where the parts lie, since a message is changed only by replacing some of them.
func (c *Checksum) isOf(m *message.Message) bool {
	same := func(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
	return c != nil && same(c.of.Body, m.Body) && same(c.of.Properties, m.Properties) && same(c.of.Annotations, m.Annotations) &&
		same(c.of.RoutingKey, m.RoutingKey) && c.of.Exchange == m.Exchange
}
