package engine

import (
	"strconv"
	"sync"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

var deduplicating = fields{arguments.DeduplicationWindow: 3_600_000}

func (r *rig) publishID(t *testing.T, queue, id string, mode uint8) (Outcome, CommitIndex) {
	t.Helper()
	properties := message.Properties{Present: message.MessageID | message.DeliveryMode, MessageID: []byte(id), DeliveryMode: mode}
	batch := []Publication{{Message: message.Message{RoutingKey: []byte(queue), Properties: properties.Encode()}, Confirmed: true}}
	_, commit, err := r.session.Publish(batch)
	must(t, err)
	return batch[0].Outcome, commit
}

// lockableDisk gives a file system that does nothing while its lock is held.
func lockableDisk() (*simfs.FS, *sync.Mutex) {
	fs := simfs.New(1)
	var disk sync.Mutex
	fs.Intercept(func(simfs.Op) error {
		disk.Lock()
		defer disk.Unlock()
		return nil
	})
	return fs, &disk
}

func TestNeitherASecondCopysConfirmNorADeliveryComesBeforeTheFirstIsCommitted(t *testing.T) {
	fs, disk := lockableDisk()
	r, err := openRig("data", store.Options{FS: fs})
	must(t, err)
	defer func() { must(t, r.close()) }()
	r.declare(t, "q", deduplicating)
	delivered := make(chan CommitIndex, 2)
	r.client.see = func(*Delivery) { delivered <- r.engine.Committed() }
	must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))

	disk.Lock()
	_, first := r.publishID(t, "q", "a", message.Persistent)
	_, second := r.publishID(t, "q", "a", message.Persistent)
	disk.Unlock()
	if committed := testenv.Receive(t, delivered); second < first || committed < first || r.queue("q").Traffic.Counts[stats.Deduplicated] != 1 {
		t.Errorf("the first is confirmed at %d and the second at %d, and a delivery came at %d", first, second, committed)
	}
}

func TestAMessageCanBeKeptFromConsumersUntilItIsCommitted(t *testing.T) {
	fs, disk := lockableDisk()
	r := simulated(t, fs)
	defer r.close()
	r.declare(t, "q", nil)
	delivered := make(chan CommitIndex, 1)
	r.client.see = func(*Delivery) { delivered <- r.engine.Committed() }
	must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
	fill(t, r.session, "", "q", message.Persistent, 1, 8) // the queue's delivered mark is now ahead
	testenv.Receive(t, delivered)
	request := publication("", "q", message.Persistent, nil)
	request.AfterCommit = true

	disk.Lock()
	_, commit, err := r.session.Publish([]Publication{request})
	disk.Unlock()
	must(t, err)
	if committed := testenv.Receive(t, delivered); committed < commit {
		t.Errorf("it is confirmed at %d, and was delivered at %d", commit, committed)
	}
}

func TestATransientMessageStandsInForNoPersistentOne(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", deduplicating)
	for _, mode := range []uint8{message.Transient, message.Transient, message.Persistent, message.Persistent, message.Transient} {
		r.publishID(t, "q", "a", mode)
	}
	r.awaitReady(t, "q", 2)
}

func TestAQueueWithNoRoomForMoreIDsRefusesNewOnesAndLeavesRoomForOthers(t *testing.T) {
	r := startRig(t, func(c *Config) { c.IDBytes = 400 << 10 })
	r.declare(t, "greedy", deduplicating)
	r.declare(t, "other", deduplicating)
	taken := 0
	for outcome := Queued; outcome == Queued && taken < 100_000; taken++ {
		outcome, _ = r.publishID(t, "greedy", strconv.Itoa(taken), message.Transient)
	}
	known, _ := r.publishID(t, "greedy", "0", message.Transient)
	elsewhere, _ := r.publishID(t, "other", "0", message.Transient)
	if used := r.engine.Totals().IDBytes; known != Queued || elsewhere != Queued || used > 400<<10 || r.queue("greedy").Ready != int64(taken-1) || taken < 10_000 {
		t.Errorf("after %d ids in %d bytes, a known one gets %v, and another queue %v", taken, used, known, elsewhere)
	}
	_, _, err := r.connection.DeleteQueue("greedy", DeleteIf{})
	if must(t, err); r.engine.Totals().IDBytes > 1<<10 {
		t.Errorf("%d bytes are left after the delete", r.engine.Totals().IDBytes)
	}
}

func TestAVhostWithManyQueuesLeavesRoomForTheIDsOfOthers(t *testing.T) {
	r := startRig(t, func(c *Config) { c.IDBytes = 400 << 10 })
	for i := range 10 {
		name := strconv.Itoa(i)
		r.declare(t, name, deduplicating)
		for id, outcome := 0, Queued; outcome == Queued; id++ {
			outcome, _ = r.publishID(t, name, strconv.Itoa(id), message.Transient)
		}
	}
	other := r.in(t, "other")
	other.declare(t, "q", deduplicating)
	if outcome, _ := other.publishID(t, "q", "a", message.Transient); outcome != Queued {
		t.Errorf("the other vhost gets %v", outcome)
	}
}

func TestAQueueAtItsLimitDropsNothingThatAConsumerHasRoomFor(t *testing.T) {
	for _, kind := range []string{arguments.Classic, arguments.Quorum} {
		r := startRig(t)
		r.declare(t, "q", fields{arguments.QueueType: kind, arguments.DeduplicationWindow: 3_600_000, arguments.MaxLength: 2})
		must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
		fill(t, r.session, "", "q", message.Persistent, 10, 4)
		if r.awaitReady(t, "q", 0); r.queue("q").Unacked != 10 {
			t.Errorf("a %s queue has delivered %d", kind, r.queue("q").Unacked)
		}
	}
}

func TestAMessageFromBeforeAnEditTakesNoOtherIDWithIt(t *testing.T) {
	r, whileQueued := startRig(t), fields{arguments.MessageDeduplication: true}
	publish := func(id string) {
		var properties message.Properties
		properties.SetHeaders(message.Table{}.Append(arguments.DeduplicationHeader, message.Text(id)))
		_, _, err := r.session.Publish([]Publication{{Message: message.Message{RoutingKey: []byte("q"), Properties: properties.Encode()}}})
		must(t, err)
	}
	r.declare(t, "q", whileQueued)
	publish("old")
	must(t, r.connection.EditQueue("q", nil))
	must(t, r.connection.EditQueue("q", tableOf(t, whileQueued)))
	publish("new")
	_, err := r.session.Get("q", true, func(*Delivery, int64) {})
	must(t, err)
	if publish("new"); r.queue("q").Ready != 1 {
		t.Error("the second copy is queued")
	}
}
