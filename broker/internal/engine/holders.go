package engine

import (
	"cmp"
	"maps"
	"slices"
)

// Holder is a consumer, or a channel that used gets, with the unacknowledged messages that it has from one queue.
type Holder struct {
	ClientInfo
	Channel int
	Queue   string
	// Tag is empty for gets. Cancelled says that the consumer has ended, and its channel still has the messages.
	Tag       string
	Cancelled bool
	Messages  int64
	// HeldFor is how long it has had the oldest, in milliseconds.
	HeldFor int64
}

// Holders gives those of one queue or, with no name, of all in the vhost. Who has held a message longest comes first.
func (e *Engine) Holders(vhostName, queueName string) (holders []Holder, err error) {
	err = e.run(vhostName, func(v *vhost) error {
		for _, s := range slices.Collect(maps.Keys(v.sessions)) {
			var err error
			if holders, err = s.appendHolders(holders, queueName); err != nil {
				return err
			}
		}
		return nil
	})
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.HeldFor, a.HeldFor), a.compare(b.ClientInfo), a.Channel-b.Channel, cmp.Compare(a.Tag, b.Tag))
	})
	return holders, err
}

// appendHolders gives up the lock now and then.
func (s *Session) appendHolders(holders []Holder, queueName string) ([]Holder, error) {
	type key struct {
		queue    *liveQueue
		consumer *Consumer
	}
	v, places, last := s.connection.vhost, map[key]int{}, s.lastTag
	for i := 0; i < s.unacked.Len() && s.unacked.At(i).tag <= last; i++ {
		u := *s.unacked.At(i)
		if u.queue != nil && !u.queue.deleted && (queueName == "" || u.queue.Name == queueName) {
			place, known := places[key{u.queue, u.consumer}]
			if !known {
				h := Holder{ClientInfo: s.connection.clientInfo(), Channel: s.number, Queue: u.queue.Name, HeldFor: max(v.Now-u.sentAt, 0)}
				if u.consumer != nil {
					h.Tag, h.Cancelled = u.consumer.Tag, u.consumer.cancelled
				}
				place, holders = len(holders), append(holders, h)
				places[key{u.queue, u.consumer}] = place
			}
			holders[place].Messages++
		}
		if v.Work += handlingWork; v.QuotaUsed() {
			if err := v.yield(); err != nil {
				return nil, err
			}
			i = s.unacked.from(u.tag+1) - 1
		}
	}
	return holders, nil
}
