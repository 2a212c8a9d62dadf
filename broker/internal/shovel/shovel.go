// Package shovel runs the shovels that the engine stores. Each moves messages from a source to a destination, either of
// which may be a vhost of this broker (local.go) or another broker (remote.go).
//
// A shovel acknowledges a message only after the destination has confirmed it and all before it. A message that is
// refused stays in the inbox, and is tried again. It is never given back to the source for that, since a quorum queue
// drops a message that has come back too often.
package shovel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/stats"
)

const (
	// longestBackoff is as far as the reconnect delay doubles.
	longestBackoff = 15 * time.Second
	// A destination that is blocked is tried again after a time between these.
	shortestRetry, longestRetry = 2 * time.Millisecond, time.Second
	// cautionTime is how long after a refusal another broker gets one message at a time. In a batch, it might refuse
	// one message and take the next.
	cautionTime = 10 * time.Second
	maxBatch    = 4096
	// lostConsumerHeartbeats is how many heartbeat intervals a broker may take to notice that a connection is lost.
	lostConsumerHeartbeats = 4
	consumerPollInterval   = 200 * time.Millisecond
)

// shovel is one that runs. All but its status belongs to its goroutine.
type shovel struct {
	*Definition
	record catalog.Shovel
	engine *engine.Engine
	config *Config
	// stopping ends when it is to start nothing new, and alive a little later, when it is to drop what is under way.
	stopping, alive context.Context
	from, to        link
	inbox           inbox
	// remaining is how many messages it forwards before it is done, or negative.
	remaining int64
	// mayHaveConsumed says that the source may still have an earlier consumer of this shovel.
	mayHaveConsumed bool
	// refusedAt is when the destination last failed to take a message, and stuck says that it has taken none since.
	refusedAt time.Time
	stuck     bool
	batchSize int

	mu     sync.Mutex // guards the fields below
	status Status
	meter  stats.Meter
	// alarm is why the other broker blocks publishers, if it does.
	alarm string
}

// run reports whether the shovel has forwarded all that it was to.
func (s *shovel) run() (done bool) {
	defer s.inbox.keepFirst(0)
	defer s.to.disconnect()
	defer s.from.disconnect()
	var backoff, retry time.Duration
	var failedAt time.Time
	for s.stopping.Err() == nil && s.remaining != 0 {
		forwarded, err := s.step()
		if forwarded > 0 {
			backoff, retry = 0, 0
		}
		_, blocked := errors.AsType[blockedError](err)
		_, tooLarge := errors.AsType[*amqp091.TooLargeError](err)
		switch {
		case err == nil || s.stopping.Err() != nil:
		case blocked:
			s.report(Running, err.Error())
			retry = min(max(2*retry, shortestRetry), longestRetry)
			_ = pause(s.stopping, retry)
		case tooLarge:
			s.report(Terminated, err.Error()+". Raise --max-message-size, or remove the message and restart the shovel")
			return false
		case s.reconnectDelay == 0:
			s.report(Terminated, err.Error()+". Its reconnect-delay is 0, so it waits to be restarted")
			return false
		default:
			s.report(Terminated, err.Error())
			if time.Since(failedAt) > backoff+2*longestBackoff {
				backoff = 0
			}
			backoff, failedAt = max(min(2*backoff, longestBackoff), s.reconnectDelay), time.Now()
			_ = pause(s.stopping, backoff)
		}
	}
	return s.remaining == 0
}

// step connects what is not connected, and then forwards one batch or waits for one.
func (s *shovel) step() (forwarded int, err error) {
	if err := s.from.failure(); err != nil {
		s.dropSource()
		return 0, err
	}
	if err := s.to.failure(); err != nil {
		s.to.disconnect()
		return 0, err
	}
	// The destination comes first, so that nothing is taken from the source that cannot be passed on.
	if s.to.connection == nil {
		s.noteBlocked("")
		if err := s.connect(&s.to, s.to.prepareDestination); err != nil {
			s.stuck = s.inbox.len() > 0
			return 0, err
		}
		s.batchSize = 1
	}
	if s.inbox.len() > 0 {
		return s.forward()
	}
	if s.from.connection == nil {
		return 0, s.connect(&s.from, s.prepareSource)
	}
	s.report(Running, "")
	select {
	case <-s.inbox.arrived:
	case <-s.from.life().Done():
	case <-s.to.life().Done():
	case <-s.stopping.Done():
	}
	return 0, nil
}

