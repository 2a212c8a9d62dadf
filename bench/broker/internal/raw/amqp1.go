package raw

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"sync"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

const (
	wideOpen = math.MaxInt32
	// settledCredit is for a consumer that acknowledges nothing, and so has no prefetch. It is above the generator's window.
	settledCredit = 1 << 16
)

// AMQP1 is an AMQP 1.0 connection with one session and one link.
type AMQP1 struct {
	*conn
	// deliveryID is that of the latest transfer to a consumer.
	deliveryID [4]byte
	// partial is the delivery whose further frames are to come, and start the first bytes of its body.
	partial frame
	start   [flow.StampSize]byte
	// frameMax is the broker's.
	frameMax int

	mu      sync.Mutex // guards the fields below
	changed sync.Cond
	// The counts of transfers up to which the link's credit and the session's window let a publisher go.
	creditEnd, windowEnd uint32
	ended                bool
}

// OpenAMQP1 logs in over the socket, which it closes on failure, and begins the session.
func OpenAMQP1(socket net.Conn, user, password string) (*AMQP1, error) {
	c := &AMQP1{}
	c.conn, c.changed.L = &conn{dialect: dialect{cut: c.cutFrame, explain: quote}, socket: socket}, &c.mu
	for _, request := range [][]byte{
		[]byte("AMQP\x03\x01\x00\x00"),
		framed(composite(saslInit, sized(codeSymbol, "PLAIN"), sized(codeBinary, "\x00"+user+"\x00"+password))),
		slices.Concat([]byte("AMQP\x00\x01\x00\x00"), framed(composite(open, sized(codeString, "bench"), null, number(bulkSize/2)))),
		framed(composite(begin, null, number(0), number(wideOpen), number(wideOpen))),
	} {
		if err := c.call(request, 1, reply); err != nil {
			return nil, fmt.Errorf("opening an AMQP 1.0 connection: %w", err)
		}
	}
	return c, nil
}

// cutFrame also takes note of the window and the credit that the broker gives.
func (c *AMQP1) cutFrame(in []byte) (f frame, size int) {
	if len(in) < frameHeadSize {
		return f, 0
	} else if string(in[:4]) == "AMQP" {
		return frame{kind: ignored}, frameHeadSize
	} else if size = max(int(binary.BigEndian.Uint32(in)), frameHeadSize); size > len(in) {
		return f, 0
	}
	payload := values(in[frameHeadSize:size])
	switch performative, _, fields := payload.next(); performative {
	case 0: // a heartbeat
		f.kind = ignored
	case open:
		fields.skip(2)
		frameMax, _ := fields.number()
		c.frameMax, f.kind = int(cmp.Or(frameMax, math.MaxUint32)), reply
	case saslOffer, attach:
		f.kind = reply
	case saslOutcome:
		if code, _ := fields.number(); code == 0 {
			f.kind = reply
		}
	case begin:
		fields.skip(2)
		c.windowEnd, _ = fields.number()
		f.kind = reply
	case flowState:
		c.update(func() { c.takeFlow(fields) })
		f.kind = ignored
	case disposition:
		fields.skip(1)
		first, _ := fields.number()
		if last, isRange := fields.number(); isRange {
			f.further = int(last - first)
		}
		fields.skip(1)
		if outcome, _, _ := fields.next(); outcome == accepted {
			f.kind = confirm
		}
	case transfer:
		f = c.takeTransfer(fields, payload)
	}
	return f, size
}

// takeTransfer gives a delivery at its last frame. It counts on the body being the last section.
func (c *AMQP1) takeTransfer(fields, payload values) frame {
	f := &c.partial
	fields.skip(1)
	id, _ := fields.number()
	if f.kind != delivery {
		*f = frame{kind: delivery, id: binary.BigEndian.AppendUint32(c.deliveryID[:0], id), body: payload.body()}
	} else {
		f.moreBytes += len(payload)
	}
	fields.skip(3)
	if _, more, _ := fields.next(); more == codeTrue {
		kept := copy(c.start[:], f.body)
		f.body, f.moreBytes = c.start[:kept], f.moreBytes+len(f.body)-kept
		return frame{kind: ignored}
	}
	whole := *f
	*f = frame{}
	return whole
}

func (c *AMQP1) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Signal()
}

func (c *AMQP1) takeFlow(fields values) {
	received, _ := fields.number()
	window, _ := fields.number()
	c.windowEnd = received + window
	fields.skip(2)
	if _, forLink := fields.number(); forLink {
		count, _ := fields.number()
		credit, _ := fields.number()
		c.creditEnd = count + credit
	}
}

