package brokerclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	// ErrNotFound says that the object, or something that it needs, is not on the broker.
	ErrNotFound = errors.New("not found on the broker")
	// ErrLogin says that the broker refused the account.
	ErrLogin = errors.New("the broker refused the login")

	errTimeout = errors.New("no answer in time")
)

// RefusedError is a broker's answer that it will not do what was asked.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// UnavailableError is a broker's answer that it cannot serve for now, as during an alarm or without a majority.
// It wraps a RefusedError or a NoAnswerError, and reads as that does.
type UnavailableError struct {
	Reason string
	err    error
}

func (e *UnavailableError) Error() string { return e.err.Error() }

func (e *UnavailableError) Unwrap() error { return e.err }

// NoAnswerError is a call that failed on the way, so that it may or may not have taken effect.
type NoAnswerError struct{ Cause error }

func (e *NoAnswerError) Error() string { return e.Cause.Error() }

func (e *NoAnswerError) Unwrap() error { return e.Cause }

// noAnswer drops the URL and the local port from a transport's error, so that one fault always reads the same.
func noAnswer(protocol string, err error) error {
	var (
		request *url.Error
		socket  *net.OpError
		lookup  *net.DNSError
	)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		err = errTimeout
	case errors.As(err, &lookup):
		err = fmt.Errorf("cannot resolve %s", lookup.Name)
	case errors.As(err, &socket):
		err = socket.Err
	case errors.As(err, &request):
		err = request.Err
	}
	return &NoAnswerError{fmt.Errorf("%s: %w", protocol, err)}
}

// amqpFailure sorts the error of an AMQP call made under ctx.
func amqpFailure(ctx context.Context, err error) error {
	var reply *amqp.Error
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return noAnswer("AMQP", ctx.Err())
	case !errors.As(err, &reply):
		return noAnswer("AMQP", err)
	case !reply.Server, reply.Code == amqp.ConnectionForced:
		return noAnswer("AMQP", errors.New("the connection was closed"))
	case reply.Code == amqp.NotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, reply.Reason)
	default:
		return &RefusedError{reply.Reason}
	}
}

func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
