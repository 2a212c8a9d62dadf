package controllers

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
)

// maxMessage is the most characters in a condition's message.
const maxMessage = 4000

// problem is why a resource is not Ready. Any other error is the API server's, and leaves the conditions as they are.
type problem struct {
	reason, message string
	// Most problems end with a watch or an event. For the others, retry asks for another try with
	// growing pauses, and recheck for one after just that long.
	retry   bool
	recheck time.Duration
	cause   error
}

func (p *problem) Error() string { return p.reason + ": " + p.message }

func (p *problem) Unwrap() error { return p.cause }

func notReady(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (p *problem) retried() *problem {
	p.retry = true
	return p
}

func (p *problem) recheckedAfter(pause time.Duration) *problem {
	p.recheck = pause
	return p
}

func hasReason(err error, reason string) bool {
	p, ok := errors.AsType[*problem](err)
	return ok && p.reason == reason
}

// stalled reports whether a reason lasts until somebody changes something.
func stalled(reason string) bool {
	switch reason {
	case v1beta1.ReasonConflict, v1beta1.ReasonMismatch, v1beta1.ReasonRejected, v1beta1.ReasonNotAllowed:
		return true
	}
	return false
}

// setConditions gives a status the conditions that kstatus expects for a reason.
func setConditions(status *v1beta1.Status, generation int64, reason, message string) {
	status.ObservedGeneration = generation
	set := func(conditionType string, value metav1.ConditionStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: conditionType, Status: value, ObservedGeneration: generation, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, message),
		})
	}
	setWhile := func(conditionType string, holds bool) {
		if holds {
			set(conditionType, metav1.ConditionTrue)
		} else {
			meta.RemoveStatusCondition(&status.Conditions, conditionType)
		}
	}
	if reason == v1beta1.ReasonReady {
		set(v1beta1.ConditionReady, metav1.ConditionTrue)
	} else {
		set(v1beta1.ConditionReady, metav1.ConditionFalse)
	}
	setWhile(v1beta1.ConditionStalled, stalled(reason))
	setWhile(v1beta1.ConditionReconciling, reason != v1beta1.ReasonReady && reason != v1beta1.ReasonSuspended && !stalled(reason))
}

// readyCondition is the zero condition while the status has none.
func readyCondition(status *v1beta1.Status) metav1.Condition {
	if condition := meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady); condition != nil {
		return *condition
	}
	return metav1.Condition{}
}
