package manage

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/internal/arguments"
)

func (n *Node) getQueue(name string) (response, error) {
	found, err := n.Conn.CheckQueue(name)
	switch {
	case err == nil && isReplyAddress(name): // a responder asks whether its requester is still there
		q := engine.QueueState{Queue: catalog.Queue{Name: name, AutoDelete: true}}
		q.Settings.Type, q.Consumers = arguments.Classic, found.Consumers
		return response{http.StatusOK, n.encodeQueue(&q)}, nil
	case err != nil && engine.KindOf(err) != engine.Locked:
		return response{}, withStatus(err, engine.NotFound, http.StatusNotFound)
	}
	return n.describeQueue(http.StatusOK, name)
}

func isReplyAddress(name string) bool { return strings.HasPrefix(name, engine.ReplyTo) }

func (n *Node) describeQueue(status int, name string) (response, error) {
	q, _, err := n.Engine.Queue(n.Vhost, name)
	if err != nil {
		return response{}, withStatus(err, engine.NotFound, http.StatusNotFound)
	}
	return response{status, n.encodeQueue(&q)}, nil
}

// encodeQueue uses RabbitMQ's types exactly, since its libraries cast the values to them.
func (n *Node) encodeQueue(q *engine.QueueState) codec.Encoder {
	members := []string{n.Leader}
	if arguments.LookupQueueType(q.Settings.Type).Replicated {
		members = n.Members()
	}
	var replicas codec.Encoder
	for _, member := range members {
		replicas = replicas.String(member)
	}
	pairs := appendString(codec.Encoder{}.String("name"), q.Name)
	pairs = appendString(pairs.String("vhost"), n.Vhost).String("type").String(q.Settings.Type).
		String("durable").Bool(q.Durable).String("auto_delete").Bool(q.AutoDelete).String("exclusive").Bool(q.Exclusive).
		String("message_count").Ulong(uint64(q.Ready)).String("consumer_count").Uint(uint32(q.Consumers)).
		String("leader").String(n.Leader).String("replicas").Array(codec.String, replicas)
	return codec.Encoder{}.Map(convert.AppendMap(pairs.String("arguments"), q.Arguments))
}

func (n *Node) declareQueue(name string, body codec.Value) (response, error) {
	q := catalog.Queue{Name: name, Durable: true}
	err := properties{"durable": &q.Durable, "exclusive": &q.Exclusive, "auto_delete": &q.AutoDelete, "arguments": &q.Arguments}.read("queue", body)
	switch err := cmp.Or(err, checkName("queue", name)); {
	case err != nil:
		return response{}, err
	case name == "":
		return response{}, fail(http.StatusBadRequest, "declare queue with empty name not allowed")
	case isReserved(name):
		return response{}, reservedError("queue", name)
	}
	declared, err := n.Conn.DeclareQueue(q)
	switch _, atLimit := errors.AsType[engine.QueueLimitError](err); {
	case atLimit:
		return response{}, fail(http.StatusForbidden, "%v", err)
	case err != nil:
		return response{}, withStatus(err, engine.Precondition, http.StatusConflict)
	case declared.Created:
		return n.describeQueue(http.StatusCreated, name)
	}
	return n.describeQueue(http.StatusOK, name)
}

func (n *Node) deleteQueue(name string) (response, error) {
	if err := checkName("queue", name); err != nil {
		return response{}, err
	}
	ready, _, err := n.Conn.DeleteQueue(name, engine.DeleteIf{})
	return removed(ready), err
}

func (n *Node) purgeQueue(name string) (response, error) {
	purged, err := n.Conn.PurgeQueue(name)
	return removed(purged), withStatus(err, engine.NotFound, http.StatusNotFound)
}

func removed(messages int64) response {
	return response{http.StatusOK, codec.Encoder{}.Map(codec.Encoder{}.String("message_count").Ulong(uint64(messages)))}
}
