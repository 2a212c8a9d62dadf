package broker_test

import (
	"encoding/binary"
	"math"
	"net"
	"runtime"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestADiskAlarmBlocksPublishersWhileConsumersDrain(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "1 2 3")
	a.broker.Config.DiskFreeLimit = math.MaxInt64
	a.restart()

	publisher := a.stranger().confirming()
	notices := publisher.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	confirm := publisher.post("", "q", persistent("blocked"))
	a.equal("notice", testenv.Receive(t, notices), amqp.Blocking{Active: true, Reason: "low on disk"})
	a.drains("q", "1 2 3")

	a.broker.Config.DiskFreeLimit = 0
	a.restart()
	a.equal("the blocked message is confirmed", a.acked(confirm), false)
	a.drains("q", "")
}

// liveHeap is the whole test process's, so the tests that use it do not run in parallel.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMemoryAlarmBlocksPublishersUntilThereIsRoom(t *testing.T) {
	limit := 2*liveHeap() + 64<<20
	a := connectApp(t, brokertest.Start(t, func(c *broker.Config) { c.MemoryLimit = limit })).confirming()
	a.queue("q")
	publisher := a.stranger().confirming()
	notices := publisher.conn.NotifyBlocked(make(chan amqp.Blocking, 2))

	ballast := make([]byte, limit)
	var last *amqp.DeferredConfirmation
	sent := 0
	testenv.Eventually(t, "the publisher is blocked", func() bool {
		last = publisher.post("", "q", persistent(strconv.Itoa(sent)))
		sent++
		select {
		case <-last.Done():
			return false
		case notice := <-notices:
			a.equal("notice", notice, amqp.Blocking{Active: true, Reason: "low on memory"})
			return true
		}
	})
	deliveries := a.subscribe("q", nil)
	for i := range sent - 1 {
		a.must(a.receives(deliveries, strconv.Itoa(i)).Ack(false))
	}
	runtime.KeepAlive(ballast)

	a.equal("still blocked", testenv.Receive(t, notices).Active, false)
	a.equal("the blocked message is confirmed", a.acked(last), true)
	a.receives(deliveries, strconv.Itoa(sent-1))
}

// pausingSocket reads nothing while its lock is held.
type pausingSocket struct {
	net.Conn
	sync.Mutex
}

func (s *pausingSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.Lock()
	defer s.Unlock()
	return n, err
}

// pausable opens a channel on a connection that stops reading between pause and resume.
func (a *app) pausable() (client *app, pause, resume func()) {
	a.t.Helper()
	conn, err := net.Dial("tcp", a.broker.Addr("amqp"))
	a.must(err)
	a.t.Cleanup(func() { _ = conn.Close() })
	a.must(conn.(*net.TCPConn).SetReadBuffer(128 << 10))
	socket := &pausingSocket{Conn: conn}
	opened, err := amqp.Open(socket, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/"})
	a.must(err)
	return (&app{t: a.t, broker: a.broker, conn: opened}).sibling(), socket.Lock, socket.Unlock
}

func TestAConsumerThatStopsReadingSlowsNoOtherAndTakesNoMemory(t *testing.T) {
	const messages, size = 3000, 32 << 10
	a := connectApp(t, brokertest.Start(t, func(c *broker.Config) { c.MemoryLimit = 128 << 20 })).confirming()
	a.boundQueue("stalled", "amq.fanout", "", nil)
	a.boundQueue("busy", "amq.fanout", "", nil)
	sleeper, pause, resume := a.pausable()
	late, err := sleeper.Consume("stalled", "", true, false, false, false, nil)
	a.must(err)
	prompt, err := a.stranger().Consume("busy", "", true, false, false, false, nil)
	a.must(err)

	pause()
	before, body := liveHeap(), make([]byte, size)
	for i := range messages {
		binary.BigEndian.PutUint32(body, uint32(i))
		a.post("amq.fanout", "", amqp.Publishing{Body: body})
		a.equal("the busy consumer's message", numberOf(testenv.Receive(t, prompt)), i)
	}
	if grown := liveHeap() - before; grown > messages*size/2 {
		t.Errorf("the heap grew by %d MiB for %d MiB of messages", grown>>20, messages*size>>20)
	}
	resume()
	for i := range messages {
		a.equal("the stalled consumer's message", numberOf(testenv.Receive(t, late)), i)
	}
}

func TestOneQueuesBacklogDoesNotKeepAConnectionFromAnother(t *testing.T) {
	const messages = 1000
	a := startApp(t)
	a.queue("long")
	a.queue("short")
	consumer, pause, resume := a.pausable()
	long, short := consumer.subscribe("long", nil), consumer.subscribe("short", nil)
	pause()
	for range messages {
		a.post("", "long", amqp.Publishing{Body: make([]byte, 32<<10)})
	}
	a.send("short", "urgent")
	resume()
	if tag := a.receives(short, "urgent").DeliveryTag; tag > messages/2 {
		t.Errorf("it came as delivery %d of %d", tag, messages+1)
	}
	for range messages {
		testenv.Receive(t, long)
	}
}
