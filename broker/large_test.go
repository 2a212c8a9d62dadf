package broker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/testenv"
)

// These tests measure the whole process's heap, so they do not run in parallel.

const (
	largeSize = 8 << 20
	// largeLimit has room for two such bodies in each direction.
	largeLimit = 128 << 20
	// largeMark fills the bodies. Frames have it only here and there.
	largeMark   = "\xfb"
	cleanMQTT   = "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
	connAckMQTT = "\x20\x02\x00\x00"
)

func openForLarge(t *testing.T) *bench {
	b := openBench(t, Config{MemoryLimit: largeLimit}, nil)
	b.do(putQueue, `POST bindings/%2F/e/amq.topic/q/q {"routing_key": "a"}`)
	return b
}

func (b *bench) waitingForRoom() (incoming, outgoing int) {
	return b.service.Load().sockets.BudgetWaiters()
}

func (b *bench) awaitQueued(want int) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprint(want, " are queued"), func() bool {
		return strings.Contains(b.do("GET queues/%2F/q"), fmt.Sprintf(`"messages":%d,`, want))
	})
}

func (b *bench) expectHeapBelow(limit int64, when string) {
	b.t.Helper()
	if heap := collectedHeap(); heap > limit {
		b.t.Fatalf("%s, the heap has %d MiB, and should have under %d", when, heap>>20, limit>>20)
	}
}

func bodyFrames091(channel byte, size int) (frames []string) {
	for part := range slices.Chunk(bytes.Repeat([]byte(largeMark), size), 100_000) {
		frames = append(frames, frame091(3, channel, string(part)))
	}
	return frames
}

func transferFrames10(handle uint32, size int) (frames []string) {
	parts := slices.Collect(slices.Chunk(codec.Encoder{}.Describe(codec.Data).Binary(bytes.Repeat([]byte(largeMark), size)), 100_000))
	for i, part := range parts {
		fields := codec.Encoder{}.Uint(handle).Uint(handle).Binary([]byte("t")).Uint(0).Bool(true).Bool(i < len(parts)-1)
		frames = append(frames, frame10(codec.Transfer, fields, part...))
	}
	return frames
}

func largeMQTT() string {
	return string(binary.AppendUvarint([]byte{0x30}, 3+largeSize)) + "\x00\x01a" + strings.Repeat(largeMark, largeSize)
}

type largePublisher struct {
	listener, open, opened string
	message                func() string
}

var largePublishers = map[string]largePublisher{
	"AMQP 0-9-1": {"amqp", open091, opened091, func() string {
		return startPublish091(1, largeSize) + strings.Join(bodyFrames091(1, largeSize), "")
	}},
	"AMQP 1.0": {"amqp", open10 + attachSender10("/queues/q"), startOf10(codec.Flow), func() string {
		return strings.Join(transferFrames10(0, largeSize), "")
	}},
	"MQTT": {"mqtt", cleanMQTT, connAckMQTT, largeMQTT},
	"STOMP": {"stomp", connectSTOMP, "CONNECTED", func() string {
		return fmt.Sprint(sendSTOMP, "content-length:", largeSize, "\n\n", strings.Repeat(largeMark, largeSize), "\x00")
	}},
	"STOMP with no length": {"stomp", connectSTOMP, "CONNECTED", func() string {
		return sendSTOMP + "\n" + strings.Repeat(largeMark, largeSize) + "\x00"
	}},
}

// sendAllButTheEnd sends the last byte once finish is closed. An error shows as a missing message.
func (b *bench) sendAllButTheEnd(p largePublisher, message []byte, finish <-chan struct{}) {
	socket := b.dial(p.listener)
	b.exchange(socket, p.open, p.opened)
	go func() {
		_, _ = socket.Write(message[:len(message)-1])
		select {
		case <-finish:
			_, _ = socket.Write(message[len(message)-1:])
		case <-b.t.Context().Done():
		}
	}()
}