// dropSource forgets the messages that the source will send again. If the destination is not taking the first of them,
// that one is kept: the source is left alone until it has gone through, at the price of a second copy.
func (s *shovel) dropSource() {
	s.from.disconnect()
	switch {
	case s.from.Queue == "":
		s.inbox.keepFirst(math.MaxInt) // their queue has gone with the connection
	case s.stuck:
		s.inbox.keepFirst(1)
	default:
		s.inbox.keepFirst(0)
	}
}

func (s *shovel) prepareSource() error {
	if s.loopsInOneVhost() && s.from.isSamePlace(&s.to) {
		return errLoop
	}
	find := s.from.findQueue
	if s.from.Queue == "" {
		find = s.from.bindQueue
	}
	queue, err := find()
	if err == nil && s.mayHaveConsumed && !s.from.address().IsLocal() {
		queue, err = s.outwaitLostConsumer(queue)
	}
	if err != nil {
		return err
	}
	if s.deleteAfter == queueLength {
		if s.remaining = queue.Ready; s.remaining == 0 {
			return nil
		}
	}
	prefetch := s.prefetch
	if s.remaining > 0 && (prefetch == 0 || s.remaining < int64(prefetch)) {
		prefetch = int(min(s.remaining, math.MaxUint16))
	}
	s.mayHaveConsumed = true
	return s.from.consume(queue.Name, prefetch, s.consumerArguments, &s.inbox)
}

// outwaitLostConsumer keeps the order. Until the source notices that the last connection is lost, it holds back what
// that had, and would send later messages first. A consumer that outlasts the wait is somebody else's.
func (s *shovel) outwaitLostConsumer(queue engine.DeclareResult) (_ engine.DeclareResult, err error) {
	deadline := time.Now().Add(min(lostConsumerHeartbeats*s.from.address().login.Heartbeat, replyTime-closeTime))
	for err == nil && queue.Consumers > 0 && time.Now().Before(deadline) {
		s.report(Starting, "the source queue has a consumer, which may be this shovel's lost one; it waits for that to go")
		if err = pause(s.stopping, consumerPollInterval); err == nil {
			queue, err = s.from.CheckQueue(queue.Name)
		}
	}
	return queue, err
}

func (s *shovel) forward() (confirmed int, err error) {
	deliveries := s.inbox.first(s.nextBatchSize())
	messages := make([]message.Message, len(deliveries))
	for i := range deliveries {
		messages[i] = s.rewrite(deliveries[i].message)
	}
	if !s.stuck && s.from.connection != nil {
		s.report(Running, "")
	}
	if confirmed, err = s.to.forward(messages, s.forwarding()); confirmed > 0 {
		s.settle(confirmed, deliveries[confirmed-1].tag)
	}
	if s.stuck = err != nil; err == nil {
		s.batchSize = min(2*s.batchSize, maxBatch)
		return confirmed, nil
	}
	s.refusedAt, err = time.Now(), s.to.explain(err)
	if _, blocked := errors.AsType[blockedError](err); !blocked {
		s.to.disconnect()
	}
	return confirmed, err
}

func (s *shovel) nextBatchSize() int {
	switch {
	case s.to.address().IsLocal():
		s.batchSize = maxBatch
	case time.Since(s.refusedAt) < cautionTime:
		s.batchSize = 1
	}
	if s.remaining > 0 {
		return int(min(int64(s.batchSize), s.remaining))
	}
	return s.batchSize
}

func (s *shovel) forwarding() (how engine.Forwarding) {
	if s.verbatim {
		how.VerbatimTo = s.to.Queue
	}
	if s.from.isSamePlace(&s.to) {
		how.NotTo = s.from.Queue
	}
	return how
}

// settle follows the confirm of the first messages in the inbox.
func (s *shovel) settle(count int, lastTag uint64) {
	connected := s.from.connection != nil
	if connected {
		s.from.ackUpTo(lastTag)
	}
	// A message from a lost connection comes again, and is counted then.
	if s.remaining > 0 && (connected || s.from.Queue == "") {
		s.remaining -= int64(count)
	}
	s.countForwarded(count)
	if s.inbox.removeFirst(count) && connected && s.remaining != 0 {
		s.from.resume()
	}
}

// runGuarded keeps a bug from ending the broker.
func (s *shovel) runGuarded() (done bool) {
	defer func() {
		if cause := recover(); cause != nil {
			s.engine.LogPanic("a shovel has stopped after a panic", cause, "vhost", s.record.Vhost, "shovel", s.record.Name)
			s.report(Terminated, "the broker failed while running it, and its log has the cause. Restart the shovel")
		}
	}()
	var err error
	if s.Definition == nil {
		_, err = Parse(s.record.Definition)
		s.report(Terminated, fmt.Sprintf("its stored definition is not valid: %v", err))
	}
	return err == nil && s.run()
}
