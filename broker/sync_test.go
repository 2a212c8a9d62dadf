package broker

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// A sync that fails is one that never ends, with no need to wait and see: whatever the client is told
// before its connection closes, it was told too early.
func TestNoAcknowledgementComesBeforeTheSync(t *testing.T) {
	const (
		connect   = "\x10\x0d\x00\x04MQTT\x04\x00\x00\x00\x00\x01d"
		subscribe = "\x82\x06\x00\x01\x00\x01a\x01"
		subAck    = "\x90\x03\x00\x01\x01"
		pubAck    = "\x40\x02\x00\x07"
		stored    = "SEND\ndestination:q\npersistent:true\n"
		prepare   = "CONNECT\n\n\x00" + stored + "\n\x00BEGIN\ntransaction:t\nreceipt:ready\n\n\x00"
		ready     = "receipt-id:ready\n\n\x00\n"
		receipt   = "receipt:r\n\n\x00"
	)
	for name, c := range map[string]struct{ listener, prepare, ready, request, answer string }{
		"a PUBACK":                       {"mqtt", connect + subscribe, subAck, "\x32\x06\x00\x01a\x00\x07x", pubAck},
		"a PUBACK of a retained message": {"mqtt", connect + subscribe, subAck, "\x33\x06\x00\x01b\x00\x07x", pubAck},
		"a SUBACK":                       {"mqtt", connect + subscribe, subAck, "\x82\x06\x00\x01\x00\x01b\x01", subAck},
		"an UNSUBACK":                    {"mqtt", connect + subscribe, subAck, "\xa2\x05\x00\x02\x00\x01a", "\xb0\x02\x00\x02"},
		"a SEND's receipt":               {"stomp", prepare, ready, stored + receipt, "RECEIPT"},
		"a later SEND's receipt":         {"stomp", prepare, ready, stored + "\n\x00SEND\ndestination:/topic/none\n" + receipt, "RECEIPT"},
		"a COMMIT's receipt":             {"stomp", prepare, ready, stored + "transaction:t\n\n\x00COMMIT\ntransaction:t\n" + receipt, "RECEIPT"},
		"a DISCONNECT's receipt":         {"stomp", prepare, ready, stored + "\n\x00DISCONNECT\n" + receipt, "RECEIPT"},
		"a SUBSCRIBE's receipt":          {"stomp", prepare, ready, "SUBSCRIBE\nid:1\ndestination:/topic/a\ndurable:true\n" + receipt, "RECEIPT"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, syncs := range []bool{true, false} {
				socket, failSyncs := dialOnSimulatedDisk(t, c.listener)
				if !isAnswered(t, socket, c.prepare, c.ready) {
					t.Fatal("the connection ended early")
				}
				failSyncs.Store(!syncs)
				if answered := isAnswered(t, socket, c.request, c.answer); answered != syncs {
					t.Errorf("the disk syncs: %v; the request is acknowledged: %v", syncs, answered)
				}
			}
		})
	}
}

func dialOnSimulatedDisk(t *testing.T, listener string) (socket net.Conn, failSyncs *atomic.Bool) {
	fs, failSyncs := simfs.New(1), new(atomic.Bool)
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync && failSyncs.Load() {
			return syscall.EIO
		}
		return nil
	})
	b, err := open(Config{DataDir: t.TempDir(), MQTT: "127.0.0.1:0", STOMP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}, fs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() }) // it reports the failed sync
	if socket, err = net.Dial("tcp", b.Addr(listener)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(30 * time.Second)) // the socket is open
	return socket, failSyncs
}

// isAnswered reads until the answer or the end of the connection.
func isAnswered(t *testing.T, socket net.Conn, request, answer string) bool {
	if _, err := io.WriteString(socket, request); err != nil {
		t.Fatal(err)
	}
	for got, part := "", make([]byte, 1024); !strings.Contains(got, answer); {
		n, err := socket.Read(part)
		if errors.Is(err, io.EOF) {
			return false
		} else if err != nil {
			t.Fatalf("after %q: %v", got, err)
		}
		got += string(part[:n])
	}
	return true
}
