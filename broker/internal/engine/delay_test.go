package engine

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestADiskThatIsFullOfDelayedMessagesCanDrain(t *testing.T) {
	const messages = 12_000
	fs := simfs.New(1)
	r, err := openRig("data", store.Options{FS: fs, SegmentBytes: 256 << 10}, cramped)
	must(t, err)
	defer func() { must(t, r.close()) }()
	r.declare(t, "q", nil)
	// They are due in no order, so that their bucket would have to be split.
	random, due := rand.New(rand.NewPCG(1, 0)), time.Now().UnixMilli()+2500
	for range messages / 100 {
		batch := make([]Publication, 100)
		for i := range batch {
			properties := message.Properties{Present: message.DeliveryMode, DeliveryMode: message.Persistent}
			properties.SetHeaders(message.Table{}.Append(arguments.DeliveryTimeHeader, message.Int(due+random.Int64N(20))))
			batch[i].Message = message.Message{RoutingKey: []byte("q"), Properties: properties.Encode(), Body: make([]byte, 200)}
		}
		_, _, err := r.session.Publish(batch)
		must(t, err)
	}
	must(t, r.connection.Sync())
	fs.SetCapacity(fs.Used())
	var delivered atomic.Int64
	r.client.see = func(*Delivery) { delivered.Add(1) }
	must(t, r.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
	testenv.Eventually(t, "all are delivered", func() bool { return delivered.Load() == messages })
	written := r.store.Begin().End()
	testenv.Eventually(t, "that is stored", func() bool { return r.store.Committed() >= written })
}
