package controllers

import (
	"errors"
	"time"
	"weak"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// These end a reconcile that has no condition to report.
var (
	// errUndecided is for a session that is still connecting. Its outcome wakes the resource.
	errUndecided = errors.New("undecided")
	// errBusy is for a Broker whose calls are stuck.
	errBusy = errors.New("busy")
	// errFinalized is for a resource's last reconcile.
	errFinalized = errors.New("finalized")
)

// backoff gives growing pauses between tries of what no watch or event will mend.
type backoff = workqueue.TypedRateLimiter[reconcile.Request]

func newBackoff() backoff {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second)
}

const (
	// freeFailures is how many writes in a row may fail before a pause follows each.
	freeFailures = 3
	failurePause = time.Second
)

// attempt is one spec on one connection to a broker.
type attempt struct {
	generation int64
	view       weak.Pointer[brokerclient.View]
}

func (p *pass[R]) attempt() attempt { return attempt{p.resource.GetGeneration(), weak.Make(p.view)} }

// setback is a write that keeps failing. Each try changes the status or the broker, and so wakes the
// resource ahead of its backoff. During the pause such a reconcile gets the last error and changes nothing.
type setback struct {
	attempt  attempt
	failures int
	err      error
	at       time.Time
}

func (s *setback) note(a attempt, err error) {
	if err == nil || a != s.attempt {
		*s = setback{}
	}
	if err != nil {
		*s = setback{a, s.failures + 1, err, time.Now()}
	}
}

// recall is nil if the write may be tried.
func (s *setback) recall(a attempt) error {
	if a == s.attempt && s.failures >= freeFailures && time.Since(s.at) < failurePause {
		return s.err
	}
	return nil
}

// nextTry says when a resource is to be looked at again, if nothing wakes it sooner.
func nextTry(retries backoff, request reconcile.Request, outcome error) (reconcile.Result, error) {
	trouble, isProblem := errors.AsType[*problem](outcome)
	overtaken := apierrors.IsConflict(outcome) || apierrors.IsNotFound(outcome) || apierrors.IsAlreadyExists(outcome)
	switch {
	case errors.Is(outcome, errBusy):
		return reconcile.Result{RequeueAfter: 2 * gateStuck}, nil
	case overtaken, isProblem && trouble.retry:
		return reconcile.Result{RequeueAfter: retries.When(request)}, nil
	case isProblem:
		retries.Forget(request)
		return reconcile.Result{RequeueAfter: trouble.recheck}, nil
	case outcome == nil, errors.Is(outcome, errUndecided), errors.Is(outcome, errFinalized):
		retries.Forget(request)
		return reconcile.Result{}, nil
	default:
		return reconcile.Result{}, outcome
	}
}
