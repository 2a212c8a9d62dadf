package stomp

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// fault is an ERROR frame. As in RabbitMQ, the connection outlives one that only turns down a well-formed frame.
type fault struct {
	summary, detail string
	fatal           bool
}

func (f *fault) Error() string { return f.summary + ": " + f.detail }

func fatal(summary, format string, args ...any) error {
	return &fault{summary, fmt.Sprintf(format, args...), true}
}

func declined(summary, format string, args ...any) error {
	return &fault{summary, fmt.Sprintf(format, args...), false}
}

var errNotConnected = fatal("Illegal command", "You must log in using CONNECT first")

var refusalSummaries = map[engine.Refusal]string{
	engine.Unavailable: "internal_error", engine.NotFound: "not_found", engine.AccessRefused: "access_refused",
	engine.Locked: "resource_locked", engine.Precondition: "precondition_failed", engine.NotAllowed: "not_allowed",
	engine.Malformed: "frame_error", engine.Forced: "connection_forced", engine.Unsupported: "not_implemented",
}

// faultOf gives what to tell the client of an error, or nil if the socket itself has failed.
func faultOf(err error) *fault {
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		return &fault{refusalSummaries[refusal.Kind], refusal.Text, true}
	}
	f, _ := errors.AsType[*fault](err)
	return f
}

// frame encodes the fault. The receipt is that of the frame at fault, if it asked for one.
func (f *fault) frame(v version, receipt string) []byte {
	headers := []string{"message", f.summary, "content-type", "text/plain", "version", supportedVersions,
		"content-length", strconv.Itoa(len(f.detail))}
	if receipt != "" {
		headers = append(headers, "receipt-id", receipt)
	}
	return appendFrame(nil, v, "ERROR", f.detail, headers...)
}