func TestPublishersOfLargeMessagesTakeTurnsAndKeepNoBody(t *testing.T) {
	const publishers = 16
	for name, p := range largePublishers {
		t.Run(name, func(t *testing.T) {
			b, message, finish := openForLarge(t), []byte(p.message()), make(chan struct{})
			before := collectedHeap()
			for range publishers {
				b.sendAllButTheEnd(p, message, finish)
			}
			testenv.Eventually(b.t, "most of them wait", func() bool {
				waiting, _ := b.waitingForRoom()
				return waiting > publishers/2
			})
			b.expectHeapBelow(before+publishers*largeSize/2, "while they wait")
			b.do(postMessage)
			b.awaitQueued(1)

			close(finish)
			b.awaitQueued(1 + publishers)
			b.must(b.currentEngine().Sync())
			testenv.Eventually(b.t, "the idle connections keep no body", func() bool { return collectedHeap() < before+largeSize })
			runtime.KeepAlive(message)
		})
	}
}

func TestStalledPublishersDoNotKeepAnotherWaitingForGood(t *testing.T) {
	b, p := openForLarge(t), largePublishers["MQTT"]
	message, finished := []byte(p.message()), make(chan struct{})
	close(finished)
	for range 3 {
		b.sendAllButTheEnd(p, message, nil)
	}
	testenv.Eventually(b.t, "one of them waits", func() bool {
		waiting, _ := b.waitingForRoom()
		return waiting > 0
	})
	b.sendAllButTheEnd(p, message, finished)
	b.awaitQueued(1)
}

func TestInterleavedLargeMessagesDoNotWaitForEachOther(t *testing.T) {
	const publishers, size = 4, 10 << 20 // no two fit
	interleave := func(first, second []string) string {
		var all strings.Builder
		for i := range first {
			all.WriteString(first[i] + second[i])
		}
		return all.String()
	}
	secondLink := frame10(codec.Attach, codec.Encoder{}.String("second").Uint(1).Bool(false).Nulls(3).
		Composite(codec.Target, codec.Encoder{}.String("/queues/q").Uint(1)).Nulls(2).Uint(0))
	for name, dialogue := range map[string]func() string{
		"AMQP 0-9-1": func() string {
			return open091 + frame091(1, 2, "\x00\x14\x00\x0a\x00") + startPublish091(1, size) + startPublish091(2, size) +
				interleave(bodyFrames091(1, size), bodyFrames091(2, size))
		},
		"AMQP 1.0": func() string {
			return open10 + attachSender10("/queues/q") + secondLink + interleave(transferFrames10(0, size), transferFrames10(1, size))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, sent := openForLarge(t), []byte(dialogue())
			for range publishers {
				go b.dial("amqp").Write(sent) //nolint:errcheck // it shows as a missing message
			}
			b.awaitQueued(2 * publishers)
		})
	}
}

// fillWithLarge leaves the messages on disk.
func (b *bench) fillWithLarge(count int, queue string) {
	c, body := b.client091(), bytes.Repeat([]byte(largeMark), largeSize)
	b.must(c.Confirm(false))
	for range count {
		confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: body})
		b.must(err)
		confirm.Wait()
	}
}

// dialSlow gives a socket whose buffer is far from taking a large message.
func (b *bench) dialSlow(listener string) net.Conn {
	socket := b.dial(listener)
	b.must(socket.(*net.TCPConn).SetReadBuffer(128 << 10))
	return socket
}

// markCounter counts the bytes of large bodies that are written to it.
type markCounter struct{ atomic.Int64 }

func (c *markCounter) Write(data []byte) (int, error) {
	c.Add(int64(bytes.Count(data, []byte(largeMark))))
	return len(data), nil
}

