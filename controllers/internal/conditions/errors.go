package conditions

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Error is why a resource is not Ready. Any other error leaves the conditions as they are.
//
// Most causes end with a watch or an event, so by default nothing is tried again.
type Error struct {
	Reason, Message string
	// Retry asks for further tries, with backoff.
	Retry bool
	// RequeueAfter asks for one more try after just that long.
	RequeueAfter time.Duration
	cause        error
}

func (e *Error) Error() string { return e.Reason + ": " + e.Message }
func (e *Error) Unwrap() error { return e.cause }

// NotReady makes an Error.
func NotReady(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// WithRetry sets Retry.
func (e *Error) WithRetry() *Error {
	e.Retry = true
	return e
}

// WithRequeueAfter sets RequeueAfter.
func (e *Error) WithRequeueAfter(delay time.Duration) *Error {
	e.RequeueAfter = delay
	return e
}

// Postponed ends a reconciliation that has nothing to report yet, and asks for another after that long.
type Postponed time.Duration

// ErrConnecting is for a Broker whose state is not known yet. Its controller enqueues the resources once it is.
const ErrConnecting Postponed = 0

func (p Postponed) Error() string { return "postponed by " + time.Duration(p).String() }

// Reason gives that of an Error, and nothing for any other error.
func Reason(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

// Ignore gives nil for an Error with this reason, and any other error as it is.
func Ignore(err error, reason string) error {
	if Reason(err) == reason {
		return nil
	}
	return err
}

// Rejected is for a spec that is invalid. It gives nil for nil.
func Rejected(cause error) error { return wrap(v1beta1.ReasonRejected, cause) }

// NotAllowed is for a refusal by package tenancy. It gives nil for nil.
func NotAllowed(cause error) error { return wrap(v1beta1.ReasonNotAllowed, cause) }

func wrap(reason string, cause error) error {
	if cause == nil {
		return nil
	}
	return &Error{Reason: reason, Message: cause.Error(), cause: cause}
}

// WaitingFor is for dependencies that do not exist. It gives nil if none is missing.
func WaitingFor(missing ...string) error {
	if len(missing) == 0 {
		return nil
	}
	return NotReady(v1beta1.ReasonWaitingForDependency, "waiting for %s: create what is missing, or correct the name", strings.Join(missing, " and "))
}

// DeletionBlocked is for a deletion that has to wait. It polls, since no event says that a queue has drained.
func DeletionBlocked(format string, args ...any) error {
	return NotReady(v1beta1.ReasonDeletionBlocked, format, args...).WithRequeueAfter(2 * time.Second)
}

// FromBroker turns a failed call to a broker into an Error, and gives any other error as it is.
func FromBroker(broker types.NamespacedName, err error) error {
	if refused, ok := errors.AsType[*brokerclient.RefusedError](err); ok {
		return NotReady(v1beta1.ReasonRejected, "the broker refused: %s", refused).WithRetry()
	}
	if errors.Is(err, brokerclient.ErrNotFound) {
		return NotReady(v1beta1.ReasonWaitingForDependency, "the broker lacks something that it had listed, and is asked again: %s", err).WithRetry()
	}
	if lost, ok := errors.AsType[*brokerclient.NoAnswerError](err); ok {
		return NotReady(v1beta1.ReasonBrokerUnreachable, "a call to Broker %s failed and is being retried: %s", broker, lost).WithRetry()
	}
	return err
}