// attach opens the connection's one link.
func (c *AMQP1) attach(queue string, receives, settled bool) error {
	address, role, mode := sized(codeString, "/queues/"+url.PathEscape(queue)), no, []byte{codeUbyte, 0}
	from, to := composite(source), composite(target, address)
	if receives {
		role, from, to = yes, composite(source, address), composite(target)
	}
	if settled {
		mode[1] = 1
	}
	return c.call(framed(composite(attach, sized(codeString, "link"), number(0), role, mode, null, from, to, null, null, number(0))), 1, reply)
}

// Consumer gives the connection over to the first queue. With a prefetch it accepts each message, and
// without one they come settled. It renews its credit whenever half is used.
func (c *AMQP1) Consumer(queues []string, prefetch int) (flow.Consumer, error) {
	if err := c.attach(queues[0], true, prefetch == 0); err != nil {
		return nil, err
	}
	const firstAt = frameHeadSize + 6 + 1 + 1
	accept := framed(composite(disposition, yes, number(0), null, yes, composite(accepted)))
	credit, received := uint32(cmp.Or(prefetch, settledCredit)), uint32(0)
	grant := func() []byte {
		return framed(composite(flowState, number(received), number(wideOpen), number(0), number(wideOpen), number(0), number(received), number(credit)))
	}
	c.appendAck = func(out, id []byte) []byte {
		if prefetch > 0 {
			copy(accept[firstAt:], id)
			out = append(out, accept...)
		}
		if received++; received%((credit+1)/2) == 0 {
			out = append(out, grant()...)
		}
		return out
	}
	_, err := c.socket.Write(grant())
	return c, err
}

// creditedPublisher sends only what the broker has given credit for.
type creditedPublisher struct {
	*publisher
	link *AMQP1
	// sent counts messages, each of which takes so many frames.
	sent, frames uint32
}

// Publisher gives the connection over to publishing: durable and unsettled with confirms, else transient and settled.
func (c *AMQP1) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	// A transfer has its delivery's ID and tag after the list's head and the handle, and a constructor each.
	const idAt, tagAt = frameHeadSize + 6 + 5 + 1, frameHeadSize + 6 + 5 + 1 + 4 + 5
	durable, settled := no, yes
	if confirms {
		durable, settled = yes, no
	}
	sections := slices.Concat(composite(headerSection, durable), []byte{0, codeSmallUlong, dataSection}, sized(codeBinary, string(make([]byte, m.Size))))
	const transferBytes = 64
	parts := slices.Collect(slices.Chunk(sections, min(c.frameMax, bulkSize/2)-transferBytes))
	var one []byte
	var bodyAt int
	for i, part := range parts {
		id, tag, more := number(0), sized(codeBinary, "...."), yes
		if i > 0 {
			id, tag = null, null
		}
		if i == len(parts)-1 {
			more = no
		}
		if one = append(one, framed(composite(transfer, number(0), id, tag, number(0), settled, more), part)...); i == 0 {
			bodyAt = len(one) - len(part) + len(sections) - m.Size
		}
	}
	p := &creditedPublisher{link: c, frames: uint32(len(parts))}
	p.publisher = c.publisher(one[:bodyAt], one[bodyAt:], func(head []byte, _ uint64) {
		binary.BigEndian.PutUint32(head[idAt:], p.sent)
		binary.BigEndian.PutUint32(head[tagAt:], p.sent)
		p.sent++
	})
	return p, c.attach(m.Key, false, !confirms)
}

func (p *creditedPublisher) Send(stamp flow.Stamp, n int) (int, error) {
	if n = min(n, p.awaitCredit()); n == 0 {
		return 0, net.ErrClosed
	}
	return p.publisher.Send(stamp, n)
}

// awaitCredit gives zero only once the connection has ended.
func (p *creditedPublisher) awaitCredit() int {
	c := p.link
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; !c.ended; c.changed.Wait() {
		if allowed := min(int32(c.creditEnd-p.sent), int32(c.windowEnd-p.sent*p.frames)/int32(p.frames)); allowed > 0 {
			return int(allowed)
		}
	}
	return 0
}

func (p *creditedPublisher) Listen(confirmed func(n int)) error {
	defer p.link.update(func() { p.link.ended = true })
	return p.publisher.Listen(confirmed)
}
