package engine

import (
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

// ReplyTo is the pseudo-queue of direct reply-to. Behind it each session has an unlisted queue,
// which others reach only by publishing to the address that its requests carry.
const ReplyTo = "amq.rabbitmq.reply-to"

func isReplyAddress(name string) bool { return name == ReplyTo || strings.HasPrefix(name, ReplyTo+".") }

func (s *Session) openReplyQueue(sub Subscription) (*liveQueue, error) {
	if !sub.NoAck {
		return nil, refuse(Precondition, "reply consumer cannot acknowledge")
	}
	if s.replyQueue != nil {
		return nil, refuse(Precondition, "reply consumer already set")
	}
	v := s.connection.vhost
	q := v.addQueue(catalog.Queue{Name: generateName(ReplyTo + "."), AutoDelete: true})
	q.isReplyQueue = true
	q.configure()
	v.replyQueues++
	s.replyQueue = q
	return q, nil
}

// addressReplies puts the session's own address in a request that asks for a direct reply.
func (s *Session) addressReplies(m *message.Message) error {
	if s.replyQueue == nil {
		return refuse(Precondition, "fast reply consumer does not exist")
	}
	properties := m.Decoded()
	properties.ReplyTo = []byte(s.replyQueue.Name)
	m.Properties = properties.Encode()
	return nil
}
