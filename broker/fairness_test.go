package broker

import (
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"runtime"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/internal/testenv"
)

// smallDisk is the real one, but says that it has room only for so much in the data folder.
type smallDisk struct {
	disk.OS
	size int64
}

type smallDir struct {
	disk.Dir
	path string
	size int64
}

func (d smallDisk) OpenDir(path string) (disk.Dir, error) {
	dir, err := d.OS.OpenDir(path)
	return smallDir{dir, path, d.size}, err
}

func (d smallDir) Free() int64 {
	free := d.size
	_ = filepath.Walk(d.path, func(_ string, file fs.FileInfo, err error) error { // a file may go meanwhile
		if err == nil {
			free -= file.Size()
		}
		return nil
	})
	return max(free, 0)
}

// alarmWatch notes whether the log has told of an alarm of the whole broker.
type alarmWatch struct{ raised atomic.Bool }

func (w *alarmWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), `msg="publishers are blocked`) {
		w.raised.Store(true)
	}
	return len(line), nil
}

func watchAlarms(t *testing.T) *slog.Logger {
	w := &alarmWatch{}
	t.Cleanup(func() {
		if w.raised.Load() {
			t.Error("the whole broker has had an alarm")
		}
	})
	return slog.New(slog.NewTextHandler(w, nil))
}

// tenant is a publisher in a vhost that has the queue q.
type tenant struct {
	client091
	notices chan amqp.Blocking
}

func (b *bench) tenant(vhost string) tenant {
	testenv.Eventually(b.t, "the vhost is made", func() bool {
		ok, _ := b.call("PUT vhosts/" + url.PathEscape(vhost))
		return ok
	})
	b.do("PUT queues/" + url.PathEscape(vhost) + `/q {"durable": true}`)
	socket := b.dial("amqp")
	b.must(socket.SetDeadline(time.Time{}))
	conn, err := amqp.Open(socket, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: vhost})
	b.must(err)
	ch, err := conn.Channel()
	b.must(err)
	b.must(ch.Confirm(false))
	return tenant{client091{ch, b, conn}, conn.NotifyBlocked(make(chan amqp.Blocking, 100))}
}

const floodBytes = 256 << 10

// publish gives the notice that blocks the message, or "" once it is confirmed.
func (c tenant) publish(exchange string, size int) (notice string) {
	c.t.Helper()
	confirmed := make(chan bool, 1)
	go func() {
		confirm, err := c.PublishWithDeferredConfirm(exchange, "q", false, false, amqp.Publishing{Body: make([]byte, size)})
		confirmed <- err == nil && confirm.Wait()
	}()
	select {
	case blocking := <-c.notices:
		return blocking.Reason
	case ok := <-confirmed:
		if !ok {
			c.t.Fatal("a message was not confirmed")
		}
		return ""
	}
}

// flood publishes until it is blocked, and gives the bytes that were confirmed.
func (c tenant) flood(reason string, most int64) (sent int64) {
	c.t.Helper()
	for ; sent < most; sent += floodBytes {
		if notice := c.publish("", floodBytes); notice == reason {
			return sent
		} else if notice != "" {
			c.t.Fatalf("after %d MiB it is told %q", sent>>20, notice)
		}
	}
	c.t.Fatal("the flood is never blocked")
	return 0
}

func (c tenant) expectToPublish() {
	c.t.Helper()
	for range 20 {
		if notice := c.publish("", 1<<10); notice != "" {
			c.t.Fatalf("another vhost is told %q", notice)
		}
	}
}

func (c tenant) expectUnblocked() {
	c.t.Helper()
	testenv.Eventually(c.t, "the publisher is told", func() bool { return len(c.notices) > 0 })
	if notice := <-c.notices; notice.Active {
		c.t.Fatalf("it is told %q", notice.Reason)
	}
}

func (b *bench) expectVhost(name, part string) {
	b.t.Helper()
	if reply := b.do("GET vhosts/" + name); !strings.Contains(reply, part) {
		b.t.Fatalf("the vhost is %s, want %s", reply, part)
	}
}

const hoardsDisk = "low on disk, and vhost 'hoarder' holds more than its share"

