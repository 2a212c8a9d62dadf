package management

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// queueDefinition is a queue as it is declared, exported and imported.
type queueDefinition struct {
	Name       string `json:"name"`
	Vhost      string `json:"vhost,omitempty"`
	Type       string `json:"type,omitempty"`
	Durable    flag   `json:"durable"`
	AutoDelete flag   `json:"auto_delete"`
	Arguments  table  `json:"arguments"`
}

func defineQueue(q *engine.QueueState) queueDefinition {
	return queueDefinition{q.Name, q.Vhost, q.Settings.Type, flag(q.Durable), flag(q.AutoDelete), table(q.Arguments)}
}

func (d *queueDefinition) spec() catalog.Queue {
	args := message.Table(d.Arguments)
	if d.Type != "" && args.Get(arguments.QueueType) == nil {
		args = args.With(arguments.QueueType, message.Text(d.Type))
	}
	return catalog.Queue{Name: d.Name, Durable: bool(d.Durable), AutoDelete: bool(d.AutoDelete), Arguments: args}
}

type queueView struct {
	queueDefinition
	Exclusive bool      `json:"exclusive"`
	Owner     *peerView `json:"owner_pid_details,omitempty"`
	Node      string    `json:"node"`
	State     string    `json:"state"`
	ManagedBy string    `json:"managed_by,omitempty"`

	// Only some types of queue have these. DeliveryLimit is a number, or "unlimited".
	DeliveryLimit any      `json:"delivery_limit,omitempty"`
	Leader        string   `json:"leader,omitempty"`
	Members       []string `json:"members,omitempty"`
	Online        []string `json:"online,omitempty"`

	// These are what its arguments and policies come to. Times are in milliseconds.
	Retry           *retryView         `json:"retry,omitempty"`
	ConsumerTimeout int64              `json:"consumer_timeout,omitempty"`
	Deduplication   *deduplicationView `json:"deduplication,omitempty"`
	Stream          *streamView        `json:"stream,omitempty"`
	// MissingDeadLetterExchange is the one that it names, if that does not exist.
	MissingDeadLetterExchange string `json:"missing_dead_letter_exchange,omitempty"`

	Policy         string         `json:"policy,omitempty"`
	OperatorPolicy string         `json:"operator_policy,omitempty"`
	Effective      map[string]any `json:"effective_policy_definition"`

	Consumers         int64          `json:"consumers"`
	ExclusiveConsumer string         `json:"exclusive_consumer_tag,omitempty"`
	ActiveConsumer    string         `json:"single_active_consumer_tag,omitempty"`
	ConsumerDetails   []consumerView `json:"consumer_details,omitzero"`

	depthView
	Parked       int64      `json:"messages_parked"` // of its own, that are now in the parked queue
	Dropped      int64      `json:"messages_dropped_imports,omitempty"`
	Bytes        int64      `json:"message_bytes"`
	ReadyBytes   int64      `json:"message_bytes_ready"`
	UnackedBytes int64      `json:"message_bytes_unacknowledged"`
	DelayedBytes int64      `json:"message_bytes_delayed"`
	NextDueAt    int64      `json:"next_delayed_at,omitempty"`
	Stats        queueStats `json:"message_stats"`
}

type retryView struct {
	Type    string `json:"type"`
	Min     int64  `json:"min"`
	Max     int64  `json:"max"`
	Backoff string `json:"backoff"`
}

// viewRetry gives nil if no returned message waits.
func viewRetry(retry arguments.Retry) *retryView {
	switch {
	case retry.Min == 0:
		return nil
	case retry.Exponential:
		return &retryView{retry.Type, retry.Min, retry.Max, arguments.Exponential}
	}
	return &retryView{retry.Type, retry.Min, retry.Max, arguments.Linear}
}

type deduplicationView struct {
	Window      int64 `json:"window,omitempty"`
	Size        int64 `json:"size,omitempty"`
	WhileQueued bool  `json:"while_queued,omitempty"`
	ByMessageID bool  `json:"by_message_id"`
	IDs         int64 `json:"ids"`
}

func viewDeduplication(q *engine.QueueState) *deduplicationView {
	d := q.Settings.Deduplication
	if d == (arguments.Deduplication{}) {
		return nil
	}
	return &deduplicationView{d.Window, d.Size, d.WhileQueued, d.ByMessageID, q.RememberedIDs}
}

type streamView struct {
	FirstOffset uint64 `json:"first_offset"`
	NextOffset  uint64 `json:"next_offset"`
	// MaxAge is in milliseconds.
	MaxAge    *int64                 `json:"max_age,omitempty"`
	MaxBytes  *int64                 `json:"max_bytes,omitempty"`
	Consumers []engine.NamedConsumer `json:"named_consumers"`
}

