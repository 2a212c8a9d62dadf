package shovel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
)

var errNacked = blockedError{errors.New("it refuses the next message; a queue may be full")}

// confirms follows what another broker does with the one batch that is in flight. It may answer in any order.
type confirms struct {
	mu       sync.Mutex // guards the fields below
	messages []message.Message
	outcomes []outcome
	// before is the tag before the batch's first, and open the position of its first message that is not settled.
	before  uint64
	open    int
	settled chan struct{}
}

type outcome struct {
	settled bool
	refusal error
}

// expect starts a batch, and gives a channel that is closed when all of it is settled.
func (c *confirms) expect(messages []message.Message) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages, c.outcomes, c.open, c.settled = messages, make([]outcome, len(messages)), 0, make(chan struct{})
	return c.settled
}

func (c *confirms) settle(tag uint64, multiple, nacked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tag <= c.before || tag-c.before > uint64(len(c.outcomes)) || c.open == len(c.outcomes) {
		return
	}
	last := int(tag - c.before - 1)
	first := last
	if multiple {
		first = c.open
	}
	for i := first; i <= last; i++ {
		if o := &c.outcomes[i]; !o.settled {
			if o.settled = true; nacked {
				o.refusal = cmp.Or[error](o.refusal, errNacked)
			}
		}
	}
	for c.open < len(c.outcomes) && c.outcomes[c.open].settled {
		c.open++
	}
	if c.open == len(c.outcomes) {
		close(c.settled)
	}
}

// noteReturned blames the first message that it can be, since a return has no tag. It comes before its message's
// confirm, so the one that is blamed is never a later one.
func (c *confirms) noteReturned(returned *message.Message, bodySize uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == len(c.outcomes) {
		return
	}
	blamed := c.open
	for i := c.open; i < len(c.outcomes); i++ {
		m := &c.messages[i]
		if !c.outcomes[i].settled && m.Exchange == returned.Exchange && bytes.Equal(m.RoutingKey, returned.RoutingKey) && uint64(len(m.Body)) == bodySize {
			blamed = i
			break
		}
	}
	c.outcomes[blamed].refusal = fmt.Errorf("exchange '%s' routes the key '%s' to no queue", returned.Exchange, returned.RoutingKey)
}

// result ends the batch. It gives how many messages in a row were confirmed, and the refusal of the next if it has one.
func (c *confirms) result() (confirmed int, refusal error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if confirmed = slices.IndexFunc(c.outcomes, func(o outcome) bool { return !o.settled || o.refusal != nil }); confirmed < 0 {
		confirmed = len(c.outcomes)
	} else {
		refusal = c.outcomes[confirmed].refusal
	}
	c.before += uint64(len(c.outcomes))
	c.messages, c.outcomes, c.open = nil, nil, 0
	return confirmed, refusal
}
