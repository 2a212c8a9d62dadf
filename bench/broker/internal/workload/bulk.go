package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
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
	prepare, operate func(*bulkRun)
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

func backups() (all []Workload) {
	const count, size = 24_000, 128 * kib
	fill := (*bulkRun).fill
	for _, b := range []bulk{
		{"backup", "A backup of 3 GB", 0, count, size, nil, fill, (*bulkRun).backUp},
		{"backup-small", "A backup of 3 million small messages", 0, 3_000_000, 100, nil, fill, (*bulkRun).backUp},
		{"restore", "A restore of 3 GB", 0, count, size, nil, (*bulkRun).saveAndPurge, (*bulkRun).restore},
		{"restore-small", "A restore of 3 million small messages", 0, 3_000_000, 100, nil, (*bulkRun).saveAndPurge, (*bulkRun).restore},
	} {
		all = append(all, b.workload())
	}
	return all
}

func (b bulk) workload() Workload {
	took := report.Figure{Title: b.title, Unit: report.Seconds}
	memory := report.Figure{Title: b.title + ": peak memory", Unit: report.Bytes, Bound: bulkMemory}
	wait := report.Figure{Title: b.title + ": another queue's longest confirm", Unit: report.Seconds, Bound: bulkWait.Seconds()}
	measure := func(t *trial) {
		r := &bulkRun{trial: t, bulk: b, count: t.count(b.count)}
		if t.Smoke {
			r.size = min(b.size, kib)
		}
		r.open()
		b.prepare(r)
		began := time.Now()
		longest := t.longestConfirmDuring(func() { b.operate(r) })
		t.record(took, time.Since(began).Seconds())
		t.record(wait, longest.Seconds())
		t.record(memory, t.usage().PeakRSS)
	}
	return Workload{
		Name: "bulk-" + b.name, figures: []report.Figure{took, memory, wait}, measure: measure,
		options: server.Options{Nodes: b.nodes, MemoryLimit: bulkMemory}, alone: true, onlyWarren: true,
	}
}

// longestConfirmDuring fails if the publisher loses its connection, as it would in an election.
func (t *trial) longestConfirmDuring(operation func()) (longest time.Duration) {
	ctx, cancel := context.WithTimeout(t.ctx, bulkTimeout)
	defer cancel()
	done, started := make(chan error, 1), false
	var last time.Time
	t.must(t.publishWhile(ctx, func(int) bool {
		if started {
			longest = max(longest, time.Since(last))
		} else {
			started = true
			go func() { done <- t.run(operation) }()
		}
		defer func() { last = time.Now() }()
		select {
		case err := <-done:
			t.must(err)
			return false
		case <-time.After(2 * time.Millisecond):
			return true
		}
	}))
	return longest
}

// bulkRun is a bulk operation on one broker.
type bulkRun struct {
	*trial
	bulk
	count   int
	conn    *amqp.Connection
	control *amqp.Channel
	holder  *amqp.Channel
	backup  *os.File
	commits []func() // one for each open transaction
}

func (r *bulkRun) dial() *amqp.Connection {
	conn, err := r.dialLibrary()
	r.must(err)
	r.atEnd(conn.Close)
	return conn
}

func (r *bulkRun) channel(conn *amqp.Connection) *amqp.Channel {
	ch, err := conn.Channel()
	r.must(err)
	return ch
}

func (r *bulkRun) open() {
	r.conn = r.dial()
	r.control = r.channel(r.conn)
	arguments := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "target"}
	maps.Copy(arguments, r.arguments)
	_, sourceErr := r.control.QueueDeclare("source", true, false, false, false, arguments)
	_, targetErr := r.control.QueueDeclare("target", true, false, false, false, nil)
	r.must(errors.Join(sourceErr, targetErr))
}

func (r *bulkRun) publish(ch *amqp.Channel, count int, expiration string) {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, Expiration: expiration, Body: make([]byte, r.size)}
	for range count {
		r.must(ch.Publish("", "source", false, false, m))
	}
}

