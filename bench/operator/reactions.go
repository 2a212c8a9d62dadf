package main

import (
	"context"
	"errors"
	"log"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/bench/internal/report"
)

const (
	smallInstallation = 99
	repairTrials      = 15
)

func (r *rig) measureReactions() {
	log.Print("reaction times")
	r.createNext(smallInstallation)
	r.awaitAll(v1beta1.ReasonReady)
	r.measureRepairs()
	r.measureLateEnds()
	r.measureWithdrawals()
	r.measureOutages()
	r.measureCounts()
}

func (r *rig) measureRepairs() {
	admin := r.connect()
	defer admin.Close()
	var slowest float64
	for trial := range repairTrials {
		first := 3 * trial
		deleted, binding := r.object(first+trial%3), r.object(first+2)
		slowest = max(slowest, timed(func() {
			r.must(admin.Delete(r.ctx, deleted))
			r.awaitObject(admin, binding)
		}))
	}
	r.record("A deleted exchange, queue or binding is back, with its binding (slowest of 15)", slowest, 1, report.Seconds)
}

func (r *rig) measureLateEnds() {
	first := r.objects
	r.objects += 3
	r.create(resource(first + 2))
	r.await(v1beta1.ReasonWaitingForDependency, 1)
	took := timed(func() {
		r.create(resource(first))
		r.create(resource(first + 1))
		r.awaitAll(v1beta1.ReasonReady)
	})
	r.record("A waiting Binding is Ready after its ends are applied", took, 1, report.Seconds)
}

func (r *rig) measureWithdrawals() {
	admin := r.connect()
	defer admin.Close()
	exchange := &v1beta1.Exchange{ObjectMeta: metav1.ObjectMeta{Namespace: brokerNamespace, Name: "exported"}}
	binding := &v1beta1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "import"}, Spec: v1beta1.BindingSpec{
		SourceRef: &v1beta1.ExchangeReference{Namespace: exchange.Namespace, Name: exchange.Name}, Destination: v1beta1.Name(name(1)),
	}}
	export := func(to string, imports int) {
		r.must(r.kube.Patch(r.ctx, exchange, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"exportTo": `+to+`}}`))))
		r.until("the imports follow the grant", func(ctx context.Context) (bool, error) {
			found, err := admin.Imports(ctx, vhost)
			return len(found) == imports, err
		})
	}
	r.create(exchange)
	r.create(binding)
	var slowest float64
	for range repairTrials {
		export(`["*"]`, 1)
		slowest = max(slowest, timed(func() { export("null", 0) }))
	}
	r.record("An import is unbound after its grant is withdrawn (slowest of 15)", slowest, 1, report.Seconds)
	r.must(errors.Join(r.kube.Delete(r.ctx, binding), r.kube.Delete(r.ctx, exchange)))
	r.until("the export is gone", func(ctx context.Context) (bool, error) {
		gone := func(o client.Object) bool {
			return apierrors.IsNotFound(r.statuses.cache.Get(ctx, client.ObjectKeyFromObject(o), o))
		}
		return gone(binding) && gone(exchange), nil
	})
}

func (r *rig) measureOutages() {
	measure := func(what string, change func(), reason string, target float64) {
		took := timed(func() {
			change()
			r.awaitAll(reason)
		})
		r.record(what, took, target, report.Seconds)
	}
	freeze := func() { r.must(syscall.Kill(r.broker.PID, syscall.SIGSTOP)) }
	resume := func() { r.must(syscall.Kill(r.broker.PID, syscall.SIGCONT)) }
	kill := func() { r.broker.Stop(syscall.SIGKILL) }
	measure("All say BrokerUnreachable after the broker stops answering", freeze, v1beta1.ReasonBrokerUnreachable, 10)
	measure("All are Ready after it answers again", resume, v1beta1.ReasonReady, 2)
	measure("All say BrokerUnreachable after the broker is killed", kill, v1beta1.ReasonBrokerUnreachable, 10)
	measure("All are Ready after it starts again, empty", r.startEmptyBroker, v1beta1.ReasonReady, 2)
}

func (r *rig) measureCounts() {
	conn, err := amqp.Dial(r.endpoint.URI + "/" + vhost)
	r.must(err)
	defer conn.Close()
	channel, err := conn.Channel()
	r.must(err)
	queue := resource(1).(*v1beta1.Queue)
	took := timed(func() {
		r.must(channel.PublishWithContext(r.ctx, "", queue.Name, false, false, amqp.Publishing{}))
		r.until("the Queue shows its message", func(ctx context.Context) (bool, error) {
			err := r.statuses.cache.Get(ctx, client.ObjectKeyFromObject(queue), queue)
			return queue.Status.Messages != nil && *queue.Status.Messages == 1, err
		})
	})
	r.record("A Queue's status shows a new message", took, 30, report.Seconds)
}
