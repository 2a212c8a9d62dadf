package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

const (
	bulkMemory = 256 * mib
	bulkWait   = 100 * time.Millisecond
	// bulkTimeout is where an operation counts as stuck.
	bulkTimeout = 5 * time.Minute
)

// bulk is one operation on many messages of the queue "source", whose dead letters go to "target".
type bulk struct {
	name, title string
	nodes       int
	count, size int
	arguments   amqp.Table
	// prepare comes before the measurement, and operate is what is measured.
	prepare, operate func(*bulkRun) error
}

func bulkOperations() (all []Workload) {
	const count, size = 24_000, 128 * kib
	quorum := func(limit int) amqp.Table { return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": limit} }
	fill, hold, nack := (*bulkRun).fill, (*bulkRun).hold, (*bulkRun).nack
	for _, b := range []bulk{
		{"expiry", "3 GB expire at once", 0, count, size, nil, (*bulkRun).fillBehindOne, (*bulkRun).expire},
		{"limit", "A length limit drops 3 GB", 0, count, size, nil, fill, (*bulkRun).limit},
		{"nack", "One nack of 3 GB", 0, count, size, nil, hold, nack},
		{"nack-small", "One nack of 300,000 small messages", 0, 300_000, 16, nil, hold, nack},
		{"nack-large", "One nack of 3 GB in messages of 16 MiB", 0, 180, 16 * mib, nil, hold, nack},
		{"nack-cluster", "One nack of 3 GB on three nodes", 3, count, size, nil, hold, nack},
		{"close", "A consumer leaves 3 GB at their delivery limit", 0, count, size, quorum(0), hold, (*bulkRun).leave},
		{"requeue", "3 GB are requeued at the end", 0, count, size, quorum(-1), hold, (*bulkRun).requeue},
		{"purge", "A purge of 3 GB", 0, count, size, nil, fill, (*bulkRun).purge},
		{"move", "A move of 3 GB", 0, count, size, nil, fill, (*bulkRun).move},
		{"commit", "40 transactions of 56 MiB commit", 0, 40 * 448, size, nil, (*bulkRun).openTransactions, (*bulkRun).commit},
		{"policy", "A catch-all among 500 policies meets 50,000 queues", 0, 50_000, 0, nil, (*bulkRun).declareTeams, (*bulkRun).catchAll},
	} {
		all = append(all, b.workload())
	}
	return all
}

func (b bulk) workload() Workload {
	took := report.Figure{Title: b.title, Unit: report.Seconds}
	memory := report.Figure{Title: b.title + ": peak memory", Unit: report.Bytes, Bound: bulkMemory}
	wait := report.Figure{Title: b.title + ": another queue's longest confirm", Unit: report.Seconds, Bound: bulkWait.Seconds()}
	measure := func(t *trial) error {
		r := &bulkRun{trial: t, bulk: b}
		r.count = t.count(b.count)
		if t.Smoke {
			r.size = min(b.size, kib)
		}
		if err := r.open(); err != nil {
			return err
		}
		if err := b.prepare(r); err != nil {
			return err
		}
		began := time.Now()
		longest, err := t.longestConfirmDuring(func() error { return b.operate(r) })
		t.record(took, time.Since(began).Seconds())
		t.record(wait, longest.Seconds())
		usage, usageErr := t.broker.Usage()
		t.record(memory, usage.PeakRSS)
		return errors.Join(err, usageErr)
	}
	return Workload{
		Name: "bulk-" + b.name, figures: []report.Figure{took, memory, wait}, measure: measure,
		options: server.Options{Nodes: b.nodes, MemoryLimit: bulkMemory}, alone: true, onlyWarren: true,
	}
}

// longestConfirmDuring fails if the publisher loses its connection, as it would in an election.
func (t *trial) longestConfirmDuring(operation func() error) (longest time.Duration, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, bulkTimeout)
	defer cancel()
	done, started := make(chan error, 1), false
	var last time.Time
	publishErr := t.publishWhile(ctx, func(int) bool {
		if started {
			longest = max(longest, time.Since(last))
		} else {
			started = true
			go func() { done <- operation() }()
		}
		defer func() { last = time.Now() }()
		select {
		case err = <-done:
			return false
		case <-time.After(2 * time.Millisecond):
			return true
		}
	})
	return longest, errors.Join(err, publishErr)
}

// bulkRun is a bulk operation on one broker.
type bulkRun struct {
	*trial
	bulk
	count        int
	conn         *amqp.Connection
	control      *amqp.Channel
	holder       *amqp.Channel
	transactions []*amqp.Channel
}

func (r *bulkRun) open() (err error) {
	if r.conn, err = r.dialLibrary(); err != nil {
		return err
	}
	r.atEnd(r.conn.Close)
	if r.control, err = r.conn.Channel(); err != nil {
		return err
	}
	arguments := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "target"}
	maps.Copy(arguments, r.arguments)
	_, sourceErr := r.control.QueueDeclare("source", true, false, false, false, arguments)
	_, targetErr := r.control.QueueDeclare("target", true, false, false, false, nil)
	return errors.Join(sourceErr, targetErr)
}

