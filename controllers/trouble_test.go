package controllers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/controllers"
)

// untroubled waits until the resource is Ready with no warning.
func (r *resource) untroubled() *resource {
	r.w.Helper()
	r.w.await(r.String()+" has a warning", false, func() any { return r.isNot("Ready") != nil || r.isNot("Ready", "warning") == nil })
	return r
}

func (r *resource) status(names string) func() any {
	return func() any {
		var values []any
		for name := range strings.FieldsSeq(names) {
			values = append(values, r.field("status", name))
		}
		return values
	}
}

func TestQueueSaysWhileItsDeadLetterTargetIsMissing(t *testing.T) {
	w := newWorld(t)
	q := w.create("Queue", "q", "deadLetter: {queue: failed}").is("Ready", `queue "failed", which does not exist`).hasEvent("Warning DeadLetterTargetMissing", `"failed"`)
	failed := w.create("Queue", "failed", "")
	q.untroubled()
	failed.ready().delete().gone()
	q.is("Ready", `queue "failed", which does not exist`)

	raw := w.create("Queue", "raw", "arguments: {x-dead-letter-exchange: dlx}").is("Ready", `exchange "dlx", which does not exist`)
	w.put(`{"type": "fanout"}`, "exchanges/%s/dlx", w.vhost)
	w.expect("the target", "[dlx <nil>]", raw.untroubled().status("deadLetterExchange deadLetterQueue")())
	w.remove("exchanges/%s/dlx", w.vhost)
	raw.is("Ready", `exchange "dlx", which does not exist`)
}

// newRefreshedWorld has an operator that lists its brokers all the time.
func newRefreshedWorld(t *testing.T) *world {
	withOperator(t, func(o *controllers.Options) { o.Sessions.Resync = 100 * time.Millisecond })
	return newSerialWorld(t, shared)
}

// newPolicyWorld needs no timer on Warren. RabbitMQ shows a queue's policy only some time after its event.
func newPolicyWorld(t *testing.T) *world {
	if onWarren() {
		return newWorld(t)
	}
	return newRefreshedWorld(t)
}

func TestQueueFollowsThePolicyThatNamesItsDeadLetterTarget(t *testing.T) {
	w := newPolicyWorld(t)
	q := w.create("Queue", "q", "").untroubled()
	policy := w.create("Policy", "p", "pattern: ^q$, definition: {dead-letter-exchange: dlx}")
	q.is("Ready", `exchange "dlx" (by policy "p"), which does not exist`)
	w.create("Exchange", "dlx", "")
	q.untroubled()
	policy.edit("definition: {dead-letter-exchange: other}")
	q.is("Ready", `exchange "other"`).hasEvent("Warning DeadLetterTargetMissing", `"other"`)
	policy.delete()
	q.untroubled()
}

func TestPolicyCountsWhatItGovernsAndPassesOver(t *testing.T) {
	w := newPolicyWorld(t)
	for name, spec := range map[string]string{"job-a": "", "job-b": "", "job-c": "type: quorum", "mail": ""} {
		w.create("Queue", name, "%s", spec).ready()
	}
	w.create("Exchange", "job-x", "").ready()
	policy := w.create("Policy", "p", "pattern: ^job, applyTo: queues, definition: {max-length: 9, delivery-limit: 3}").
		is("Ready", "classic queues", "do not take delivery-limit:").hasEvent("Warning PassedOver", "delivery-limit")
	counts := policy.status("queues exchanges passedOver")
	w.await("counts", "[1 0 2]", counts)
	policy.edit("applyTo: all, definition: {delivery-limit: null, alternate-exchange: amq.fanout}")
	w.await("counts", "[3 1 0]", counts)
	policy.untroubled()
}

func TestStatusCountsDelayedAndUnroutableMessages(t *testing.T) {
	w := newRefreshedWorld(t)
	w = w.in(w.unique("v"))
	vhost := w.create("Vhost", w.vhost, "").ready()
	q, x := w.create("Queue", "q", "").ready(), w.create("Exchange", "x", "").ready()
	if !onWarren() {
		w.expect("counts", "[<nil>] [<nil>]", fmt.Sprint(q.status("delayed")(), x.status("unroutable")()))
		return
	}
	applied := x.field("status", "applied")
	c := w.channel()
	for range 2 {
		c.publish("", "q", "later", amqp.Table{"x-opt-delivery-delay": int64(3_600_000)})
		c.publish("x", "astray", "", nil)
	}
	w.fill("q", 1)
	w.await("counts", "[1 2]", q.status("messages delayed"))
	w.await("unroutable", "[2]", x.status("unroutable"))
	w.expect("the record", applied, x.field("status", "applied"))

	w.drain("q")
	vhost.delete().is("DeletionBlocked", "2 of them delayed")
	q.delete().is("DeletionBlocked", "(0 ready, 0 unacknowledged, 2 delayed)", "once they are due")
	q.edit("deleteIfEmpty: false").gone()
	vhost.gone()
}
