package controllers

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
)

// These limits are stated in docs/operator.md. Each is a rate per second and a burst.

// newCountBudget limits, over all Brokers, the status writes that only refresh a count.
func newCountBudget() *rate.Limiter { return rate.NewLimiter(10, 200) }

// newOutageBudget limits, for one outage of one Broker, the status writes that report it.
func newOutageBudget() *rate.Limiter { return rate.NewLimiter(50, 300) }

// newRepairBudget limits how often one resource's object is repaired.
func newRepairBudget(removesItself bool) *rate.Limiter {
	if removesItself {
		return rate.NewLimiter(rate.Every(10*time.Second), 3)
	}
	return rate.NewLimiter(1, 20)
}

// turn is a resource's place in the queue for a budget. It keeps its place while it waits.
type turn struct {
	budget *rate.Limiter
	at     time.Time
}

// take uses the turn and gives zero, or gives how long it is until the turn comes.
func (t *turn) take(budget *rate.Limiter) time.Duration {
	if t.budget != budget {
		delay := budget.Reserve().Delay()
		t.budget, t.at = budget, time.Now().Add(delay)
	}
	if wait := time.Until(t.at); wait > 0 {
		return wait
	}
	t.budget = nil
	return 0
}

// maxNote is the most bytes that the API server takes in an Event's note.
const maxNote = 1024

// recorder writes Events, and drops those past its budgets: status holds all that lasts.
type recorder struct {
	sink              events.EventRecorder
	normals, warnings *rate.Limiter
}

func newRecorder(sink events.EventRecorder) *recorder {
	return &recorder{sink: sink, normals: rate.NewLimiter(10, 200), warnings: rate.NewLimiter(20, 500)}
}

func (r *recorder) normal(object runtime.Object, reason, format string, args ...any) {
	r.record(r.normals, object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) warning(object runtime.Object, reason, format string, args ...any) {
	r.record(r.warnings, object, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) record(budget *rate.Limiter, object runtime.Object, eventType, reason, note string) {
	if budget.Allow() {
		r.sink.Eventf(object, nil, eventType, reason, "Reconcile", "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
	}
}
