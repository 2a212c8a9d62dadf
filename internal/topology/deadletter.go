package topology

import (
	"k8s.io/utils/ptr"

	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// DeadLetters is where a queue's dead letters go.
type DeadLetters struct {
	// Target is what must exist for them to go anywhere: an exchange, or a queue that they go to by name.
	// Its Name is empty if there is no such thing.
	Target brokerclient.Key
	// Otherwise says what becomes of those that no queue takes.
	Otherwise string
}

// DeadLettersOf goes by a queue and by the definition, which may be nil, of the policy that governs it.
func DeadLettersOf(queue brokerclient.Queue, policy brokerclient.Table, broker brokerclient.Info) DeadLetters {
	settings := arguments.EffectiveQueue(queue.Arguments, policy, queue.Type)
	target := brokerclient.Exchange{Vhost: queue.Vhost, Name: ptr.Deref(settings.DeadLetterExchange, "")}.Key()
	if settings.DeadLetterExchange != nil && target.Name == "" {
		target = brokerclient.Queue{Vhost: queue.Vhost, Name: ptr.Deref(settings.DeadLetterRoutingKey, "")}.Key()
	}
	return DeadLetters{target, UnroutedDeadLetters(queue, settings, broker.IsWarren())}
}

// UnroutedDeadLetters says what becomes of a queue's dead letters that no other queue takes.
func UnroutedDeadLetters(queue brokerclient.Queue, settings arguments.Queue, onWarren bool) string {
	switch {
	case settings.DeadLetterAtLeastOnce:
		return "they pile up in it"
	case queue.Durable && onWarren:
		return "Warren parks the stored ones in " + arguments.ParkedQueue
	default:
		return "they are dropped"
	}
}
