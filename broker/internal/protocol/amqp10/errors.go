package amqp10

import (
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// The error conditions of the specification.
const (
	internalError      = "amqp:internal-error"
	notFound           = "amqp:not-found"
	unauthorizedAccess = "amqp:unauthorized-access"
	decodeError        = "amqp:decode-error"
	limitExceeded      = "amqp:resource-limit-exceeded"
	notAllowed         = "amqp:not-allowed"
	invalidField       = "amqp:invalid-field"
	notImplemented     = "amqp:not-implemented"
	resourceLocked     = "amqp:resource-locked"
	preconditionFailed = "amqp:precondition-failed"
	resourceDeleted    = "amqp:resource-deleted"
	illegalState       = "amqp:illegal-state"
	connectionForced   = "amqp:connection:forced"
	framingError       = "amqp:connection:framing-error"
	handleInUse        = "amqp:session:handle-in-use"
	unattachedHandle   = "amqp:session:unattached-handle"
	sizeExceeded       = "amqp:link:message-size-exceeded"
)

// scope is what an error ends.
type scope uint8

const (
	linkScope scope = iota
	sessionScope
	connectionScope
)

// amqpError is an error that is sent to the client in a detach, an end, a close or a rejected outcome.
type amqpError struct {
	scope                  scope
	condition, description string
	// deliveryTag names the message that caused the error, if the client pre-settled it and so gets no disposition.
	deliveryTag []byte
}

func (f *amqpError) Error() string { return f.condition + ": " + f.description }

func linkError(condition, format string, args ...any) *amqpError {
	return &amqpError{scope: linkScope, condition: condition, description: fmt.Sprintf(format, args...)}
}

func sessionError(condition, format string, args ...any) error {
	return &amqpError{scope: sessionScope, condition: condition, description: fmt.Sprintf(format, args...)}
}

func connectionError(condition, format string, args ...any) error {
	return &amqpError{scope: connectionScope, condition: condition, description: fmt.Sprintf(format, args...)}
}

// decodingError gives the decode-error for a frame that could not be read, or nil.
func decodingError(err error) error {
	if err == nil {
		return nil
	}
	return connectionError(decodeError, "a frame cannot be decoded: %v", err)
}

var engineErrors = map[engine.ErrorKind]amqpError{
	engine.Unavailable:   {scope: connectionScope, condition: internalError},
	engine.Forced:        {scope: connectionScope, condition: connectionForced},
	engine.AccessRefused: {scope: sessionScope, condition: unauthorizedAccess},
	engine.NotFound:      {condition: notFound},
	engine.Locked:        {condition: resourceLocked},
	engine.Precondition:  {condition: preconditionFailed},
	engine.NotAllowed:    {condition: notAllowed},
	engine.Malformed:     {condition: decodeError},
	engine.Unsupported:   {condition: notImplemented},
}

// asAMQPError gives what to send the client for an error, or nil if there is none or the socket itself has failed.
func asAMQPError(err error) *amqpError {
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		f := engineErrors[refusal.Kind]
		f.description = refusal.Text
		return &f
	}
	f, _ := errors.AsType[*amqpError](err)
	return f
}

// maxDescription lets an error fit the smallest frame.
const maxDescription = 380

// appendTo appends the error as a field, which is null for nil.
func (f *amqpError) appendTo(e codec.Encoder) codec.Encoder {
	if f == nil {
		return e.Null()
	}
	description := strings.ToValidUTF8(f.description[:min(len(f.description), maxDescription)], "?")
	fields := codec.Encoder{}.Symbol(f.condition).String(description)
	if f.deliveryTag != nil {
		fields = fields.Map(codec.Encoder{}.Symbol("delivery-tag").Binary(f.deliveryTag))
	}
	return e.Composite(codec.Error, fields)
}
