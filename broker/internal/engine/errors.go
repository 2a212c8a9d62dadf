package engine

import (
	"errors"
	"fmt"
)

// ErrorKind is the kind of an Error. Each protocol has its own code for each.
type ErrorKind uint8

// The kinds of Error.
const (
	// Unavailable is the broker's fault, such as a failed disk.
	Unavailable ErrorKind = iota
	// NotFound names an object that does not exist.
	NotFound
	// AccessRefused is a failed login, a missing permission or a reserved name.
	AccessRefused
	// Locked is another connection's exclusive queue.
	Locked
	// Precondition is an invalid request, or one that the object's state forbids.
	Precondition
	// NotAllowed is a limit reached, or a vhost that the user may not enter.
	NotAllowed
	// Malformed is a message whose properties cannot be read.
	Malformed
	// Forced is the broker ending a connection.
	Forced
	// Unsupported is something that this type of queue does not do.
	Unsupported
)

// Error is a refusal that may be shown to the client that caused it.
type Error struct {
	Kind ErrorKind
	Text string
}

func (e *Error) Error() string { return e.Text }

// QueueLimitError wraps the Error for a vhost that may have no more queues, which AMQP 1.0 tells apart from the others.
type QueueLimitError struct{ error }

func (e QueueLimitError) Unwrap() error { return e.error }

// ErrShutdown ends the connections of a broker that is stopping.
var ErrShutdown error = &Error{Forced, "broker forced connection closure with reason 'shutdown'"}

// KindOf gives an error's kind, which is Unavailable for any that is not an Error.
func KindOf(err error) ErrorKind {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	}
	return Unavailable
}

func refuse(kind ErrorKind, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

// invalid makes a Precondition error of a validation's error, and gives nil for nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Precondition, err.Error()}
}