func (r *bulkRun) publish(ch *amqp.Channel, count int, expiration string) (err error) {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, Expiration: expiration, Body: make([]byte, r.size)}
	for i := 0; i < count && err == nil; i++ {
		err = ch.Publish("", "source", false, false, m)
	}
	return err
}

// await asks often, since the time until it returns is the figure.
func (r *bulkRun) await(queue string, ready int) error {
	for deadline := time.Now().Add(bulkTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if q, err := r.control.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil || q.Messages == ready {
			return err
		}
	}
	return fmt.Errorf("the queue %s never had %d messages", queue, ready)
}

func (r *bulkRun) fill() error {
	return errors.Join(r.publish(r.control, r.count, ""), r.await("source", r.count))
}

// fillBehindOne keeps expired messages waiting, since they leave only from the head.
func (r *bulkRun) fillBehindOne() error {
	return errors.Join(r.publish(r.control, 1, ""), r.publish(r.control, r.count, "1"), r.await("source", r.count+1))
}

func (r *bulkRun) expire() error {
	_, _, err := r.control.Get("source", true)
	return errors.Join(err, r.await("target", r.count))
}

func (r *bulkRun) putPolicy(pattern string, definition map[string]any) error {
	return r.send(http.MethodPut, "/policies/%2F/bulk", map[string]any{"pattern": pattern, "definition": definition}, nil)
}

func (r *bulkRun) limit() error {
	return errors.Join(r.putPolicy("^source$", map[string]any{"max-length": 0}), r.await("target", r.count))
}

// hold has one consumer take all the messages and acknowledge none.
func (r *bulkRun) hold() (err error) {
	if r.holder, err = r.conn.Channel(); err != nil {
		return err
	}
	deliveries, err := r.holder.Consume("source", "holder", false, false, false, false, nil)
	if err != nil {
		return err
	}
	var publisher errgroup.Group
	publisher.Go(func() error { return r.publish(r.control, r.count, "") })
	for range r.count {
		if _, open := <-deliveries; !open {
			return errors.New("the consumer was closed")
		}
	}
	return errors.Join(publisher.Wait(), r.holder.Cancel("holder", false))
}

func (r *bulkRun) nack() error {
	return errors.Join(r.holder.Nack(0, true, false), r.await("target", r.count))
}

func (r *bulkRun) requeue() error {
	return errors.Join(r.holder.Nack(0, true, true), r.await("source", r.count))
}

func (r *bulkRun) leave() error { return errors.Join(r.holder.Close(), r.await("target", r.count)) }

func (r *bulkRun) purge() error {
	_, err := r.control.QueuePurge("source", false)
	time.Sleep(r.RunTime) // for the files to be deleted
	return err
}

func (r *bulkRun) move() error {
	for request := map[string]any{"to": map[string]any{"queue": "target"}, "limit": r.count}; ; {
		var step struct{ Next string }
		if err := r.send(http.MethodPost, "/warren/queues/%2F/source/move", request, &step); err != nil || step.Next == "" {
			return errors.Join(err, r.await("target", r.count))
		}
		request["cursor"] = step.Next
	}
}

func (r *bulkRun) openTransactions() error {
	const each = 448
	for left := r.count; left > 0; left -= each {
		conn, err := r.dialLibrary()
		if err != nil {
			return err
		}
		r.atEnd(conn.Close)
		ch, err := conn.Channel()
		if err != nil {
			return err
		}
		if err := errors.Join(ch.Tx(), r.publish(ch, min(left, each), "")); err != nil {
			return err
		}
		r.transactions = append(r.transactions, ch)
	}
	return nil
}

func (r *bulkRun) commit() error {
	var clients errgroup.Group
	for _, ch := range r.transactions {
		clients.Go(ch.TxCommit)
	}
	return errors.Join(clients.Wait(), r.await("source", r.count))
}

func (r *bulkRun) declareTeams() error {
	const teams = 500
	var policies, queues []map[string]any
	for i := range r.count {
		queues = append(queues, map[string]any{"vhost": "/", "name": fmt.Sprint("queue-", i), "durable": true})
	}
	for i := range teams {
		policies = append(policies, map[string]any{
			"vhost": "/", "name": fmt.Sprint("team-", i), "pattern": fmt.Sprintf(`^team-%d\.`, i), "priority": 1,
			"definition": map[string]any{"max-length": 1000},
		})
	}
	return r.send(http.MethodPost, "/definitions", map[string]any{"policies": policies, "queues": queues}, nil)
}

func (r *bulkRun) catchAll() error { return r.putPolicy(".*", map[string]any{"max-length": 1_000_000}) }
