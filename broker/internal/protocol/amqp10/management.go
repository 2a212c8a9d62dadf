package amqp10

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/manage"
)

// A client reaches the management node by a link pair: two links of one session with the same name. It sends
// requests on one, which is a publisher here, and gets the responses on the other, which is a consumer.
const (
	managementAddress = "/management"
	// maxWaitingResponseBytes is how much may wait for credit on one connection before it can make no more requests.
	maxWaitingResponseBytes = 1 << 20
)

// joinPair makes the link one half of a pair, and gives the properties for the broker's attach.
func (l *link) joinPair(a *attachFrame) (properties codec.Encoder, err error) {
	if !a.properties.Get("paired").True() {
		return nil, linkError(invalidField, "a link to or from %s needs the property 'paired', set to true", managementAddress)
	}
	l.pair = new(string(a.name))
	return codec.Encoder{}.Map(codec.Encoder{}.Symbol("paired").Bool(true)), nil
}

func (p *publisher) attachForRequests(a *attachFrame) error {
	properties, err := p.joinPair(a)
	if err != nil {
		return p.refuse(a, err)
	}
	p.session.conn.send(p.session.channel, codec.Attach,
		a.replyFields(receiveFirst, a.source, a.target).Nulls(3).Ulong(manage.MaxRequestBytes).Nulls(2).Value(properties))
	p.grantCredit()
	return nil
}

func (c *consumer) attachForResponses(a *attachFrame) error {
	properties, err := c.joinPair(a)
	if err != nil {
		return c.refuse(a, err)
	}
	s := c.session
	s.responders, a.sndSettleMode = append(s.responders, c), sendSettled
	s.conn.send(s.channel, codec.Attach, a.replyFields(a.rcvSettleMode, a.source, a.target).Nulls(2).Uint(0).Nulls(3).Value(properties))
	return nil
}

// request serves a request, after the messages that came before it.
func (p *publisher) request(d delivery, payload []byte) error {
	s, conn := p.session, p.session.conn
	if err := conn.Submit(); err != nil || s.ended {
		return err
	}
	at := slices.IndexFunc(s.responders, func(c *consumer) bool { return *c.pair == *p.pair && !c.detached.Load() })
	request, err := manage.ParseRequest(payload)
	switch {
	case err != nil:
		return p.detach(linkError(decodeError, "a request cannot be decoded: %v", err))
	case at < 0:
		return sessionError(preconditionFailed, "a request came on a half open link pair: attach a receiver of the same name from %s", managementAddress)
	case conn.waitingResponseBytes > maxWaitingResponseBytes:
		return sessionError(limitExceeded, "more than %d bytes of responses wait for credit", maxWaitingResponseBytes)
	}
	node := manage.Node{Engine: conn.Engine, Conn: conn.EngineConn, Vhost: conn.vhost, Leader: conn.Leader, Members: conn.Members}
	response, err := node.Serve(request)
	if err != nil {
		return err
	}
	if !d.settled {
		s.confirms.Add(0, s.appendDisposition(nil, roleReceiver, d.id, d.id, outcomes[engine.Queued]))
	}
	s.responders[at].responses.Push(response)
	conn.waitingResponseBytes += len(response)
	err = s.engineSession.UpdateFlow(func() *engine.Consumer {
		s.sendResponses()
		return nil
	})
	conn.WaitForClient() // a small request may have a large response
	return err
}

// sendResponses sends what credit and the window allow. It runs under the vhost's lock, on the goroutine that reads.
func (s *session) sendResponses() {
	for _, c := range s.responders {
		for c.responses.Len() > 0 && c.Open() {
			response := c.responses.Pop()
			s.conn.waitingResponseBytes -= len(response)
			s.lastTag.Store(s.engineSession.TakeTag())
			c.deliveryCount, c.linkCredit = c.deliveryCount+1, c.linkCredit-1
			s.sending, s.settled, s.pieces, s.unsentBytes = c, true, []convert.Piece{{Data: response}}, len(response)
			if c.maxMessageBytes > 0 && uint64(len(response)) > c.maxMessageBytes {
				s.abort(c)
				break
			}
			s.holdOutgoing(&message.Message{Body: response})
			c.flowPending = c.draining && c.linkCredit == 0
			s.sendFrames()
		}
		if c.responses.Len() == 0 {
			c.Drained()
		}
	}
}

// dropResponses takes a link out of its pair.
func (c *consumer) dropResponses() {
	s := c.session
	for c.responses.Len() > 0 {
		s.conn.waitingResponseBytes -= len(c.responses.Pop())
	}
	s.responders = slices.DeleteFunc(s.responders, func(other *consumer) bool { return other == c })
}
