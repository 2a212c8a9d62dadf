package amqp10_test

import (
	"math"
	"runtime"
	"strconv"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/testenv"
)

// liveHeap is the whole test process's, so this package's tests do not run in parallel.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAPeerThatStopsReadingOrClosesItsWindowSlowsNoOtherAndTakesNoMemory(t *testing.T) {
	const messages, size = 1500, 64 << 10
	a := startApp(t, func(c *broker.Config) { c.MemoryLimit = 128 << 20 })
	for _, queue := range []string{"deaf", "closed", "busy"} {
		a.queue(queue)
		a.must(a.ch.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	a.wire().write(attachReceiver(0, "/queues/deaf"), credit(0, 0, math.MaxUint32, false)).expect(codec.Attach)
	a.wire().write(attachReceiver(0, "/queues/closed"), frame(codec.Flow, window(0, 1).Uint(0).Uint(0).Uint(math.MaxUint32))).expect(codec.Attach)
	sender, busy := a.sender("/exchanges/amq.fanout"), a.receiver("/queues/busy", 10)
	before, m := liveHeap(), amqp.NewMessage(make([]byte, size))
	for range messages {
		a.must(sender.Send(a.ctx, m, nil))
		a.must(busy.AcceptMessage(a.ctx, a.receive(busy)))
	}
	if grown := liveHeap() - before; grown > messages*size/2 {
		t.Errorf("the heap grew by %d MiB for %d MiB of messages", grown>>20, messages*size>>20)
	}
	a.equal("behind the closed window", a.ready("closed"), messages-1)
}

func TestADiskAlarmBlocksAConnectionsTransfersWhileItConsumes(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2")...)
	a.broker.Config.DiskFreeLimit = math.MaxInt64
	a.restart()
	_, err := a.sender("/queues/q").SendWithReceipt(a.ctx, texts("held")[0], nil)
	a.must(err)
	receiver := a.receiver("/queues/q", 1)
	a.must(receiver.AcceptMessage(a.ctx, a.receives(receiver, "1")))
	a.must(receiver.AcceptMessage(a.ctx, a.receives(receiver, "2")))
	a.must(receiver.Close(a.ctx))
	a.equal("queued during the alarm", a.ready("q"), 0)
}

func TestTransfersBlockedByAMemoryAlarmAreAcceptedInOrderAfterIt(t *testing.T) {
	limit := 2*liveHeap() + 64<<20
	a := startApp(t, func(c *broker.Config) { c.MemoryLimit = limit })
	a.queue("q")
	sender, ballast := a.sender("/queues/q"), make([]byte, limit)
	var receipts []amqp.SendReceipt
	send := func(size int) {
		receipt, err := sender.SendWithReceipt(a.ctx, &amqp.Message{Data: [][]byte{[]byte(strconv.Itoa(len(receipts))), make([]byte, size)}}, nil)
		a.must(err)
		receipts = append(receipts, receipt)
	}
	testenv.Eventually(t, "the connection is blocked", func() bool {
		send(1)
		var listed []struct{ State string }
		a.broker.API().Get(brokertest.Path("connections"), &listed)
		return listed[0].State == "blocked" || listed[1].State == "blocked"
	})
	send(200 << 10)
	runtime.KeepAlive(ballast)
	send(5 << 20) // more than the broker holds
	send(1)

	for _, receipt := range receipts {
		state, err := receipt.Wait(a.ctx)
		a.must(err)
		a.equal("outcome", state, &amqp.StateAccepted{})
	}
	receiver := a.receiver("/queues/q", int32(len(receipts)))
	for i := range receipts {
		a.receives(receiver, strconv.Itoa(i))
	}
}
