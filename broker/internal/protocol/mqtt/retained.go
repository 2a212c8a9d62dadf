package mqtt

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// The values of a subscription's Retain Handling.
const (
	sendRetainedAlways = iota
	sendRetainedIfNew
	sendRetainedNever
)

// maxRetainedRequests is more than one SUBSCRIBE can have.
const maxRetainedRequests = 1 << 15

// retainedBacklog has the subscriptions whose retained messages are still to be sent. It outlasts a SUBSCRIBE only
// while the client's Receive Maximum is reached, since the reader must then go on to read the PUBACKs.
type retainedBacklog struct {
	requests []retainedRequest
	// found is for the first request, if that is started.
	found   engine.RetainedMessages
	started bool
}

type retainedRequest struct {
	bindingKey string
	options
}

func (c *connection) requestRetained(f filter) error {
	if c.retained == nil {
		c.retained = new(retainedBacklog)
	}
	if len(c.retained.requests) >= maxRetainedRequests {
		return failf(quotaExceeded, "%d subscriptions wait for their retained messages; acknowledge those that were sent", maxRetainedRequests)
	}
	c.retained.requests = append(c.retained.requests, retainedRequest{f.bindingKey, f.options})
	return nil
}

// resumeDeliveries sends the retained messages that the client has room for and, after the last, lets its queues deliver again.
func (c *connection) resumeDeliveries() error {
	for b := c.retained; b != nil && len(b.requests) > 0; b.requests, b.started = b.requests[1:], false {
		if done, err := c.sendRequested(b); !done {
			return err
		}
	}
	if c.retained = nil; !c.inFlight.reopen() {
		return nil
	}
	return c.session.UpdateFlow(func() *engine.Consumer { return nil })
}

func (c *connection) sendRequested(b *retainedBacklog) (done bool, err error) {
	request, taken := b.requests[0], true
	if c.v5 != nil && c.subscriptions.find(request.bindingKey) == nil {
		return true, nil // the client has unsubscribed meanwhile
	}
	if !b.started {
		b.found, err = c.EngineConn.FindRetained(protocol.TopicExchange, request.bindingKey)
		b.started = true
	}
	for err == nil && taken && b.found.Left() {
		err = b.found.Send(func(m *message.Message, expires int64) bool {
			taken = c.sendRetained(m, expires, request.options)
			return taken
		})
		// Retained messages must not pile up for a slow client.
		c.Socket.Out.WaitForRoom()
		err = cmp.Or(err, c.Socket.Reason(nil))
	}
	return err == nil && taken, err
}

// sendRetained reports false if the message has to wait for a PUBACK.
func (c *connection) sendRetained(m *message.Message, expires int64, o options) (taken bool) {
	atLeastOnce := o.qos > 0 && m.Decoded().DeliveryMode == message.Persistent
	out := outgoing{message: m, flags: flagRetain, lasting: true}
	if c.v5 == nil {
		if atLeastOnce {
			out.id = c.inFlight.retainedID()
		}
		c.sendPublish(&out, appendTopic(make([]byte, 0, message.MaxShortString), m), nil)
		return true
	}
	if o.noLocal && c.isOwn(m) {
		return true
	}
	encoded := appendMessageProperties(appendSubscriptionID(c.v5.scratch[:0], o.id), m, expires, 0)
	topic := appendTopic(make([]byte, 0, message.MaxShortString), m)
	if !c.fits(m, topic, encoded, atLeastOnce) {
		return true
	}
	if atLeastOnce {
		if out.id = c.inFlight.addRetained(); out.id == 0 {
			return false
		}
	}
	c.sendWithProperties(&out, topic, encoded)
	return true
}
