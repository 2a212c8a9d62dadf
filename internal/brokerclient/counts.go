package brokerclient

import (
	"cmp"
	"context"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// queueColumns spares the broker the statistics that nobody here reads.
	queueColumns = "?columns=vhost,name,type,durable,auto_delete,exclusive,arguments,messages,consumers,messages_delayed,messages_parked,stream,policy,operator_policy," + healthColumns
	// totalsColumns makes a RabbitMQ whose statistics are off count messages.
	totalsColumns = "?enable_queue_totals=true&columns=vhost,name,type,messages," + healthColumns
	healthColumns = "state,members,online"
)

// queueHealth says whether a queue's counts can be believed. RabbitMQ gives 0, an old count or none for one that does not run.
type queueHealth struct {
	State   string   `json:"state"`
	Members []string `json:"members"`
	Online  []string `json:"online"`
}

// outage says what is wrong with a queue of this type, or gives "".
func (h queueHealth) outage(queueType string) string {
	switch {
	case !slices.Contains([]string{"", "running", "idle", "flow"}, h.State):
		return "its state is " + h.State
	case queueType == amqp.QueueTypeQuorum && len(h.Members) > 0 && 2*len(h.Online) <= len(h.Members):
		return "most of its members are offline"
	}
	return ""
}

// listedQueue is a queue as the management API gives it.
type listedQueue struct {
	Queue
	queueHealth
}

func (l listedQueue) runs() bool { return l.outage(l.Type) == "" }

func (l listedQueue) lacksTotals() bool { return l.Messages == nil && l.runs() }

// withKnownCounts takes a missing count from totals, which may be empty, and drops those that cannot be believed.
func (l listedQueue) withKnownCounts(totals listedQueue) Queue {
	l.Messages = cmp.Or(l.Messages, totals.Messages)
	if !l.runs() || !totals.runs() {
		l.Messages, l.Consumers = nil, nil
	}
	return l.Queue
}

func readQueue(ctx context.Context, c *Client, key Key) ([]Object, error) {
	var queue, totals listedQueue
	route := path("queues", key.Vhost, key.Name)
	if err := c.get(ctx, route, &queue); err != nil {
		return nil, err
	}
	if queue.lacksTotals() {
		_ = c.get(ctx, route+totalsColumns, &totals) // without them the count stays unknown
	}
	return []Object{queue.withKnownCounts(totals)}, nil
}

func listQueues(ctx context.Context, c *Client) ([]Object, error) {
	queues, err := c.queuesAt(ctx, path("queues"))
	objects := make([]Object, len(queues))
	for i, queue := range queues {
		objects[i] = queue
	}
	return objects, err
}

// Queues gives the queues of one vhost.
func (c *Client) Queues(ctx context.Context, vhost string) ([]Queue, error) {
	queues, err := c.queuesAt(ctx, path("queues", vhost))
	return queues, ignoreNotFound(err)
}

// queuesAt asks for totals apart, since a listing that has them leaves out a queue that has crashed.
func (c *Client) queuesAt(ctx context.Context, route string) ([]Queue, error) {
	queues, lacking := []Queue{}, map[Key]int{}
	if err := getEach(ctx, c, route+queueColumns, func(listed listedQueue) {
		if listed.lacksTotals() {
			lacking[listed.Key()] = len(queues)
		}
		queues = append(queues, listed.withKnownCounts(listedQueue{}))
	}); err != nil {
		return nil, err
	}
	if len(lacking) > 0 {
		// Without them the counts stay unknown.
		_ = getEach(ctx, c, route+totalsColumns, func(totals listedQueue) {
			if at, lacks := lacking[totals.Key()]; lacks {
				queues[at] = listedQueue{Queue: queues[at]}.withKnownCounts(totals)
			}
		})
	}
	return queues, nil
}
