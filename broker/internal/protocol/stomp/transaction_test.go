package stomp

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	admin = engine.Credentials{Username: "admin", Password: "secret"}
)

func openEngine(t *testing.T, fs *simfs.FS) *engine.Engine {
	s, err := store.Open("", store.Options{FS: fs, Logger: quiet})
	testenv.Must(t, err)
	e, err := engine.Open(s, engine.Config{
		Logger: quiet, Admin: admin, MaxConnections: 1, QuotaBytes: 128 << 10,
		MaxMessageBytes: 1 << 20, MaxTransactionBytes: 2 << 20, CacheBytes: 8 << 20, TrackedBytes: 1 << 20,
	})
	testenv.Must(t, err)
	t.Cleanup(func() {
		e.Close()
		testenv.Must(t, s.Close())
	})
	return e
}

// connect logs in, and gives a function that sends frames and reads one, which must have that command.
func connect(t *testing.T, e *engine.Engine) (exchange func(frames, command string) string) {
	sockets := &transport.Server{Logger: quiet, HandshakeTimeout: testenv.Timeout, MaxSockets: 1, Alarm: e.Alarm, LogPanic: e.LogPanic}
	sockets.SetBodyBudget(8 << 20)
	served, client := net.Pipe()
	go sockets.Handle(served, (&Server{Engine: e, Logger: quiet}).Serve)
	t.Cleanup(func() {
		_ = client.Close()
		sockets.Close(engine.ErrShutdown)
	})
	testenv.Must(t, client.SetDeadline(time.Now().Add(testenv.Timeout)))
	in := bufio.NewReader(client)
	exchange = func(frames, command string) (got string) {
		t.Helper()
		_, err := io.WriteString(client, frames)
		testenv.Must(t, err)
		got, err = in.ReadString(0)
		if testenv.Must(t, err); !strings.HasPrefix(strings.TrimLeft(got, "\n"), command+"\n") {
			t.Fatalf("got %q, want a %s", got, command)
		}
		return got
	}
	exchange("CONNECT\naccept-version:1.2\nlogin:admin\npasscode:secret\n\n\x00", "CONNECTED")
	return exchange
}

// beginReply opens a transaction that sends so many replies to the one message in "requests", and gives that message's id.
func beginReply(exchange func(frames, command string) string, replies int) (id string) {
	exchange("SEND\ndestination:requests\nreceipt:r\n\n\x00", "RECEIPT")
	request := exchange("SUBSCRIBE\nid:1\ndestination:requests\nack:client\n\n\x00", "MESSAGE")
	exchange("BEGIN\ntransaction:t\nreceipt:r\n\n\x00"+
		strings.Repeat("SEND\ndestination:replies\ntransaction:t\n\n"+strings.Repeat("x", 60<<10)+"\x00", replies), "RECEIPT")
	return regexp.MustCompile("\nack:(.*)").FindStringSubmatch(request)[1]
}

func countMessages(t *testing.T, e *engine.Engine) string {
	identity, err := e.Login(admin, netip.IPv6Loopback())
	testenv.Must(t, err)
	c, err := e.ConnectForRequest(identity, engine.DefaultVhost)
	testenv.Must(t, err)
	requests, err := c.CheckQueue("requests")
	testenv.Must(t, err)
	replies, err := c.CheckQueue("replies")
	testenv.Must(t, err)
	return fmt.Sprintf("%d requests, %d replies", requests.Ready, replies.Ready)
}

