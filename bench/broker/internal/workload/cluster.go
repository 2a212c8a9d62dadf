package workload

import (
	"context"
	"errors"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

// failoverTimeout is where a failover counts as failed.
const failoverTimeout = 30 * time.Second

var (
	threeNodes        = server.Options{Nodes: 3}
	threeNodesRelayed = server.Options{Nodes: 3, ViaFollower: true}
)

func cluster() []Workload {
	asInProduction := confirmed1K
	asInProduction.client = amqp091Go.client
	return []Workload{
		steady{
			name: "cluster-library", traffic: asInProduction, options: server.Options{Nodes: 3, TLS: true},
			title: "Three nodes, TLS and the library amqp091-go: persistent, 1 KiB",
		}.workload(),
		steady{name: "cluster-confirm-1000", title: "Three nodes, persistent, 1 KiB", target: 2, traffic: confirmed1K, options: threeNodes, onNATS: true}.workload(),
		contrast{
			name: "cluster-cost", traffic: confirmed1K, other: threeNodes,
			rate: report.Figure{Title: "That rate, as a share of one node's", Unit: report.Share},
			cpu:  report.Figure{Title: "The CPU time of all three for each message, over one node's", Unit: report.Factor, Bound: 2.5},
		}.workload(),
		contrast{
			name: "cluster-relayed", traffic: confirmed1K, base: threeNodes, other: threeNodesRelayed,
			rate: report.Figure{Title: "The rate through a follower, as a share of that through the leader", Unit: report.Share, Bound: 0.85},
		}.workload(),
		steady{name: "cluster-confirm-1", title: "Three nodes, one confirm in flight", target: 2, traffic: confirmedSingly, options: threeNodes, onNATS: true}.workload(),
		failover("cluster-kill", "From killing the leader to the next confirm", syscall.SIGKILL, 3*time.Second),
		failover("cluster-freeze", "From freezing the leader, as when its host is lost, to the next confirm", syscall.SIGSTOP, 3*time.Second),
		failover("cluster-handover", "From SIGTERM to the leader to the next leader's first confirm", syscall.SIGTERM, time.Second),
	}
}

func failover(name, title string, signal syscall.Signal, target time.Duration) Workload {
	gap := report.Figure{Title: title, Unit: report.Seconds, Bound: target.Seconds()}
	measure := func(t *trial) {
		t.repeat(func() {
			t.record(gap, t.timeFailover(signal).Seconds())
			t.must(t.broker.RestoreLeader())
		})
	}
	return Workload{Name: name, figures: []report.Figure{gap}, options: threeNodesRelayed, onlyWarren: true, unprofiled: true, measure: measure}
}

// timeFailover signals the leader while a client publishes, and waits for a confirm on a later connection.
func (t *trial) timeFailover(signal syscall.Signal) time.Duration {
	const confirmsBefore = 200
	ctx, cancel := context.WithTimeout(t.ctx, failoverTimeout)
	defer cancel()
	var signalled time.Time
	err := t.publishWhile(ctx, func(confirms int) bool {
		if confirms == confirmsBefore {
			signalled = time.Now()
			t.must(t.broker.SignalLeader(signal))
		}
		return true
	})
	for !signalled.IsZero() && err != nil && ctx.Err() == nil {
		err = t.publishWhile(ctx, func(int) bool { return false })
	}
	t.must(err)
	return time.Since(signalled)
}

// publishWhile connects, and publishes with one confirm in flight until goOn says no or that fails.
func (t *trial) publishWhile(ctx context.Context, goOn func(confirms int) bool) error {
	conn, err := t.dialLibrary()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // The broker may have.
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	queue, err := ch.QueueDeclare(t.name("queue"), true, false, false, false, nil)
	if err = errors.Join(err, ch.Confirm(false)); err != nil {
		return err
	}
	for confirms := 0; confirms == 0 || goOn(confirms); confirms++ {
		confirm, err := ch.PublishWithDeferredConfirm("", queue.Name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, kib)})
		if err != nil {
			return err
		}
		if acked, err := confirm.WaitContext(ctx); !acked {
			return errors.Join(errors.New("a message was not confirmed"), err)
		}
	}
	return nil
}

func (t *trial) dialLibrary() (*amqp.Connection, error) {
	return amqp.Dial("amqp://" + server.User + ":" + server.Password + "@" + t.broker.Addr("amqp"))
}