func viewStream(q *engine.QueueState) *streamView {
	if q.Stream == nil {
		return nil
	}
	ifSet := func(limit int64) *int64 {
		if limit == arguments.Unset {
			return nil
		}
		return &limit
	}
	retention := q.Settings.Retention
	return &streamView{q.Stream.FirstOffset, q.Stream.NextOffset, ifSet(retention.MaxAge), ifSet(retention.MaxBytes), q.Stream.Consumers}
}

var noDefinition = map[string]any{}

func (r *request) viewQueue(q *engine.QueueState) queueView {
	v := queueView{
		queueDefinition: defineQueue(q), Exclusive: q.Exclusive, Node: r.Node.Name, State: "running",
		ManagedBy: r.marks.managerOf(markKey{kind: toQueue, vhost: q.Vhost, name: q.Name}),
		Policy:    q.Policy, OperatorPolicy: q.OperatorPolicy, Effective: q.Definition,
		Consumers: q.Consumers, ExclusiveConsumer: q.ExclusiveConsumer, ActiveConsumer: q.ActiveConsumer,
		depthView: r.viewDepth(q.Depth, &q.Traffic), Parked: q.Parked, Dropped: q.ImportsDropped, Stats: viewQueueStats(&q.Traffic),
		Bytes: q.Bytes(), ReadyBytes: q.ReadyBytes, UnackedBytes: q.UnackedBytes, DelayedBytes: q.DelayedBytes, NextDueAt: q.NextDueAt,
		Retry: viewRetry(q.Settings.Retry), ConsumerTimeout: q.Settings.ConsumerTimeout, Deduplication: viewDeduplication(q), Stream: viewStream(q),
	}
	if q.LacksDeadLetterExchange {
		v.MissingDeadLetterExchange = *q.Settings.DeadLetterExchange
	}
	if v.Effective == nil {
		v.Effective = noDefinition
	}
	queueType := arguments.LookupQueueType(q.Settings.Type)
	if queueType.Replicated {
		replicas := r.replicas()
		v.Leader, v.Members, v.Online = r.Node.Name, replicas.members, replicas.online
	}
	if q.Settings.CountsDeliveries {
		if v.DeliveryLimit = q.Settings.DeliveryLimit; q.Settings.DeliveryLimit < 0 {
			v.DeliveryLimit = "unlimited"
		}
	}
	if q.Owner != nil {
		v.Owner = new(viewPeer(q.Owner))
	}
	return v
}

func (r *request) listQueues() (any, error) {
	queues, err := collectFromVhosts(r, r.Engine.Queues)
	return mapSlice(queues, r.viewQueue), err
}

func (r *request) getQueue() (any, error) {
	queue, consumers, err := r.Engine.Queue(r.vhost(), r.name())
	v := r.viewQueue(&queue)
	v.ConsumerDetails = mapSlice(consumers, r.viewConsumer)
	return v, err
}

func (r *request) putQueue() (any, error) {
	var body struct {
		queueDefinition
		QueueType string `json:"queue_type"`
		Exclusive flag   `json:"exclusive"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	if r.name() == "" {
		return nil, badRequest("the queue's name is empty")
	}
	body.Name, body.Type = r.name(), cmp.Or(body.Type, body.QueueType)
	spec := body.spec()
	spec.Exclusive = bool(body.Exclusive)
	declared, err := r.connection.DeclareQueue(spec)
	return putResult(declared.Created, err)
}

func (r *request) deleteQueue() (any, error) {
	empty, err := r.option("if-empty")
	if err != nil {
		return nil, err
	}
	return r.deleteQueueIf(engine.DeleteIf{Empty: empty})
}

func (r *request) deleteQueueIf(only engine.DeleteIf) (_ any, err error) {
	if only.Unused, err = r.option("if-unused"); err != nil {
		return nil, err
	}
	_, existed, err := r.connection.DeleteQueue(r.name(), only)
	return deleteResult(existed, err)
}

func (r *request) purgeQueue() (any, error) {
	_, err := r.connection.PurgeQueue(r.name())
	return nil, err
}

func (r *request) purgeDelayed() (any, error) {
	purged, err := r.connection.PurgeDelayed(r.name())
	return object{"purged": purged}, err
}

func (r *request) forgetStreamConsumer() (any, error) {
	return nil, r.connection.ForgetStreamConsumer(r.name(), r.parameters["consumer"])
}

func (r *request) deleteDrainedQueue() (any, error) {
	return r.deleteQueueIf(engine.DeleteIf{Drained: true})
}

func (r *request) editQueue() (any, error) {
	return r.editArguments(r.name(), r.connection.EditQueue)
}

func (r *request) editArguments(name string, edit func(string, message.Table) error) (any, error) {
	var body struct {
		Arguments table `json:"arguments"`
	}
	if err := r.decode(&body, "arguments"); err != nil {
		return nil, err
	}
	return nil, edit(name, message.Table(body.Arguments))
}
