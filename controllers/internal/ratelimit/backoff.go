package ratelimit

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/controllers/internal/conditions"
)

// Backoff gives growing pauses between tries of what no watch or event will mend.
type Backoff struct {
	workqueue.TypedRateLimiter[reconcile.Request]
}

// NewBackoff gives one for the resources of one controller.
func NewBackoff() Backoff {
	return Backoff{workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second)}
}

// Result says when a resource is reconciled again, if nothing enqueues it sooner. Only an unexpected outcome
// becomes an error, which the controller logs and counts.
func (b Backoff) Result(request reconcile.Request, outcome error) (reconcile.Result, error) {
	if delay, ok := errors.AsType[conditions.Postponed](outcome); ok {
		return reconcile.Result{RequeueAfter: time.Duration(delay), Priority: new(handler.LowPriority)}, nil
	}
	notReady, isCondition := errors.AsType[*conditions.Error](outcome)
	lostRace := apierrors.IsConflict(outcome) || apierrors.IsNotFound(outcome) || apierrors.IsAlreadyExists(outcome)
	switch {
	case lostRace, isCondition && notReady.Retry:
		return reconcile.Result{RequeueAfter: b.When(request)}, nil
	case isCondition:
		b.Forget(request)
		return reconcile.Result{RequeueAfter: notReady.RequeueAfter}, nil
	case outcome == nil:
		b.Forget(request)
	}
	return reconcile.Result{}, outcome
}

// Failures makes the backoff hold for a write that keeps failing. Each try changes the status or the broker, and so
// enqueues its resource ahead of the backoff. Such a reconciliation gets the last error again, and changes nothing.
type Failures struct {
	attempt any
	count   int
	last    error
	at      time.Time
}

// Record notes the outcome of a write. The attempt is a comparable value, and the count starts again when it changes.
func (f *Failures) Record(attempt any, err error) {
	if err == nil || attempt != f.attempt {
		*f = Failures{}
	}
	if err != nil {
		*f = Failures{attempt, f.count + 1, err, time.Now()}
	}
}

// Recent gives the last error if the attempt has failed three times in a row and within the last second, or else nil.
func (f *Failures) Recent(attempt any) error {
	if attempt == f.attempt && f.count >= 3 && time.Since(f.at) < time.Second {
		return f.last
	}
	return nil
}