func TestALowDiskBlocksOnlyTheVhostThatHasFilledIt(t *testing.T) {
	t.Parallel()
	const size = 512 << 20
	config, small := Config{Logger: watchAlarms(t)}, smallDisk{size: size}
	b := openBench(t, config, small)
	hoarder, modest := b.tenant("hoarder"), b.tenant("modest")
	for range 8 {
		modest.publish("", floodBytes)
	}
	if sent := hoarder.flood(hoardsDisk, size); sent < size/2 {
		t.Errorf("it could use only %d MiB", sent>>20)
	}
	modest.expectToPublish()
	b.expectVhost("hoarder", `"blocked_reason":"the broker is `+hoardsDisk)
	b.expectVhost("modest", `"blocked":false`)
	if len(hoarder.notices) > 0 {
		t.Error("the publisher was let go on, with nothing consumed")
	}

	b.must(b.Close())
	var err error
	b.Broker, err = open(b.config, small)
	b.must(err)
	hoarder = b.tenant("hoarder")
	// The data folder's size changes a little with a restart, which may let some more in.
	if sent := hoarder.flood(hoardsDisk, size); sent > size/16 {
		t.Errorf("after a restart it could add %d MiB", sent>>20)
	}
	b.tenant("modest").expectToPublish()

	consumer := b.tenant("hoarder")
	testenv.Eventually(b.t, "consuming ends the block", func() bool {
		_, _, err := consumer.Get("q", true)
		b.must(err)
		return len(hoarder.notices) > 0
	})
	hoarder.expectUnblocked()
}

func TestAnImporterThatFillsTheDiskLosesNothingAndStopsOnlyItsExporter(t *testing.T) {
	t.Parallel()
	const size, link = 256 << 20, ` {"source_vhost": "exporter", "source": "amq.fanout", "destination": "q"}`
	for name, remedy := range map[string]string{"drained": "DELETE queues/idle/q/contents", "unbound": "POST warren/imports/idle/remove" + link} {
		t.Run(name, func(t *testing.T) {
			b := openBench(t, Config{Logger: watchAlarms(t)}, smallDisk{size: size})
			exporter, bystander := b.tenant("exporter"), b.tenant("bystander")
			b.tenant("idle")
			b.do("POST warren/imports/idle" + link)
			confirmed, notice := -1, ""
			for ; notice == "" && confirmed < size/floodBytes; confirmed++ {
				notice = exporter.publish("amq.fanout", floodBytes)
			}
			if want := "low on disk, and vhost 'idle', which imports from this one, holds more than its share"; notice != want {
				t.Fatalf("the exporter is told %q, want %q", notice, want)
			}
			var queued int
			_, err := fmt.Sscanf(b.do("GET queues/idle/q?columns=messages"), `{"messages":%d}`, &queued)
			if b.must(err); queued < confirmed || queued < size/floodBytes/5 {
				t.Errorf("of %d confirmed messages, %d are queued", confirmed, queued)
			}
			if notice := bystander.publish("", floodBytes); notice != "" {
				t.Errorf("a third vhost is told %q", notice)
			}
			b.do(remedy)
			exporter.expectUnblocked()
		})
	}
}

func TestAClusterSharesOutItsSmallestDisk(t *testing.T) {
	t.Parallel()
	const size = 256 << 20
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("the secret of these nodes"), 0o600); err != nil {
		t.Fatal(err)
	}
	var peers []string
	for _, name := range []string{"a", "b", "c"} {
		peers = append(peers, name+"="+unusedAddress(t))
	}
	// The first founds the cluster, and leads it.
	var nodes []*bench
	for i, name := range []string{"a", "b", "c"} {
		config := Config{Node: name, Peers: strings.Join(peers, ","), PeerSecret: secret, Logger: watchAlarms(t)}
		nodes = append(nodes, openBench(t, config, smallDisk{size: []int64{1 << 40, 1 << 40, size}[i]}))
	}
	testenv.Eventually(t, "all are ready", func() bool { return nodes[0].ready() == nil && nodes[1].ready() == nil && nodes[2].ready() == nil })
	hoarder := nodes[1].tenant("hoarder")
	hoarder.flood(hoardsDisk, size)
	nodes[2].tenant("modest").expectToPublish()

	nodes[0].must(nodes[0].Close())
	nodes[1].tenant("hoarder").flood(hoardsDisk, size/8)
	nodes[2].tenant("modest").expectToPublish()
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// It fills the whole process's heap, so it does not run in parallel.
func TestLowMemoryBlocksOnlyTheVhostThatHoldsIt(t *testing.T) {
	const size, reason = 100_000, "low on memory, and vhost '/' holds more than its share"
	limit := 2*collectedHeap() + 128<<20
	b := openBench(t, Config{MemoryLimit: limit, Logger: watchAlarms(t)}, nil)
	b.do(putQueue)
	hoarder, modest := b.tenant("/"), b.tenant("modest")
	isBlocked := func() bool { return strings.Contains(b.do("GET vhosts/%2F"), reason) }

	// Its clients begin messages, and finish none.
	var sockets []net.Conn
	for held := 0; !isBlocked(); held += 10 * size {
		socket := b.dial("amqp")
		b.exchange(socket, open091, opened091)
		for channel := byte(2); channel < 12; channel++ {
			_, err := io.WriteString(socket, frame091(1, channel, "\x00\x14\x00\x0a\x00")+startPublish091(channel, size)+frame091(3, channel, strings.Repeat("x", size/8)))
			b.must(err)
		}
		runtime.GC() // the memory in use is known only after a collection, and must not leap to the whole broker's alarm
		if sockets = append(sockets, socket); int64(held) > limit {
			t.Fatal("the vhost is never blocked")
		}
	}
	if notice := hoarder.publish("", 1); notice != reason {
		t.Fatalf("its publisher is told %q", notice)
	}
	modest.expectToPublish()
	for _, socket := range sockets {
		b.must(socket.Close())
	}
	hoarder.expectUnblocked()
}

