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
	// blamed says that the frame at fault is known, and receipt is what it asked for.
	blamed  bool
	receipt string
}

func (f *fault) Error() string { return f.summary + ": " + f.detail }

func fatal(summary, format string, args ...any) error {
	return &fault{summary: summary, detail: fmt.Sprintf(format, args...), fatal: true}
}

func declined(summary, format string, args ...any) error {
	return &fault{summary: summary, detail: fmt.Sprintf(format, args...)}
}

var errNotConnected = fatal("Illegal command", "You must log in using CONNECT first")

var refusalSummaries = map[engine.ErrorKind]string{
	engine.Unavailable: "internal_error", engine.NotFound: "not_found", engine.AccessRefused: "access_refused",
	engine.Locked: "resource_locked", engine.Precondition: "precondition_failed", engine.NotAllowed: "not_allowed",
	engine.Malformed: "frame_error", engine.Forced: "connection_forced", engine.Unsupported: "not_implemented",
}

// faultOf gives what to tell the client of an error, or nil if the socket itself has failed.
func faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		return &fault{summary: refusalSummaries[refusal.Kind], detail: refusal.Text, fatal: true}
	}
	f, _ := errors.AsType[*fault](err)
	return f
}

// blame ties an error to the frame that asked for this receipt, unless it is already tied to an earlier one.
func blame(err error, receipt []byte) error {
	f := faultOf(err)
	if f == nil || f.blamed || errors.Is(err, engine.ErrShutdown) {
		return err
	}
	tied := *f
	tied.blamed, tied.receipt = true, string(receipt)
	return &tied
}

func (f *fault) frame(v version, more ...string) []byte {
	headers := []string{"message", f.summary, "content-type", "text/plain", "version", supportedVersions,
		"content-length", strconv.Itoa(len(f.detail))}
	if f.receipt != "" {
		headers = append(headers, "receipt-id", f.receipt)
	}
	return appendFrame(nil, v, "ERROR", f.detail, append(headers, more...)...)
}