func TestACrashAtAnyPointKeepsATransactionsAckAndSendsTogether(t *testing.T) {
	for name, replies := range map[string]int{"routed at the commit": 1, "routed early and staged on disk": 6} {
		t.Run(name, func(t *testing.T) {
			fs := simfs.New(1)
			exchange := connect(t, openEngine(t, fs))
			exchange("ACK\ntransaction:t\nreceipt:r\nid:"+beginReply(exchange, replies)+"\n\n\x00", "RECEIPT")

			// Each crash is the disk as it was just before one change by the COMMIT, or after them all.
			var mu sync.Mutex
			var crashes []*simfs.FS
			crash := func(op simfs.Op) error {
				mu.Lock()
				defer mu.Unlock()
				if op.Kind != simfs.Read {
					crashes = append(crashes, simfs.Holding(fs.Files()))
				}
				return nil
			}
			fs.Intercept(crash)
			exchange("COMMIT\ntransaction:t\nreceipt:r\n\n\x00", "RECEIPT")
			fs.Intercept(nil)
			testenv.Must(t, crash(simfs.Op{}))

			mu.Lock()
			defer mu.Unlock()
			nothing, all := "1 requests, 0 replies", fmt.Sprintf("0 requests, %d replies", replies)
			for i, disk := range crashes {
				got := countMessages(t, openEngine(t, disk))
				if mayHaveNothing := i < len(crashes)-1; got != all && (got != nothing || !mayHaveNothing) {
					t.Errorf("crash %d of %d leaves %s", i+1, len(crashes), got)
				}
			}
		})
	}
}

func TestATransactionWhoseAckFailsSendsNothing(t *testing.T) {
	e := openEngine(t, simfs.New(1))
	exchange := connect(t, e)
	id := beginReply(exchange, 1)
	exchange("ACK\ntransaction:t\nid:"+id+"\n\n\x00ACK\nreceipt:r\nid:"+id+"\n\n\x00", "RECEIPT")
	exchange("COMMIT\ntransaction:t\n\n\x00", "ERROR")
	if got := countMessages(t, e); got != "0 requests, 0 replies" {
		t.Errorf("the queues have %s", got)
	}
}

func TestOpenTransactionsShareOneLimit(t *testing.T) {
	padding := strings.Repeat("x", 60<<10)
	for name, rest := range map[string]string{"bodies": "\n" + padding, "receipts": "receipt:" + padding + "\n\n"} {
		t.Run(name, func(t *testing.T) {
			exchange := connect(t, openEngine(t, simfs.New(1)))
			overHalf := func(id string) string {
				return "BEGIN\ntransaction:" + id + "\n\n\x00" + strings.Repeat("SEND\ndestination:q\ntransaction:"+id+"\n"+rest+"\x00", 22)
			}
			exchange(overHalf("a")+"ABORT\ntransaction:a\n\n\x00"+overHalf("b")+"BEGIN\ntransaction:x\nreceipt:r\n\n\x00", "RECEIPT")
			if got := exchange(overHalf("c"), "ERROR"); !strings.Contains(got, "the open transactions hold more than the limit") {
				t.Errorf("got %.200q", got)
			}
		})
	}
}

func TestAnAckInALargeTransactionHasNoEffectBeforeTheCommit(t *testing.T) {
	e := openEngine(t, simfs.New(1))
	exchange := connect(t, e)
	id := beginReply(exchange, 1)
	moreThanIsDeferred := "SEND\ndestination:replies\ntransaction:t\n\n" + strings.Repeat("x", maxDeferredBytes) + "\x00"
	exchange("ACK\ntransaction:t\nid:"+id+"\n\n\x00"+moreThanIsDeferred+"ACK\nreceipt:r\nid:"+id+"\n\n\x00", "RECEIPT")
	exchange("ABORT\ntransaction:t\n\n\x00DISCONNECT\nreceipt:r\n\n\x00", "RECEIPT")
	if got := countMessages(t, e); got != "0 requests, 0 replies" {
		t.Errorf("the queues have %s", got)
	}
}

func TestTheAcksOfATransactionCountTowardsItsLimit(t *testing.T) {
	e := openEngine(t, simfs.New(1))
	exchange := connect(t, e)
	ack := "ACK\ntransaction:t\nid:" + beginReply(exchange, 1) + "\n\n\x00"
	got := exchange(strings.Repeat(ack, e.MaxTransactionBytes()/heldAckBytes+2), "ERROR")
	if !strings.Contains(got, "the open transactions hold more than the limit") {
		t.Errorf("got %.200q", got)
	}
}