// await asks often, since the time until it returns is the figure.
func (r *bulkRun) await(queue string, ready int) {
	for deadline := time.Now().Add(bulkTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		q, err := r.control.QueueDeclarePassive(queue, true, false, false, false, nil)
		if r.must(err); q.Messages == ready {
			return
		}
	}
	r.must(fmt.Errorf("the queue %s never had %d messages", queue, ready))
}

func (r *bulkRun) fill() {
	r.publish(r.control, r.count, "")
	r.await("source", r.count)
}

// fillBehindOne keeps expired messages waiting, since they leave only from the head.
func (r *bulkRun) fillBehindOne() {
	r.publish(r.control, 1, "")
	r.publish(r.control, r.count, "1")
	r.await("source", r.count+1)
}

func (r *bulkRun) expire() {
	_, _, err := r.control.Get("source", true)
	r.must(err)
	r.await("target", r.count)
}

func (r *bulkRun) putPolicy(pattern string, definition object) {
	r.send(http.MethodPut, "/policies/%2F/bulk", object{"pattern": pattern, "definition": definition})
}

func (r *bulkRun) limit() {
	r.putPolicy("^source$", object{"max-length": 0})
	r.await("target", r.count)
}

// hold has one consumer take all the messages and acknowledge none.
func (r *bulkRun) hold() {
	r.holder = r.channel(r.conn)
	deliveries, err := r.holder.Consume("source", "holder", false, false, false, false, nil)
	r.must(err)
	r.together(func() { r.publish(r.control, r.count, "") }, func() {
		for range r.count {
			if _, open := <-deliveries; !open {
				r.must(errors.New("the consumer was closed"))
			}
		}
	})
	r.must(r.holder.Cancel("holder", false))
}

func (r *bulkRun) nack() {
	r.must(r.holder.Nack(0, true, false))
	r.await("target", r.count)
}

func (r *bulkRun) requeue() {
	r.must(r.holder.Nack(0, true, true))
	r.await("source", r.count)
}

func (r *bulkRun) leave() {
	r.must(r.holder.Close())
	r.await("target", r.count)
}

func (r *bulkRun) purge() {
	_, err := r.control.QueuePurge("source", false)
	r.must(err)
	time.Sleep(r.RunTime) // for the files to be deleted
}

func (r *bulkRun) move() {
	for request := (object{"to": object{"queue": "target"}, "limit": r.count}); request["cursor"] != ""; {
		var step struct{ Next string }
		r.must(json.Unmarshal(r.send(http.MethodPost, "/warren/queues/%2F/source/move", request), &step))
		request["cursor"] = step.Next
	}
	r.await("target", r.count)
}

func (r *bulkRun) openTransactions() {
	const each = 448
	for left := r.count; left > 0; left -= each {
		ch := r.channel(r.dial())
		r.must(ch.Tx())
		r.publish(ch, min(left, each), "")
		r.commits = append(r.commits, func() { r.must(ch.TxCommit()) })
	}
}

func (r *bulkRun) commit() {
	r.together(r.commits...)
	r.await("source", r.count)
}

func (r *bulkRun) declareTeams() {
	const teams = 500
	var policies, queues []object
	for i := range r.count {
		queues = append(queues, object{"vhost": "/", "name": fmt.Sprint("queue-", i), "durable": true})
	}
	for i := range teams {
		policies = append(policies, object{
			"vhost": "/", "name": fmt.Sprint("team-", i), "pattern": fmt.Sprintf(`^team-%d\.`, i), "priority": 1,
			"definition": object{"max-length": 1000},
		})
	}
	r.send(http.MethodPost, "/definitions", object{"policies": policies, "queues": queues})
}

func (r *bulkRun) catchAll() { r.putPolicy(".*", object{"max-length": 1_000_000}) }