// It fills the whole process's heap, so it does not run in parallel.
func TestSubscribersThatStopReadingRaiseNoAlarmForOtherVhosts(t *testing.T) {
	const subscribers, messages, size = 200, 400, 16 << 10
	b := openBench(t, Config{MemoryLimit: 2*collectedHeap() + 64<<20, Logger: watchAlarms(t)}, nil)
	hoarder, modest := b.tenant("/"), b.tenant("modest")
	for i := range subscribers {
		queue := fmt.Sprintf("%02x", i)
		b.do("PUT queues/%2F/"+queue, "POST bindings/%2F/e/amq.fanout/q/"+queue)
		socket := b.dial("amqp")
		b.must(socket.(*net.TCPConn).SetReadBuffer(4 << 10))
		b.exchange(socket, open091+frame091(1, 1, "\x00\x3c\x00\x14\x00\x00\x02"+queue+"\x00\x02\x00\x00\x00\x00"), "amq.ctag")
	}
	// Without a pause, so that one read has enough to fill every buffer. The test makes little garbage
	// meanwhile, since what is allocated during a collection counts as memory in use.
	var sent atomic.Bool
	body := make([]byte, size)
	go func() {
		var last *amqp.DeferredConfirmation
		for i, err := 0, error(nil); i < messages && err == nil; i++ {
			last, err = hoarder.PublishWithDeferredConfirm("amq.fanout", "", false, false, amqp.Publishing{Body: body})
		}
		sent.Store(last != nil && last.Wait())
	}()
	testenv.Eventually(b.t, "all are sent, or the sockets take no more", func() bool {
		for i := 0; i < subscribers && !sent.Load(); i++ {
			if q, _, _ := b.currentEngine().Queue("/", fmt.Sprintf("%02x", i)); q.Ready == 0 {
				return false
			}
		}
		return true
	})
	if held, limit := collectedHeap(), b.config.memoryAlarmLimit(); held > limit {
		t.Errorf("%d MiB are in use, and the alarm is at %d", held>>20, limit>>20)
	}
	modest.expectToPublish()
}

func TestAVhostsLimitBlocksAndReleasesThePublishersOfEveryProtocol(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		listener string
		dialogue
	}{
		"AMQP 1.0": {"amqp", dialogue{open10 + attachSender10("/queues/q"), startOf10(codec.Flow), transfer10, startOf10(codec.Accepted)}},
		"MQTT":     {"mqtt", dialogue{connectMQTT, "\x20\x02\x00\x00", publishMQTT, "\x40\x02\x00\x07"}},
		"STOMP":    {"stomp", dialogue{connectSTOMP, "CONNECTED", sendSTOMP + "receipt:r\n" + endSTOMP, "receipt-id:r\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := openBench(t, Config{}, nil)
			b.do(putQueue, postMessage, `PUT vhost-limits/%2F/max-bytes {"value": 1}`)
			socket := b.dial(c.listener)
			b.exchange(socket, c.prepare, c.ready)
			b.exchange(socket, c.request, "")
			b.awaitBlocked(1)
			b.do("DELETE queues/%2F/q/contents")
			b.exchange(socket, "", c.answer)
		})
	}
}
