package main

import (
	"context"
	"errors"
	"log"
	"os"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	smallInstallation = 99
	repairTrials      = 15
)

func (r *rig) measureReactions(ctx context.Context) error {
	log.Print("reaction times")
	_, err := timed(
		func() error { return r.create(ctx, smallInstallation) },
		r.awaitAll(ctx, v1beta1.ReasonReady),
		func() error { return r.measureRepairs(ctx) },
		func() error { return r.measureLateEnds(ctx) },
		func() error { return r.measureWithdrawals(ctx) },
		func() error { return r.measureOutages(ctx) },
		func() error { return r.measureCounts(ctx) },
	)
	return err
}

func (r *rig) measureRepairs(ctx context.Context) error {
	hand, err := r.byHand(ctx)
	if err != nil {
		return err
	}
	defer hand.Close()
	var slowest float64
	for trial := range repairTrials {
		first := 3 * trial
		victim, err := object(first + trial%3)
		binding, other := object(first + 2)
		if err := errors.Join(err, other); err != nil {
			return err
		}
		took, err := timed(func() error { return hand.Delete(ctx, victim) }, func() error { return awaitObject(ctx, hand, binding) })
		if err != nil {
			return err
		}
		slowest = max(slowest, took)
	}
	report("A deleted exchange, queue or binding is back, with its binding (slowest of 15)", slowest, 1, " s")
	return nil
}

func (r *rig) measureLateEnds(ctx context.Context) error {
	first := r.objects
	r.objects += 3
	if err := errors.Join(r.kube.Create(ctx, resource(first+2)), r.statuses.await(ctx, v1beta1.ReasonWaitingForDependency, 1)); err != nil {
		return err
	}
	took, err := timed(
		func() error { return r.kube.Create(ctx, resource(first)) },
		func() error { return r.kube.Create(ctx, resource(first+1)) },
		r.awaitAll(ctx, v1beta1.ReasonReady),
	)
	if err == nil {
		report("A waiting Binding is Ready after its ends are applied", took, 1, " s")
	}
	return err
}

func (r *rig) measureWithdrawals(ctx context.Context) error {
	hand, err := r.byHand(ctx)
	if err != nil {
		return err
	}
	defer hand.Close()
	exchange := &v1beta1.Exchange{ObjectMeta: metav1.ObjectMeta{Namespace: brokerNamespace, Name: "exported"}}
	binding := &v1beta1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "import"}, Spec: v1beta1.BindingSpec{
		SourceRef: &v1beta1.ExchangeReference{Namespace: exchange.Namespace, Name: exchange.Name}, Destination: v1beta1.Name(resource(1).GetName()),
	}}
	export := func(to string, imports int) func() error {
		return func() error {
			patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"exportTo": `+to+`}}`))
			if err := r.kube.Patch(ctx, exchange, patch); err != nil {
				return err
			}
			return until(ctx, "the imports follow the grant", func(ctx context.Context) (bool, error) {
				found, err := hand.Imports(ctx, vhost)
				return len(found) == imports, err
			})
		}
	}
	if err := errors.Join(r.kube.Create(ctx, exchange), r.kube.Create(ctx, binding)); err != nil {
		return err
	}
	var slowest float64
	for range repairTrials {
		if err := export(`["*"]`, 1)(); err != nil {
			return err
		}
		took, err := timed(export("null", 0))
		if err != nil {
			return err
		}
		slowest = max(slowest, took)
	}
	report("An import is unbound after its grant is withdrawn (slowest of 15)", slowest, 1, " s")
	if err := errors.Join(r.kube.Delete(ctx, binding), r.kube.Delete(ctx, exchange)); err != nil {
		return err
	}
	return until(ctx, "the export is gone", func(ctx context.Context) (bool, error) {
		gone := func(o client.Object) bool {
			return apierrors.IsNotFound(r.statuses.cache.Get(ctx, client.ObjectKeyFromObject(o), o))
		}
		return gone(binding) && gone(exchange), nil
	})
}

func (r *rig) measureOutages(ctx context.Context) error {
	kill := func() error { r.broker.kill(); return nil }
	for _, step := range []struct {
		what   string
		act    func() error
		reason string
		target float64
	}{
		{"All say BrokerUnreachable after the broker stops answering", func() error { return r.broker.signal(syscall.SIGSTOP) }, v1beta1.ReasonBrokerUnreachable, 10},
		{"All are Ready after it answers again", func() error { return r.broker.signal(syscall.SIGCONT) }, v1beta1.ReasonReady, 2},
		{"All say BrokerUnreachable after the broker is killed", kill, v1beta1.ReasonBrokerUnreachable, 10},
		{"All are Ready after it starts again, empty", func() error { return errors.Join(os.RemoveAll(r.dataDir()), r.broker.start()) }, v1beta1.ReasonReady, 2},
	} {
		took, err := timed(step.act, r.awaitAll(ctx, step.reason))
		if err != nil {
			return err
		}
		report(step.what, took, step.target, " s")
	}
	return nil
}

func (r *rig) measureCounts(ctx context.Context) error {
	conn, err := amqp.Dial(r.endpoint.URI + "/" + vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	queue := resource(1).(*v1beta1.Queue)
	took, err := timed(
		func() error { return channel.PublishWithContext(ctx, "", queue.Name, false, false, amqp.Publishing{}) },
		func() error {
			return until(ctx, "the Queue shows its message", func(ctx context.Context) (bool, error) {
				err := r.statuses.cache.Get(ctx, client.ObjectKeyFromObject(queue), queue)
				return queue.Status.Messages != nil && *queue.Status.Messages == 1, err
			})
		},
	)
	if err == nil {
		report("A Queue's status shows a new message", took, 30, " s")
	}
	return err
}
