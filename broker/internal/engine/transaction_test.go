package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
)

func publishIn(tx *Transaction, queue string, size int) error {
	_, err := tx.Publish([]Publication{publication("", queue, message.Persistent, make([]byte, size))})
	return err
}

// consumeInNewSession starts a consumer on a new queue that has so many messages.
func (r *rig) consumeInNewSession(t *testing.T, queue string, messages int) (s *Session, consumer *Consumer) {
	t.Helper()
	r.declare(t, queue, nil)
	fill(t, r.session, "", queue, message.Persistent, messages, 8)
	s, err := r.connection.OpenSession(2, r.client)
	must(t, err)
	must(t, s.Consume(Subscription{Queue: queue}, func(c *Consumer) { consumer = c }))
	return s, consumer
}

func TestAConnectionsTransactionsCommitAndRollBackApart(t *testing.T) {
	r := startRig(t)
	r.declare(t, "out", nil)
	s, _ := r.consumeInNewSession(t, "in", 4)
	kept, dropped := r.connection.Begin(), r.connection.Begin()
	must(t, errors.Join(publishIn(kept, "out", 1), publishIn(dropped, "out", 2), dropped.Settle(s, Settlement{Tag: 1})))
	must(t, kept.Settle(s, Settlement{Tag: 2, Multiple: true}))
	if s.Settle(Settlement{Tag: 2}) == nil || r.queue("out").Ready != 0 || r.queue("in").Unacked != 4 {
		t.Fatal("a transaction took effect before its commit, or left its delivery to others")
	}
	dropped.Rollback()
	must(t, kept.Settle(s, Settlement{Tag: 3, Multiple: true}))
	must(t, kept.Commit(nil))
	if out, in := r.queue("out"), r.queue("in"); out.ReadyBytes != 1 || in.Unacked != 1 {
		t.Errorf("%d bytes are published and %d deliveries left, want one of each", out.ReadyBytes, in.Unacked)
	}
}

func TestACommitThatSettlesForAnEndedConsumerChangesNothing(t *testing.T) {
	for name, end := range map[string]func(*Session, *Consumer){
		"closed session":         func(s *Session, _ *Consumer) { s.Close() },
		"cancelled":              func(s *Session, c *Consumer) { s.Cancel(c.Tag) },
		"cancelled and requeued": func(_ *Session, c *Consumer) { c.CancelAndRequeue() },
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			r.declare(t, "out", nil)
			lasting, _ := r.consumeInNewSession(t, "lasting", 1)
			ending, consumer := r.consumeInNewSession(t, "ending", 1)
			tx := r.connection.Begin()
			must(t, errors.Join(publishIn(tx, "out", 1), tx.Settle(lasting, Settlement{Tag: 1}), tx.Settle(ending, Settlement{Tag: 1})))
			end(ending, consumer)
			err := tx.Commit(nil)
			if left := r.queue("ending"); !errors.Is(err, ErrConsumerEnded) || r.queue("out").Ready != 0 || left.Ready+left.Unacked != 1 {
				t.Errorf("the commit gives %v, publishes %d and leaves %+v", err, r.queue("out").Ready, left.Depth)
			}
			must(t, lasting.Settle(Settlement{Tag: 1}))
		})
	}
}

func TestAChannelsTransactionSettlesForACancelledConsumer(t *testing.T) {
	r := startRig(t)
	s, consumer := r.consumeInNewSession(t, "q", 1)
	must(t, errors.Join(s.UseTransactions(), s.Settle(Settlement{Tag: 1})))
	s.Cancel(consumer.Tag)
	if must(t, s.Commit(nil)); r.queue("q").Unacked != 0 {
		t.Error("the delivery is still unacknowledged")
	}
}

func TestAConnectionsTransactionsShareOneLimitAndEndWithIt(t *testing.T) {
	r := startRig(t, cramped, func(c *Config) { c.MaxTransactionBytes = 100 << 10 })
	r.declare(t, "q", nil)
	c, err := r.engine.Connect(Identity{r.connection.account}, DefaultVhost, Peer{}, r.client)
	must(t, err)
	first, second, third := c.Begin(), c.Begin(), c.Begin()
	must(t, errors.Join(publishIn(first, "q", 60<<10), publishIn(second, "q", 60<<10)))
	if err := publishIn(third, "q", 1); err == nil || !strings.Contains(err.Error(), "limit of 102400 bytes") {
		t.Errorf("a publish past the limit gives %v", err)
	}
	first.Rollback()
	must(t, publishIn(third, "q", 1))
	if c.Close(); len(r.store.Queues()) != 1 || r.engine.cache.Free.Load() != r.engine.config.CacheBytes {
		t.Errorf("%d stored queues and %d bytes of cache are left", len(r.store.Queues()), r.engine.cache.Free.Load())
	}
}
