package controllers

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The reasons of the Events that report a change to the broker. Other Events have a condition's reason.
const (
	eventCreated  = "Created"
	eventAdopted  = "Adopted"
	eventUpdated  = "Updated"
	eventRepaired = "Repaired"
	eventDeleted  = "Deleted"
	eventLeft     = "Left"
	eventRevoked  = "Revoked"
	eventMisspelt = "UnknownArgument"
)

// maxNote is the most bytes that the API server takes in an Event's note.
const maxNote = 1024

// recorder writes Events, and drops those past its budgets: status holds all that lasts.
type recorder struct {
	sink events.EventRecorder
	// terminating reports whether a namespace is being deleted, and so takes no more Events.
	terminating       func(context.Context, string) (bool, error)
	normals, warnings *rate.Limiter
}

func newRecorder(sink events.EventRecorder, terminating func(context.Context, string) (bool, error)) *recorder {
	return &recorder{sink: sink, terminating: terminating, normals: rate.NewLimiter(10, 200), warnings: rate.NewLimiter(20, 500)}
}

func (r *recorder) normal(object client.Object, reason, format string, args ...any) {
	r.record(r.normals, object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) warning(object client.Object, reason, format string, args ...any) {
	r.record(r.warnings, object, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) record(budget *rate.Limiter, object client.Object, eventType, reason, note string) {
	if closed, _ := r.terminating(context.Background(), object.GetNamespace()); !closed && budget.Allow() {
		r.sink.Eventf(object, nil, eventType, reason, "Reconcile", "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
	}
}
