package catalog

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// Queue is what a queue is declared with.
type Queue struct {
	Name       string        `json:"name"`
	Durable    bool          `json:"durable,omitempty"`
	Exclusive  bool          `json:"-"`
	AutoDelete bool          `json:"auto_delete,omitempty"`
	Arguments  message.Table `json:"arguments,omitempty"`
	// ForSubscription says that a protocol declares it for a subscriber, who is to empty it.
	ForSubscription bool `json:"-"`
}

// TypeName gives the type that its arguments name.
func (spec Queue) TypeName() string {
	kind, _ := spec.Arguments.Get(arguments.QueueType).Text()
	return cmp.Or(string(kind), arguments.Classic)
}

// IsStream reports whether consumers read it without emptying it.
func (spec Queue) IsStream() bool { return arguments.LookupQueueType(spec.TypeName()).IsLog }

// isPermanent reports whether the queue is durable and named, and outlives its clients.
func (spec Queue) isPermanent() bool {
	return spec.Durable && !spec.Exclusive && !spec.AutoDelete && spec.Name != ""
}

// Complete validates a declaration, and gives a copy whose arguments name its type. If they name
// none it is defaultType, except that a temporary queue and the parked queue are classic, and a subscription's is no stream.
func (spec Queue) Complete(defaultType string) (Queue, arguments.Queue, error) {
	if !spec.isPermanent() || spec.Name == arguments.ParkedQueue || spec.ForSubscription && arguments.LookupQueueType(defaultType).IsLog {
		defaultType = arguments.Classic
	}
	return spec.CompleteAs(defaultType)
}

// CompleteAs is Complete without the exceptions, for a queue that has its type already.
func (spec Queue) CompleteAs(defaultType string) (Queue, arguments.Queue, error) {
	settings, err := arguments.ParseQueue(spec.Arguments.Map(), defaultType)
	switch {
	case err != nil:
		return spec, settings, fmt.Errorf("invalid arg for queue '%s': %v", spec.Name, err)
	case arguments.LookupQueueType(settings.Type).MustBePermanent && !spec.isPermanent():
		return spec, settings, fmt.Errorf(
			"invalid property for queue '%s': a %s queue is durable and named, and neither exclusive nor auto-delete", spec.Name, settings.Type)
	case spec.Name == arguments.ParkedQueue && !spec.isPermanent():
		return spec, settings, fmt.Errorf(
			"invalid property for queue '%s': it holds parked messages, so it is durable, and neither exclusive nor auto-delete", spec.Name)
	case spec.Name == arguments.ParkedQueue && arguments.LookupQueueType(settings.Type).IsLog:
		return spec, settings, fmt.Errorf("invalid arg for queue '%s': it holds parked messages until they are taken out, so it cannot be a stream", spec.Name)
	}
	spec.Arguments = spec.Arguments.With(arguments.QueueType, message.Text(settings.Type))
	return spec, settings, CheckName("queue name", spec.Name)
}

// QueueRecord is the definition that is stored with a queue's messages.
type QueueRecord struct {
	Vhost string `json:"vhost"`
	Queue
	// Edited names the arguments that were changed in place, which a redeclare need not match.
	Edited         []string    `json:"edited,omitempty"`
	Parked         ParkedCount `json:"parked,omitzero"`
	ImportsDropped int64       `json:"imports_dropped,omitempty"`
	// StreamBase is the offset of the first message that a stream has had in this store. A restore sets it.
	StreamBase uint64 `json:"stream_base,omitempty"`
	// Alias is only in a handover. It is the number by which a journal knows a queue that is not durable.
	Alias int64 `json:"alias,omitempty"`
	// Bucket is set if this is no queue, but holds some of the delayed messages of the one with that Name.
	Bucket *Bucket `json:"bucket,omitempty"`
	// IDsOf is set if this is no queue, but holds the ids that a queue or an exchange with that Name has seen.
	IDsOf string `json:"ids_of,omitempty"`
	// Journal is set, in place of Queue, for a journal, which clients do not see.
	Journal JournalKind `json:"journal,omitempty"`
}

// TemporaryQueue is the record of a queue that the store has without a definition.
type TemporaryQueue struct {
	ID     uint64      `json:"id"`
	Record QueueRecord `json:"record"`
}

// Key implements Record.
func (q TemporaryQueue) Key() string { return KindTemporaryQueue.Key(strconv.FormatUint(q.ID, 10)) }

// Bucket is a span of time: the Unix milliseconds that give Slot when they are shifted right by Shift bits.
type Bucket struct {
	Slot  int64 `json:"slot"`
	Shift uint8 `json:"shift"`
	// Rank is the Shift of the bucket that its messages first went to, which may have been split since.
	Rank uint8 `json:"rank"`
}

// ParkedCount counts the messages from one queue that are now parked. The tag is in the delivery
// state of each of them, so the count can be kept up without reading any message.
type ParkedCount struct {
	Tag      uint32 `json:"tag"`
	Messages int64  `json:"messages"`
}

// JournalKind says what a journal's entries are.
type JournalKind string

// The kinds of journal: the messages of a transaction, and the steps of an import of definitions.
const (
	TransactionJournal JournalKind = "transaction"
	ImportJournal      JournalKind = "import"
)
