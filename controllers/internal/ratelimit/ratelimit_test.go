package ratelimit

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
)

func TestWritesPastALimitKeepTheirPlaceInLine(t *testing.T) {
	limiter, limit := New(), &Limit{1, time.Hour}
	first, second, third := Reservations{}, Reservations{}, Reservations{}
	for i, step := range []struct {
		who   Reservations
		hours int
	}{{first, 0}, {second, 1}, {third, 2}, {second, 1}, {first, 3}} {
		if delay := limiter.Delay(limit, "outage", step.who).Round(time.Hour); delay != time.Duration(step.hours)*time.Hour {
			t.Errorf("step %d waits %v, want %d h", i, delay, step.hours)
		}
	}
	if delay := limiter.Delay(limit, "next outage", third); delay != 0 {
		t.Errorf("a place in one line delays a write in another by %v", delay)
	}
}

func TestLimitWithoutABurstDelaysEveryTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, limit, reserved := New(), &Limit{0, 2 * time.Second}, Reservations{}
		for i, want := range []int{2, 1, 0, 2} {
			if delay := limiter.Delay(limit, nil, reserved); delay != time.Duration(want)*time.Second {
				t.Errorf("after %d s it waits %v, want %d s", i, delay, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestRetriesGrowRarerUntilOneSucceeds(t *testing.T) {
	backoff, refused := NewBackoff(), conditions.NotReady(v1beta1.ReasonRejected, "no").WithRetry()
	var pauses []time.Duration
	for _, outcome := range append(slices.Repeat([]error{refused}, 10), nil, refused) {
		result, _ := backoff.Result(reconcile.Request{}, outcome)
		pauses = append(pauses, result.RequeueAfter)
	}
	if want := "[100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 0s 100ms]"; fmt.Sprint(pauses) != want {
		t.Errorf("got %v, want %s", pauses, want)
	}
}

func TestWriteThatKeepsFailingIsHeldBackUntilItIsEditedOrASecondHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures Failures
		tries := 0
		for ; tries < 100 && failures.Recent("spec") == nil; tries++ {
			failures.Record("spec", errors.New("refused"))
		}
		if tries != 3 || failures.Recent("edited") != nil {
			t.Errorf("%d tries, want 3, and an edit gets %v", tries, failures.Recent("edited"))
		}
		if time.Sleep(time.Second); failures.Recent("spec") != nil {
			t.Error("it is still held back")
		}
	})
}
