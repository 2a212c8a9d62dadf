package amqp091

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

type replyCode uint16

const (
	noRoute            replyCode = 312
	connectionForced   replyCode = 320
	accessRefused      replyCode = 403
	notFound           replyCode = 404
	resourceLocked     replyCode = 405
	preconditionFailed replyCode = 406
	frameError         replyCode = 501
	syntaxError        replyCode = 502
	commandInvalid     replyCode = 503
	channelError       replyCode = 504
	unexpectedFrame    replyCode = 505
	notAllowed         replyCode = 530
	notImplemented     replyCode = 540
	internalError      replyCode = 541
)

var replyNames = map[replyCode]string{
	noRoute: "NO_ROUTE", connectionForced: "CONNECTION_FORCED", accessRefused: "ACCESS_REFUSED", notFound: "NOT_FOUND",
	resourceLocked: "RESOURCE_LOCKED", preconditionFailed: "PRECONDITION_FAILED", frameError: "FRAME_ERROR",
	syntaxError: "SYNTAX_ERROR", commandInvalid: "COMMAND_INVALID", channelError: "CHANNEL_ERROR",
	unexpectedFrame: "UNEXPECTED_FRAME", notAllowed: "NOT_ALLOWED", notImplemented: "NOT_IMPLEMENTED",
	internalError: "INTERNAL_ERROR",
}

var replyCodes = map[engine.ErrorKind]replyCode{
	engine.Unavailable: internalError, engine.NotFound: notFound, engine.AccessRefused: accessRefused,
	engine.Locked: resourceLocked, engine.Precondition: preconditionFailed, engine.NotAllowed: notAllowed,
	engine.Malformed: frameError, engine.Forced: connectionForced, engine.Unsupported: notImplemented,
}

// exception is an error that the client is told of, by closing its channel or its connection.
type exception struct {
	code  replyCode
	text  string
	cause method
}

func newException(code replyCode, format string, args ...any) error {
	return &exception{code: code, text: fmt.Sprintf(format, args...)}
}

func (e *exception) Error() string { return replyNames[e.code] + " - " + e.text }

// replyText is the error, cut to fit a short string.
func (e *exception) replyText() string {
	text := e.Error()
	if len(text) > message.MaxShortString {
		text = text[:message.MaxShortString-3] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

func (e *exception) isChannelException() bool {
	return e.code >= accessRefused && e.code <= preconditionFailed
}

// asException gives the exception to send for an error, or nil if there is none or the socket itself has failed.
func asException(err error, cause method) *exception {
	if e, ok := errors.AsType[*exception](err); ok {
		return &exception{e.code, e.text, cmp.Or(e.cause, cause)}
	}
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		return &exception{replyCodes[refusal.Kind], refusal.Text, cause}
	}
	return nil
}
