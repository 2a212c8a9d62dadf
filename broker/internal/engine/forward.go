package engine

import (
	"strconv"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// Forwarding says how a shovel's messages go in.
type Forwarding struct {
	// NotTo, if set, is the queue that they come from. A message that is routed back to it is refused.
	NotTo string
	// VerbatimTo, if set, is the one queue that they go to, as messages that have been published already. They keep
	// their exchange and routing key, are all stored, and are not delayed or deduplicated again. None is dropped for them.
	VerbatimTo string
}

// FullError is the refusal of a message that may be taken later.
type FullError struct{ queue string }

func (e *FullError) Error() string { return e.queue + " is full" }

// Forward is Publish for a shovel. So that the order holds, it stops at the first message that reaches no queue or a
// full one. Such a message goes to no other queue either, since it will come again.
func (s *Session) Forward(batch []Publication, how Forwarding) (taken int, commit CommitIndex, err error) {
	c, v := s.connection, s.connection.vhost
	v.lock(c)
	defer func() { commit = v.unlock() }()
	for err = v.closed; err == nil && taken < len(batch); {
		if how.VerbatimTo != "" {
			err = s.forwardVerbatim(&batch[taken].Message, how.VerbatimTo)
		} else {
			err = s.forwardByRouting(batch[taken:taken+1], how.NotTo)
		}
		if err != nil {
			break
		}
		if taken++; v.QuotaUsed() && taken < len(batch) {
			err = v.unlockWhile(func(sectionResult) { c.throttle() })
		}
	}
	return taken, 0, err
}

func (s *Session) forwardByRouting(one []Publication, notTo string) error {
	v, m := s.connection.vhost, one[0].Message
	x, err := s.connection.exchangeToPublish(m.Exchange)
	if err != nil {
		return err
	}
	var properties message.Properties
	if err := s.connection.validate(&m, &properties, v.Now, &prepared{}); err != nil {
		return err
	}
	v.route(x.node, &m, &properties, &v.targets)
	for _, q := range v.targets.own {
		if q.Name == notTo {
			return refuse(Precondition, "the message is routed back to %s, which it came from", q.describe())
		}
		if q.isFullFor(len(m.Body)) {
			return &FullError{q.describe()}
		}
	}
	one[0].Confirmed, one[0].Mandatory = true, true
	if taken, err := s.publishLocked(one); taken == 0 {
		return err
	}
	switch one[0].Outcome {
	case Unroutable:
		return refuse(NotFound, "%s routes the key '%s' to no queue", v.describe(kindExchange, x.Name), m.RoutingKey)
	case Refused:
		return &FullError{"a queue behind " + v.describe(kindExchange, x.Name)}
	default:
		return nil
	}
}

func (q *liveQueue) isFullFor(size int) bool {
	q.dropExpiredIfFull(size)
	return q.Refuses(size)
}

func (s *Session) forwardVerbatim(original *message.Message, queueName string) error {
	c, v, m := s.connection, s.connection.vhost, *original
	if !c.account.user.Load().HasTag(auth.TagAdministrator) {
		return refuse(AccessRefused, "user '%s' is no administrator, and so may not forward messages verbatim", c.username)
	}
	if _, err := c.exchangeToPublish(""); err != nil {
		return err
	}
	q, err := v.queue(queueName)
	if err != nil {
		return err
	}
	var properties message.Properties
	if err := v.validateVerbatim(&m, &properties); err != nil {
		return err
	}
	if q.isFullFor(len(m.Body)) || q.ExceedsLimits(1, int64(len(m.Body))) {
		return &FullError{q.describe()}
	}
	attributes := confirmedAttributesOf(&properties)
	attributes.Persistent = true
	s.count(nil, stats.Published, 1)
	s.count(nil, stats.Routed, 1)
	v.enqueue(&m, &attributes, &targets{own: []*liveQueue{q}}, overflowState{})
	return nil
}

// validateVerbatim keeps the CC keys, which a dead letter is routed by.
func (v *vhost) validateVerbatim(m *message.Message, properties *message.Properties) error {
	if err := v.engine.CheckMessageSize(uint64(len(m.Body))); err != nil {
		return err
	}
	if err := message.ParseProperties(m.Properties, properties); err != nil {
		return refuse(Malformed, "%v", err)
	}
	if err := properties.Headers.Validate(); err != nil {
		return refuse(Malformed, "%v", err)
	}
	if ttl, err := strconv.ParseInt(string(properties.Expiration), 10, 64); properties.Has(message.Expiration) && (err != nil || ttl < 0 || ttl > maxTTL) {
		return refuse(Precondition, "invalid expiration '%s'", properties.Expiration)
	}
	if keys := properties.Headers.Get(headerCC); keys != nil && keys.Kind() == message.KindArray {
		m.Annotations = m.Annotations.With(headerCC, keys)
	}
	return nil
}

// mayImpersonate reports whether the connection may publish a message with another's user_id. An administrator's
// shovel may, since that user could give itself the tag.
func (c *Connection) mayImpersonate() bool {
	user := c.account.user.Load()
	return user.HasTag(auth.TagImpersonator) || c.peer.Shovel != "" && user.HasTag(auth.TagAdministrator)
}
