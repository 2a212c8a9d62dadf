// Package conditions turns the outcome of a reconciliation into the conditions Ready, Reconciling and Stalled.
package conditions

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
)

// maxMessage is the most characters in a condition's message.
const maxMessage = 4000

// IsStalled reports whether a reason lasts until somebody changes something.
func IsStalled(reason string) bool {
	switch reason {
	case v1beta1.ReasonConflict, v1beta1.ReasonMismatch, v1beta1.ReasonRejected, v1beta1.ReasonNotAllowed:
		return true
	}
	return false
}

// Set gives a status the conditions that kstatus expects for a reason.
func Set(status *v1beta1.Status, generation int64, reason, message string) {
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
	settled := reason == v1beta1.ReasonReady || reason == v1beta1.ReasonCompleted
	if settled {
		setWhile(v1beta1.ConditionReady, reason == v1beta1.ReasonReady)
	} else {
		set(v1beta1.ConditionReady, metav1.ConditionFalse)
	}
	setWhile(v1beta1.ConditionCompleted, reason == v1beta1.ReasonCompleted)
	setWhile(v1beta1.ConditionStalled, IsStalled(reason))
	setWhile(v1beta1.ConditionReconciling, !settled && reason != v1beta1.ReasonSuspended && !IsStalled(reason))
}

// Ready gives that condition, or the zero condition while the status has none.
func Ready(status *v1beta1.Status) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady), &metav1.Condition{})
}

// ReadyOf is Ready for a resource of any kind but Broker.
func ReadyOf(resource v1beta1.Resource) metav1.Condition {
	return Ready(&resource.GetObjectStatus().Status)
}
