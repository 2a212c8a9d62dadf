// Package manage is the node /management, through which RabbitMQ's AMQP 1.0 libraries declare and bind. It speaks HTTP
// over AMQP: a request's subject is its method and its to is its path, and a response's subject is its status.
package manage

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// MaxRequestBytes limits a whole request.
const MaxRequestBytes = 128 << 10

// Node serves the requests of one connection, with that user's permissions.
type Node struct {
	Engine *engine.Engine
	Conn   *engine.Connection
	Vhost  string
	// Leader is the name of this broker, and Members gives those of its whole cluster.
	Leader  string
	Members func() []string
}

// Request points into the message that it was parsed from.
type Request struct {
	id, body                codec.Value
	method, target, replyTo string
}

// ParseRequest reads a message's properties and its value, and passes over its other sections.
func ParseRequest(payload []byte) (r Request, err error) {
	for len(payload) > 0 {
		var section codec.Value
		section, payload = codec.Split(payload)
		if err := section.Validate(); err != nil {
			return r, err
		}
		switch kind, content := section.Described(); kind {
		case codec.Properties:
			f := content.Fields()
			r.id = f.Next()
			f.Skip(1) // user-id
			r.target, r.method, r.replyTo = string(f.Bytes()), string(f.Bytes()), string(f.Bytes())
			if f.Err() != nil {
				return r, f.Err()
			}
		case codec.AMQPValue:
			r.body = content
		}
	}
	return r, nil
}

type response struct {
	status int
	body   codec.Encoder
}

var noContent = response{status: http.StatusNoContent}

// failure is an error that the client gets as a response.
type failure struct {
	status int
	text   string
}

func (f *failure) Error() string { return f.text }

func fail(status int, format string, args ...any) error {
	return &failure{status, fmt.Sprintf(format, args...)}
}

// withStatus gives that status to the engine's errors of one kind. Those of other kinds get 400.
func withStatus(err error, kind engine.ErrorKind, status int) error {
	if err != nil && engine.KindOf(err) == kind {
		return &failure{status, err.Error()}
	}
	return err
}

// Serve carries out a request, and gives the message that answers it. As in RabbitMQ, a missing permission is no
// response but an error, and so is the end of the connection.
func (n *Node) Serve(r Request) (message []byte, err error) {
	answer, err := n.route(r)
	if err != nil {
		answer.status = http.StatusBadRequest
		if f, ok := errors.AsType[*failure](err); ok {
			answer.status = f.status
		} else if kind := engine.KindOf(err); kind == engine.AccessRefused || kind == engine.Unavailable || kind == engine.Forced {
			return nil, err
		}
		answer.body = appendString(nil, err.Error())
	}
	properties := codec.Encoder{}.Nulls(3).String(strconv.Itoa(answer.status)).Null().Value(r.id)
	return codec.Encoder{}.Composite(codec.Properties, properties).
		Describe(codec.ApplicationProperties).Map(codec.Encoder{}.String("http:response").String("1.1")).
		Describe(codec.AMQPValue).Value(answer.body), nil
}

func (n *Node) route(r Request) (response, error) {
	if r.replyTo != "$me" {
		return response{}, fail(http.StatusBadRequest, "a request's reply-to must be $me")
	}
	path, query, _ := strings.Cut(r.target, "?")
	segments := strings.Split(path, "/")
	var escaped string
	if len(segments) > 2 {
		escaped, segments[2] = segments[2], "*"
	}
	name, err := url.PathUnescape(escaped)
	if err != nil {
		return response{}, fail(http.StatusBadRequest, "the path %.255q is not percent-encoded: %v", path, err)
	}
	switch r.method + " " + strings.Join(segments, "/") {
	case "GET /queues/*":
		return n.getQueue(name)
	case "PUT /queues/*":
		return n.declareQueue(name, r.body)
	case "DELETE /queues/*":
		return n.deleteQueue(name)
	case "DELETE /queues/*/messages":
		return n.purgeQueue(name)
	case "PUT /exchanges/*":
		return noContent, n.declareExchange(name, r.body)
	case "DELETE /exchanges/*":
		return noContent, n.deleteExchange(name)
	case "GET /bindings":
		return n.listBindings(query)
	case "POST /bindings":
		return noContent, n.bind(r.body)
	case "DELETE /bindings/*":
		return noContent, n.unbind(escaped)
	case "PUT /auth/*":
		return response{}, fail(http.StatusNotImplemented, "there is no token to renew: logins by OAuth are not supported")
	}
	return response{}, fail(http.StatusNotFound, "the management node has no %.16q for %.255q", r.method, path)
}
