package operator

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
)

// maxEventNote is the most bytes that the API server takes in an Event's note.
const maxEventNote = 1024

// Event records a normal Event.
func (o *Operator) Event(object client.Object, reason, format string, args ...any) {
	o.record(object, corev1.EventTypeNormal, ratelimit.NormalEvents, reason, fmt.Sprintf(format, args...))
}

// Warning records a warning Event.
func (o *Operator) Warning(object client.Object, reason, format string, args ...any) {
	o.record(object, corev1.EventTypeWarning, ratelimit.WarningEvents, reason, fmt.Sprintf(format, args...))
}

// record drops an Event that is past its limit: the status has all that lasts.
func (o *Operator) record(object client.Object, eventType string, limit *ratelimit.Limit, reason, note string) {
	if terminating, _ := o.IsTerminating(context.Background(), object.GetNamespace()); terminating {
		return // the API server would refuse it
	}
	// A Broker's own Events have no limit. They are few, and matter most when there are many others.
	if resource, limited := object.(v1beta1.Resource); !limited || o.Limiter.Allow(limit, o.BrokerOf(resource)) {
		o.Recorder.Eventf(object, nil, eventType, reason, "Reconcile", "%s", strings.ToValidUTF8(note[:min(len(note), maxEventNote)], ""))
	}
}
