package shovel

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// inboxBytes is where a shovel stops taking messages from its source.
	inboxBytes = 8 << 20
	// deliveryBytes is about what a delivery takes beside its message.
	deliveryBytes = 192
	// budgetInterval is how often a large message looks for room in the budget.
	budgetInterval = 20 * time.Millisecond
)

// budget is the memory that all shovels share.
type budget struct {
	limit int64
	used  atomic.Int64
}

// tryTake never refuses a small body, so that stuck shovels cannot stop the others. Those then hold one message at a time.
func (b *budget) tryTake(bodySize int) bool {
	for size := int64(bodySize); ; {
		used := b.used.Load()
		if message.IsLarge(bodySize) && used > 0 && used+size > b.limit {
			return false
		} else if b.used.CompareAndSwap(used, used+size) {
			return true
		}
	}
}

func (b *budget) take(ctx context.Context, bodySize int) error {
	for !b.tryTake(bodySize) {
		if err := pause(ctx, budgetInterval); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

type delivery struct {
	tag     uint64
	message message.Message
}

func (d *delivery) size() int64 { return int64(d.message.Size() + deliveryBytes) }

// inbox has the messages that a shovel has received and that its destination has not confirmed, oldest first.
type inbox struct {
	budget  *budget
	arrived chan struct{}

	mu         sync.Mutex // guards the fields below
	deliveries []delivery
	bytes      int64
	// paused says that the source was told that there is no room.
	paused bool
}

// put takes a message whose body the source has taken from the budget, and reports whether there is room for more.
func (b *inbox) put(d delivery) (room bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deliveries, b.bytes = append(b.deliveries, d), b.bytes+d.size()
	b.budget.used.Add(d.size() - int64(len(d.message.Body)))
	notify(b.arrived)
	b.paused = !b.hasRoom()
	return !b.paused
}

func (b *inbox) hasRoom() bool {
	return b.bytes == 0 || b.bytes < inboxBytes && b.budget.used.Load() < b.budget.limit
}

func (b *inbox) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.deliveries)
}

// first gives at most that many. They are valid until they are removed.
func (b *inbox) first(count int) []delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deliveries[:min(count, len(b.deliveries))]
}

// removeFirst reports whether a paused source may go on.
func (b *inbox) removeFirst(count int) (resume bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(b.deliveries[:count])
	if b.deliveries = b.deliveries[count:]; !b.paused || !b.hasRoom() {
		return false
	}
	b.paused = false
	return true
}

// keepFirst drops all but that many. The source must be closed.
func (b *inbox) keepFirst(count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count = min(count, len(b.deliveries))
	b.release(b.deliveries[count:])
	b.deliveries, b.paused = b.deliveries[:count], false
}

func (b *inbox) release(deliveries []delivery) {
	var size int64
	for i := range deliveries {
		size += deliveries[i].size()
	}
	clear(deliveries)
	b.bytes -= size
	b.budget.used.Add(-size)
}

// notify wakes the receiver of a channel that has room for one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
