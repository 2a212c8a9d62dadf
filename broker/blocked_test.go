package broker

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/testenv"
)

// These tests measure or fill the whole process's heap, so they do not run in parallel.

func collectedHeap() int64 {
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	return liveMemory()
}

func (b *bench) awaitBlocked(want int) {
	b.t.Helper()
	testenv.Eventually(b.t, "the publishers are blocked", func() bool { return strings.Count(b.do("GET connections"), `"state":"blocked"`) == want })
}

// Enough of them would otherwise raise the memory alarm, and then hold it on for good.
func TestBlockedPublishersHoldLittleMemory(t *testing.T) {
	const publishers, each = 100, 96 << 10
	for name, c := range map[string]struct{ listener, open, opened, publish string }{
		"AMQP 0-9-1": {"amqp", open091, opened091, publish091},
		"AMQP 1.0":   {"amqp", open10 + attachSender10("/queues/q"), startOf10(codec.Flow), transfer10},
		"MQTT":       {"mqtt", "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00", "\x20\x02\x00\x00", publishMQTT},
		"STOMP":      {"stomp", connectSTOMP, "CONNECTED", sendSTOMP + "\n" + strings.Repeat("x", 1<<20) + "\x00"},
	} {
		t.Run(name, func(t *testing.T) {
			b := openBench(t, Config{DiskFreeLimit: math.MaxInt64, MemoryLimit: 32 << 20}, nil)
			b.do(putQueue)
			flood := []byte(strings.Repeat(c.publish, 1+1<<20/len(c.publish)))
			before := collectedHeap()
			for range publishers {
				socket := b.dial(c.listener)
				b.exchange(socket, c.open, c.opened)
				go socket.Write(flood) //nolint:errcheck // it ends with the socket
			}
			b.awaitBlocked(publishers)
			if grown := collectedHeap() - before; grown > publishers*each {
				t.Errorf("each takes %d KiB", grown/publishers>>10)
			}
			runtime.KeepAlive(flood)
		})
	}
}

func TestSubscribersThatReadNoRetainedMessagesHoldLittleMemory(t *testing.T) {
	const subscribers, each, connect = 10, 1 << 20, "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
	b := openBench(t, Config{}, nil)
	publisher, body := b.dial("mqtt"), strings.Repeat("x", 100<<10)
	b.exchange(publisher, connect, "\x20\x02\x00\x00")
	for topic := range 100 {
		b.exchange(publisher, fmt.Sprintf("\x33\x86\xa0\x06\x00\x02%02d\x00\x07%s", topic, body), "\x40\x02\x00\x07")
	}
	before := collectedHeap()
	for range subscribers {
		b.exchange(b.dial("mqtt"), connect+"\x82\x06\x00\x01\x00\x01#\x01", subAckMQTT)
	}
	if grown := collectedHeap() - before; grown > subscribers*each {
		t.Errorf("each takes %d KiB", grown/subscribers>>10)
	}
}

// openShortOfMemory gives a broker, and what raises its memory alarm until the test ends.
func openShortOfMemory(t *testing.T) (b *bench, raiseAlarm func()) {
	limit := 2*collectedHeap() + 64<<20
	b = openBench(t, Config{MemoryLimit: limit}, nil)
	b.do(putQueue)
	return b, func() {
		ballast := make([]byte, limit)
		t.Cleanup(func() { runtime.KeepAlive(ballast) })
		runtime.GC()
		testenv.Eventually(b.t, "the alarm is raised", func() bool { return b.currentEngine().Alarm() != nil })
	}
}

func TestAnAlarmLetsAHalfReceivedMessageInAndBlocksTheNext(t *testing.T) {
	const size = 200 << 10
	half := strings.Repeat("x", size/2)
	section := codec.Encoder{}.Describe(codec.Data).Binary([]byte(half + half))
	part := func(more bool, payload []byte) string {
		return frame10(codec.Transfer, codec.Encoder{}.Uint(0).Uint(0).Binary([]byte("t")).Uint(0).Bool(false).Bool(more), payload...)
	}
	for name, c := range map[string]struct{ listener, open, opened, start, rest string }{
		"AMQP 0-9-1": {"amqp", open091, opened091, startPublish091(1, size) + frame091(3, 1, half), frame091(3, 1, half) + publish091},
		"AMQP 1.0": {"amqp", open10 + attachSender10("/queues/q"), startOf10(codec.Flow),
			part(true, section[:size/2]), part(false, section[size/2:]) + transfer10},
		"MQTT":  {"mqtt", connectMQTT, "\x20\x02\x00\x00", "\x30\x83\xc0\x0c\x00\x01a" + half, half + publishMQTT},
		"STOMP": {"stomp", connectSTOMP, "CONNECTED", sendSTOMP + "\n" + half, half + "\x00" + sendSTOMP + endSTOMP},
	} {
		t.Run(name, func(t *testing.T) {
			b, raiseAlarm := openShortOfMemory(t)
			b.do(`POST bindings/%2F/e/amq.topic/q/q {"routing_key": "a"}`)
			socket := b.dial(c.listener)
			b.exchange(socket, c.open, c.opened)
			b.exchange(socket, c.start, "")
			b.awaitReceived(len(c.open + c.start))
			raiseAlarm()
			b.exchange(socket, c.rest, "")
			b.awaitBlocked(1)
			testenv.Eventually(b.t, "just that message is queued", func() bool { return strings.Contains(b.do("GET queues/%2F/q"), `"messages":1,`) })
		})
	}
}

func TestAConnectionThatItsOwnHalfReceivedMessagesBlockIsClosed(t *testing.T) {
	b, _ := openShortOfMemory(t)
	socket := b.dial("amqp")
	b.exchange(socket, open091, opened091)
	alarmed := make(chan struct{})
	go func() {
		// Unfinished messages that are more than the broker's memory, and then one more publish.
		for channel := byte(2); channel < 17; channel++ {
			start := frame091(1, channel, "\x00\x14\x00\x0a\x00") + startPublish091(channel, 16<<20)
			_, _ = io.WriteString(socket, start+strings.Repeat(frame091(3, channel, strings.Repeat("x", 128000)), 16)) // an error shows below
		}
		<-alarmed
		_, _ = io.WriteString(socket, publish091)
	}()
	testenv.Eventually(b.t, "the vhost is blocked", func() bool { return strings.Contains(b.do("GET vhosts/%2F"), `"blocked":true`) })
	close(alarmed)
	b.awaitBlocked(1)
	b.exchange(socket, "", "NOT_ALLOWED - the broker is low on memory")
	b.must(socket.Close())
	testenv.Eventually(b.t, "other publishers go on", func() bool {
		ok, _ := b.call(postMessage)
		return ok
	})
}

func (b *bench) awaitReceived(bytes int) {
	b.t.Helper()
	testenv.Eventually(b.t, "the broker has read it", func() bool { return strings.Contains(b.do("GET connections"), fmt.Sprintf(`"recv_oct":%d,`, bytes)) })
}
