package rawamqp1

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
)

// Where a transfer frame has its delivery's id and tag: after the list's head and the handle, and a constructor each.
const (
	idAt  = frameHeadSize + 6 + 5 + 1
	tagAt = idAt + 4 + 5
)

// Publisher sends messages of one size to a queue. It is a [flow.Publisher].
type Publisher struct {
	*Conn
	frameSize, bodySize int
	batch               []byte // copies of the frame, enough for one write
	sent                uint32

	mu      sync.Mutex // guards the fields below
	changed sync.Cond
	// The counts of transfers up to which the link's credit and the session's window reach.
	creditEnd, windowEnd uint32
	ended                bool
}

// Publisher gives the connection over to publishing: durable and unsettled if confirmed, else transient and settled.
func (c *Conn) Publisher(m rawamqp.Message, confirmed bool) (flow.Publisher, error) {
	if err := c.attach(m.Key, false, !confirmed); err != nil {
		return nil, err
	}
	durable, settled := no, yes
	if confirmed {
		durable, settled = yes, no
	}
	one := frame(composite(transfer, number(0), number(0), sized(codeBinary, "...."), number(0), settled),
		composite(header, durable), []byte{0, codeSmallUlong, data}, sized(codeBinary, string(make([]byte, m.Size))))
	p := &Publisher{Conn: c, frameSize: len(one), bodySize: m.Size, batch: bytes.Repeat(one, max(bufferSize/len(one), 1)), windowEnd: c.window}
	p.changed.L = &p.mu
	return p, nil
}

// Send publishes as many of the n messages as the broker allows, and as fit in one write.
func (p *Publisher) Send(stamp flow.Stamp, n int) (int, error) {
	if n = min(n, len(p.batch)/p.frameSize, p.awaitAllowance()); n == 0 {
		return 0, net.ErrClosed
	}
	for i := range n {
		one := p.batch[i*p.frameSize:][:p.frameSize]
		binary.BigEndian.PutUint32(one[idAt:], p.sent)
		binary.BigEndian.PutUint32(one[tagAt:], p.sent)
		stamp.Put(one[p.frameSize-p.bodySize:])
		stamp.Sequence++
		p.sent++
	}
	_, err := p.socket.Write(p.batch[:n*p.frameSize])
	return n, err
}

// awaitAllowance gives zero only once the connection has ended.
func (p *Publisher) awaitAllowance() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.ended {
		if allowed := min(int32(p.creditEnd-p.sent), int32(p.windowEnd-p.sent)); allowed > 0 {
			return int(allowed)
		}
		p.changed.Wait()
	}
	return 0
}

func (p *Publisher) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Signal()
}

// Listen takes credit, and reports accepted messages once for each read from the socket. Any other outcome is an error.
func (p *Publisher) Listen(confirmed func(n int)) error {
	defer p.update(func() { p.ended = true })
	for fresh := 0; ; {
		performative, fields, _, err := p.read()
		switch {
		case err != nil:
			return err
		case performative == flowState:
			p.update(func() { p.takeFlow(fields) })
		case performative == disposition:
			fields.skip(1)
			first, _ := fields.number()
			if last, isRange := fields.number(); isRange {
				fresh += int(last - first)
			}
			fields.skip(1)
			if outcome, _, _ := fields.next(); outcome != accepted {
				return errors.New("the broker did not accept a message")
			}
			fresh++
		default:
			return unexpected(performative, fields)
		}
		if fresh > 0 && p.mustWait() {
			confirmed(fresh)
			fresh = 0
		}
	}
}

func (p *Publisher) takeFlow(fields values) {
	received, _ := fields.number()
	window, _ := fields.number()
	p.windowEnd = received + window
	fields.skip(2)
	if _, forLink := fields.number(); forLink {
		count, _ := fields.number()
		credit, _ := fields.number()
		p.creditEnd = count + credit
	}
}
