package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// EventExchange is in the default vhost, and reports the changes in every vhost.
const EventExchange = "amq.rabbitmq.event"

// eventBacklog is how many events may wait to be routed. Past it they are dropped, as RabbitMQ's may be.
const eventBacklog = 1 << 15

// fields become an event's headers.
type fields = map[string]any

type event struct {
	key     string
	headers fields
}

// eventStream carries events to the event exchange. It has a goroutine of its own, so that events can be emitted under any lock.
type eventStream struct {
	vhost     atomic.Pointer[vhost]
	wanted    atomic.Bool         // whether anything is bound to the exchange
	binders   map[*binding]string // who made each binding; guarded by the vhost's lock
	waiting   chan *event
	quit      chan struct{}
	publisher sync.WaitGroup
}

func (s *eventStream) start(e *Engine) {
	s.waiting, s.quit = make(chan *event, eventBacklog), make(chan struct{})
	s.publisher.Go(func() {
		for {
			select {
			case ev := <-s.waiting:
				if err := s.publish(ev); err != nil {
					e.config.Logger.Debug("an event was not published", "event", ev.key, "reason", err)
				}
			case <-s.quit:
				return
			}
		}
	})
}

func (s *eventStream) stop() {
	close(s.quit)
	s.publisher.Wait()
}

// noteBound is called for each new binding, and reports whether it is one from the event exchange.
func (s *eventStream) noteBound(b *binding, by string) bool {
	reviewEventFeed(b)
	if b.Source.Name != EventExchange {
		return false
	}
	if s.binders == nil {
		s.binders = map[*binding]string{}
	}
	s.binders[b] = by
	s.wanted.Store(true)
	return true
}

// binderOf gives the user who made a binding from the event exchange, and "" for any other.
func (s *eventStream) binderOf(b *binding) string {
	if b.Source.Name != EventExchange {
		return ""
	}
	return s.binders[b]
}

func (s *eventStream) noteUnbound(b *binding) {
	reviewEventFeed(b)
	if b.Source.Name == EventExchange {
		delete(s.binders, b)
		s.wanted.Store(len(s.binders) > 0)
	}
}

// revoke removes the bindings of a user who may no longer see events.
func (s *eventStream) revoke(by, user string) {
	v := s.vhost.Load()
	if v == nil {
		return
	}
	v.lock(nil)
	defer v.unlock()
	for b, binder := range s.binders {
		if binder == user {
			v.engine.config.Logger.Warn("a binding to the event exchange is removed, as its user has lost the tag for it",
				"user", user, "destination", describeBinding(b).Destination)
			v.unbind(by, *b)
		}
	}
}

// emit never blocks, and asks for the details only if somebody listens.
func (s *eventStream) emit(key, by string, details func() fields) {
	if !s.wanted.Load() {
		return
	}
	headers := details()
	headers["user_who_performed_action"] = by
	headers["timestamp_in_ms"] = time.Now().UnixMilli()
	select {
	case s.waiting <- &event{key, headers}:
	default:
	}
}

func (s *eventStream) publish(ev *event) error {
	headers, err := message.TableOf(ev.headers)
	if err != nil {
		return err
	}
	properties := message.Properties{
		Present:      message.Headers | message.DeliveryMode | message.Timestamp,
		Headers:      headers,
		DeliveryMode: message.Persistent,
		Timestamp:    uint64(time.Now().Unix()),
	}
	m := &message.Message{Exchange: EventExchange, RoutingKey: []byte(ev.key), Properties: properties.Encode()}
	v := s.vhost.Load()
	return v.run(nil, func(*vhost) error {
		var to targets
		v.route(v.router.Exchange(EventExchange), m, &properties, &to)
		to.imported = nil // events are about every vhost, so no import may carry them off
		v.enqueue(m, &queue.Attributes{Persistent: true, TTL: queue.NoTTL}, &to, overflowState{})
		return nil
	})
}