func TestSlowConsumersOfLargeMessagesTakeTurns(t *testing.T) {
	const consumers = 16
	receive10 := func(window uint32) string {
		return frame10(codec.Flow, codec.Encoder{}.Uint(0).Uint(window).Uint(0).Uint(100).Uint(0).Uint(0).Uint(consumers))
	}
	consumerMQTT := func(i int) string { return connectMQTT[:len(connectMQTT)-1] + string(rune('a'+i)) }
	for name, c := range map[string]struct{ listener, open, opened, resume string }{
		"AMQP 0-9-1":                {"amqp", open091 + consume091, "\x00\x3c\x00\x15", ""},
		"basic.get":                 {"amqp", open091 + frame091(1, 1, "\x00\x3c\x00\x46\x00\x00\x01q\x00"), opened091, ""},
		"AMQP 1.0":                  {"amqp", open10 + attachReceiver10("/queues/q") + receive10(1<<20), startOf10(codec.Attach), ""},
		"AMQP 1.0, a closed window": {"amqp", open10 + attachReceiver10("/queues/q") + receive10(1), startOf10(codec.Attach), receive10(1 << 20)},
		"MQTT":                      {"mqtt", "", connAckMQTT[:2], ""},
		"STOMP":                     {"stomp", connectSTOMP + consumeSTOMP, "CONNECTED", ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := openForLarge(t)
			before := collectedHeap()
			if c.listener == "mqtt" {
				for i := range consumers {
					socket := b.dial("mqtt")
					b.exchange(socket, consumerMQTT(i)+subscribeMQTT, subAckMQTT)
					b.isAnswered(socket, "\xe0\x00", "no answer")
					b.fillWithLarge(1, fmt.Sprintf("mqtt-subscription-%cqos1", 'a'+i))
				}
			} else {
				b.fillWithLarge(consumers, "q")
			}
			var sockets []net.Conn
			for i := range consumers {
				if sockets = append(sockets, b.dialSlow(c.listener)); c.listener == "mqtt" {
					c.open = consumerMQTT(i)
				}
				b.exchange(sockets[i], c.open, c.opened)
			}
			testenv.Eventually(b.t, "a delivery waits", func() bool {
				_, waiting := b.waitingForRoom()
				return waiting > 0
			})
			b.expectHeapBelow(before+consumers*largeSize/2, "while it waits")

			var received markCounter
			for _, socket := range sockets {
				b.exchange(socket, c.resume, "")
				go io.Copy(&received, socket) //nolint:errcheck // it ends with the socket
			}
			testenv.Eventually(b.t, "all have arrived", func() bool { return received.Load() >= consumers*largeSize })
			testenv.Eventually(b.t, "the idle connections keep no body", func() bool { return collectedHeap() < before+largeSize })
		})
	}
}

func TestSlowConsumersThatWaitedForLargeMessagesTakeTurns(t *testing.T) {
	const consumers = 8
	b := openForLarge(t)
	before := collectedHeap()
	for range consumers {
		b.exchange(b.dialSlow("amqp"), open091+consume091, "\x00\x3c\x00\x15")
	}
	b.fillWithLarge(consumers, "q")
	b.expectHeapBelow(before+(consumers-1)*largeSize, "with a message for each")
}

func TestStalledConsumersDoNotKeepAnotherWaitingForGood(t *testing.T) {
	b := openForLarge(t)
	b.do(`PUT queues/%2F/other {"durable": true}`)
	b.fillWithLarge(2, "q")
	b.fillWithLarge(1, "other")
	for range 2 {
		b.exchange(b.dialSlow("amqp"), open091+consume091, largeMark+largeMark+largeMark)
	}
	d, found, err := b.client091().Get("other", true)
	if b.must(err); !found || len(d.Body) != largeSize {
		t.Errorf("found: %v, with %d bytes", found, len(d.Body))
	}
}

func TestAVhostIsUnblockedOnceTheMemoryIsFreeThoughNothingAllocates(t *testing.T) {
	b, p := openForLarge(t), largePublishers["AMQP 0-9-1"]
	b.sendAllButTheEnd(p, []byte(p.message()), nil)
	const room = 1 << 20 // too much for the broker's own alarm, and too little beside what the vhost holds
	blocked := func() bool { return b.currentEngine().BlockedVhosts().Memory > 0 }
	var others []byte
	testenv.Eventually(t, "the vhost is blocked", func() bool {
		others = nil
		runtime.GC()
		others = make([]byte, max(0, b.config.memoryAlarmLimit()-liveMemory()-room))
		runtime.GC()
		return blocked()
	})
	runtime.KeepAlive(others)
	testenv.Eventually(t, "it is unblocked", func() bool { return !blocked() })
}
