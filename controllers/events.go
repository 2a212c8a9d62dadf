package controllers

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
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
	eventMigrated = "Migrated"
	eventPolicy   = "PolicyChanged"
)

// notice is a normal Event that is yet to be written.
type notice struct{ reason, note string }

// maxNote is the most bytes that the API server takes in an Event's note.
const maxNote = 1024

// budgetedBrokers is how many Brokers' Event budgets are remembered.
const budgetedBrokers = 1024

// recorder writes Events, and drops those past a Broker's budget: status holds all that lasts.
type recorder struct {
	*operator
	sink    events.EventRecorder
	budgets *lru.Cache // from budgetKey to *rate.Limiter
}

type budgetKey struct {
	broker    types.NamespacedName
	eventType string
}

func newRecorder(o *operator, sink events.EventRecorder) *recorder {
	return &recorder{operator: o, sink: sink, budgets: lru.New(budgetedBrokers)}
}

func (r *recorder) normal(object client.Object, reason, format string, args ...any) {
	r.record(object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) warning(object client.Object, reason, format string, args ...any) {
	r.record(object, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (r *recorder) record(object client.Object, eventType, reason, note string) {
	// A namespace that is being deleted takes no Events.
	if closed, _ := r.terminating(context.Background(), object.GetNamespace()); !closed && r.affords(object, eventType) {
		r.sink.Eventf(object, nil, eventType, reason, "Reconcile", "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
	}
}

func (r *recorder) affords(object client.Object, eventType string) bool {
	resource, isResource := object.(v1beta1.Resource)
	if !isResource {
		return true // a Broker's own are few, and matter most when there are many others
	}
	key := budgetKey{r.brokerOf(resource), eventType}
	budget, known := r.budgets.Get(key)
	if !known {
		budget = newEventBudget(eventType == corev1.EventTypeWarning)
		r.budgets.Add(key, budget)
	}
	return budget.(*rate.Limiter).Allow()
}
