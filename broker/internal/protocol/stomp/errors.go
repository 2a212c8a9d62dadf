package stomp

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// errorFrame is an ERROR frame. As in RabbitMQ, the connection stays open after a well-formed frame with an invalid header.
type errorFrame struct {
	summary, detail string
	fatal           bool
	// attributed says that the frame that caused the error is known, and receipt is that frame's receipt header.
	attributed bool
	receipt    string
}

func (f *errorFrame) Error() string { return f.summary + ": " + f.detail }

func fatalError(summary, format string, args ...any) error {
	return &errorFrame{summary: summary, detail: fmt.Sprintf(format, args...), fatal: true}
}

func recoverableError(summary, format string, args ...any) error {
	return &errorFrame{summary: summary, detail: fmt.Sprintf(format, args...)}
}

var errNotConnected = fatalError("Illegal command", "You must log in using CONNECT first")

var engineErrorSummaries = map[engine.ErrorKind]string{
	engine.Unavailable: "internal_error", engine.NotFound: "not_found", engine.AccessRefused: "access_refused",
	engine.Locked: "resource_locked", engine.Precondition: "precondition_failed", engine.NotAllowed: "not_allowed",
	engine.Malformed: "frame_error", engine.Forced: "connection_forced", engine.Unsupported: "not_implemented",
}

// asErrorFrame gives what to send the client for an error, or nil if there is none or the socket itself has failed.
func asErrorFrame(err error) *errorFrame {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		return &errorFrame{summary: engineErrorSummaries[refusal.Kind], detail: refusal.Text, fatal: true}
	}
	f, _ := errors.AsType[*errorFrame](err)
	return f
}

// withReceipt attributes an error to the frame with this receipt header, unless an earlier frame caused it.
func withReceipt(err error, receipt []byte) error {
	f := asErrorFrame(err)
	if f == nil || f.attributed || errors.Is(err, engine.ErrShutdown) {
		return err
	}
	attributed := *f
	attributed.attributed, attributed.receipt = true, string(receipt)
	return &attributed
}

func (f *errorFrame) encode(v version, more ...string) []byte {
	headers := []string{"message", f.summary, "content-type", "text/plain", "version", supportedVersions,
		"content-length", strconv.Itoa(len(f.detail))}
	if f.receipt != "" {
		headers = append(headers, "receipt-id", f.receipt)
	}
	return appendFrame(nil, v, "ERROR", f.detail, append(headers, more...)...)
}
