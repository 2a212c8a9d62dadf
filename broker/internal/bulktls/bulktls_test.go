package bulktls

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/testenv"
)

// counted counts the calls that would be system calls, and gives a reader at most so much.
type counted struct {
	net.Conn
	reads, writes atomic.Int64
	most          func() int
}

func (c *counted) Read(into []byte) (int, error) {
	if c.reads.Add(1); c.most != nil {
		into = into[:min(len(into), c.most())]
	}
	return c.Conn.Read(into)
}

func (c *counted) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(data)
}

// connect gives both ends after their handshake. The far one is the standard library's.
func connect(t *testing.T, version uint16) (near *Conn, socket *counted, far *tls.Conn) {
	certificate := testenv.NewCertificate("test")
	server, client := certificate.ServerConfig(), certificate.ClientConfig()
	server.SessionTicketsDisabled, server.DynamicRecordSizingDisabled, client.ServerName, client.MaxVersion = true, true, "127.0.0.1", version
	one, other := net.Pipe()
	t.Cleanup(func() { _, _ = one.Close(), other.Close() })
	testenv.Must(t, errors.Join(one.SetDeadline(time.Now().Add(testenv.Timeout)), other.SetDeadline(time.Now().Add(testenv.Timeout))))
	socket = &counted{Conn: one}
	near, far = Server(socket, server), tls.Client(other, client)
	go func() { _ = far.Handshake() }() // its failure shows at the near end
	testenv.Must(t, near.Handshake())
	return near, socket, far
}

func TestBytesArriveWholeWhateverTheSizesOfTheCalls(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		near, socket, far := connect(t, version)
		sent := make([]byte, 12<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it cannot fail
		sizes := func(seed uint64) func() int {
			random := rand.New(rand.NewPCG(seed, 1))
			return func() int { return 1 + random.IntN(1<<random.IntN(20)) }
		}
		socket.most = sizes(1)
		go func() { _, _ = io.Copy(far, far) }() // it ends with the test
		go func() {
			for rest, size := sent, sizes(2); len(rest) > 0; {
				var parts net.Buffers
				for range 3 {
					n := min(len(rest), size()-1)
					parts, rest = append(parts, rest[:n]), rest[n:]
				}
				if _, err := near.WriteBuffers(parts); err != nil {
					return // the reader finds bytes missing
				}
			}
		}()
		wantRead(t, near, sent, sizes(3))
	}
}

func wantRead(t *testing.T, from io.Reader, want []byte, size func() int) {
	t.Helper()
	buffer := make([]byte, 1<<20)
	for at := 0; at < len(want); {
		n, err := from.Read(buffer[:size()])
		if !bytes.HasPrefix(want[at:], buffer[:n]) || err != nil {
			t.Fatalf("the %d bytes from %d on are wrong, or: %v", n, at, err)
		}
		at += n
		clear(buffer[:min(len(buffer), 2*n)]) // the caller's buffer is its own again
	}
}

func TestRecordsShareSystemCallsAndOutlastAReadThatIsTooSmall(t *testing.T) {
	certificate := testenv.NewCertificate("test")
	server, client := certificate.ServerConfig(), certificate.ClientConfig()
	server.SessionTicketsDisabled, client.DynamicRecordSizingDisabled, client.ServerName = true, true, "127.0.0.1"
	one, other := net.Pipe()
	defer one.Close()
	reading, writing := &counted{Conn: one}, &counted{Conn: other}
	reader, writer := Server(reading, server), Client(writing, client)
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it cannot fail
	go func() {
		_, _ = writer.Write(sent) // the reader finds bytes missing
		_ = writer.CloseWrite()
	}()
	random := rand.New(rand.NewPCG(1, 1))
	wantRead(t, reader, sent, func() int { return []int{100, minStagedBytes, 256 << 10, 256 << 10}[random.IntN(4)] })
	if _, err := reader.Read(make([]byte, minStagedBytes)); !errors.Is(err, io.EOF) {
		t.Errorf("the end gave %v", err)
	}
	if records := int64(len(sent) / recordBytes); reading.reads.Load() > records/3 || writing.writes.Load() > records/10 {
		t.Errorf("%d records took %d reads and %d writes", records, reading.reads.Load(), writing.writes.Load())
	}
}

func TestAReadWaitsForNoSecondRecordAndGoesOnAfterADeadline(t *testing.T) {
	near, _, far := connect(t, tls.VersionTLS13)
	buffer := make([]byte, 1<<20)
	testenv.Must(t, near.SetReadDeadline(time.Now()))
	if _, err := near.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read past its deadline gave %v", err)
	}
	testenv.Must(t, near.SetReadDeadline(time.Now().Add(testenv.Timeout)))
	go func() { _, _ = far.Write([]byte("one")) }() // the reader finds it missing
	if n, err := near.Read(buffer); string(buffer[:n]) != "one" || err != nil {
		t.Errorf("got %q and %v", buffer[:n], err)
	}
}

func TestACloseEndsAWriteThatNobodyReads(t *testing.T) {
	near, socket, _ := connect(t, tls.VersionTLS13)
	before, ended := socket.writes.Load(), make(chan error)
	go func() { _, err := near.Write(make([]byte, 100<<10)); ended <- err }()
	testenv.Eventually(t, "the write has begun", func() bool { return socket.writes.Load() > before })
	testenv.Must(t, near.Close())
	if err := <-ended; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the write gave %v", err)
	}
}
