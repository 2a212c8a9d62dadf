package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/management/query"
)

// replyChunk is how much of a long reply is sent at a time.
const replyChunk = 64 << 10

// response is a handler's result with a status of its own. Any other result is sent with 200, and nil with 204.
type response struct {
	status int
	body   any
}

// putResult is the result of a PUT.
func putResult(created bool, err error) (any, error) {
	if created {
		return response{status: http.StatusCreated}, err
	}
	return nil, err
}

// deleteResult is the result of a DELETE.
func deleteResult(existed bool, err error) (any, error) {
	if err == nil && !existed {
		return nil, errNotFound
	}
	return nil, err
}

// apiError is an error in RabbitMQ's shape.
type apiError struct {
	status int
	Code   string              `json:"error"`
	Reason string              `json:"reason"`
	Queues []nonEmptyQueueView `json:"queues,omitempty"`
	*engine.Receipt
}

type nonEmptyQueueView struct {
	Name      string `json:"name"`
	Ready     int64  `json:"messages_ready"`
	Unacked   int64  `json:"messages_unacknowledged"`
	Delayed   int64  `json:"messages_delayed"`
	Consumers int64  `json:"consumers"`
}

func (r *apiError) Error() string { return r.Reason }

func refuse(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, Code: code, Reason: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *apiError {
	return refuse(http.StatusBadRequest, "bad_request", format, args...)
}

// errNotFound has the very words that clients compare with.
var errNotFound = refuse(http.StatusNotFound, "Object Not Found", "Not Found")

func (r *request) errorResponse(err error) response {
	reply := r.asAPIError(err)
	if reply.status >= http.StatusInternalServerError {
		r.Logger.Warn("a management request failed", "method", r.http.Method, "path", r.loggedPath(), "error", err)
	}
	return response{reply.status, reply}
}

func (r *request) asAPIError(err error) *apiError {
	if own, ok := errors.AsType[*apiError](err); ok {
		return own
	}
	if invalid, ok := errors.AsType[*query.Error](err); ok {
		return refuse(http.StatusBadRequest, invalid.Code, "%v", err)
	}
	if held, ok := errors.AsType[*engine.NotDrainedError](err); ok {
		reply := refuse(http.StatusConflict, "not_drained", "%v", err)
		reply.Queues = mapSlice(held.Queues, func(q *engine.NonEmptyQueue) nonEmptyQueueView {
			return nonEmptyQueueView{q.Name, q.Ready, q.Unacked, q.Delayed, q.Consumers}
		})
		return reply
	}
	switch engine.KindOf(err) {
	case engine.NotFound:
		if r.http.Method == http.MethodPut || r.http.Method == http.MethodPost {
			return refuse(http.StatusNotFound, "not_found", "%v", err)
		}
		return errNotFound
	case engine.AccessRefused, engine.NotAllowed:
		return refuse(http.StatusUnauthorized, "not_authorised", "%v", err)
	case engine.Precondition, engine.Locked, engine.Malformed, engine.Unsupported:
		return badRequest("%v", err)
	default:
		return refuse(http.StatusServiceUnavailable, "unavailable", "%v", err)
	}
}

func (r *request) send(result any) {
	reply, ok := result.(response)
	switch {
	case result == nil:
		reply.status = http.StatusNoContent
	case !ok:
		reply = response{http.StatusOK, result}
	}
	if reply.body == nil {
		r.reply.WriteHeader(reply.status)
		return
	}
	r.reply.Header().Set("Content-Type", "application/json")
	r.reply.WriteHeader(reply.status)
	if err := encode(r.reply, reply.body); err != nil {
		r.Logger.Debug("a management reply was cut short", "path", r.loggedPath(), "error", err)
	}
}

// encode writes a list item by item, so that a long one is never in memory as text.
func encode(out io.Writer, body any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	add := func(value any) error {
		err := encoder.Encode(value)
		text.Truncate(len(bytes.TrimSuffix(text.Bytes(), []byte("\n"))))
		if err == nil && text.Len() >= replyChunk {
			_, err = text.WriteTo(out)
		}
		return err
	}
	if items := reflect.ValueOf(body); items.Kind() == reflect.Slice {
		text.WriteByte('[')
		for i := range items.Len() {
			if i > 0 {
				text.WriteByte(',')
			}
			if err := add(items.Index(i).Addr().Interface()); err != nil {
				return err
			}
		}
		text.WriteByte(']')
	} else if err := add(body); err != nil {
		return err
	}
	_, err := text.WriteTo(out)
	return err
}

func mapSlice[From, To any](items []From, view func(*From) To) []To {
	views := make([]To, len(items))
	for i := range items {
		views[i] = view(&items[i])
	}
	return views
}

// list makes a handler that gives all that read finds.
func list[T any](read func(*request) ([]T, error)) handler {
	return func(r *request) (any, error) { return read(r) }
}

// one makes a handler for a path that names one of the items that read finds.
func one[T any](read func(*request) ([]T, error)) handler {
	return func(r *request) (any, error) { return first(read(r)) }
}

// first gives the one item that a path names.
func first[T any](items []T, err error) (item T, _ error) {
	if err != nil || len(items) == 0 {
		return item, cmp.Or(err, error(errNotFound))
	}
	return items[0], nil
}

// orEmpty keeps a list from being written as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
