package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

// simNet connects nodes in memory. It loses, delays, repeats and so reorders Raft's messages, and
// holds up all other bytes across a cut.
type simNet struct {
	running sync.WaitGroup

	mu     sync.Mutex // guards the rest
	random *rand.Rand
	ports  map[string]*simPort
	cuts   map[[2]string]bool // from, to
	// walled hosts refuse connections to and from them, as a firewall may, and break those that they have.
	walled map[string]bool
	// forgeries has a text that is replaced by another of its length, in what a host answers.
	forgeries map[string][2]string
	// loses, if set, picks messages of Raft's to drop.
	loses func(to string, m *raftpb.Message) bool
	// trouble is the chance, in percent, of each mishap to a message.
	trouble int
}

// simPort is one process's Network.
type simPort struct {
	net      *simNet
	address  string
	incoming chan net.Conn
	ctx      context.Context
	kill     context.CancelFunc
}

func (n *simNet) listen(address string) *simPort {
	p := &simPort{net: n, address: address, incoming: make(chan net.Conn)}
	p.ctx, p.kill = context.WithCancel(context.Background())
	n.locked(func() { n.ports[address] = p })
	return p
}

func (n *simNet) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *simNet) isCut(from, to string) (cut bool) {
	n.locked(func() { cut = n.cuts[[2]string{from, to}] })
	return cut
}

func (n *simNet) isWalled(from, to string) (walled bool) {
	n.locked(func() { walled = n.walled[from] || n.walled[to] })
	return walled
}

func (p *simPort) Addr() net.Addr { return &net.TCPAddr{} }

func (p *simPort) Close() error {
	p.kill()
	return nil
}

func (p *simPort) Accept() (net.Conn, error) {
	select {
	case conn := <-p.incoming:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *simPort) Dial(ctx context.Context, address string) (net.Conn, error) {
	for p.net.isCut(p.address, address) || p.net.isCut(address, p.address) {
		if !peer.Sleep(ctx, 100*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	if p.net.isWalled(p.address, address) {
		return nil, syscall.ECONNREFUSED
	}
	near, nearEnd := net.Pipe()
	to, far, err := p.net.connect(address)
	if err = errors.Join(err, p.ctx.Err()); err != nil {
		if far != nil {
			far.Close()
		}
		return nil, err
	}
	p.net.running.Go(func() { p.carry(to, nearEnd, far) })
	return near, nil
}

func (n *simNet) connect(address string) (to *simPort, conn net.Conn, err error) {
	if n.locked(func() { to = n.ports[address] }); to == nil {
		return nil, nil, syscall.ECONNREFUSED
	}
	conn, accepted := net.Pipe()
	select {
	case to.incoming <- accepted:
		return to, conn, nil
	case <-to.ctx.Done():
		return nil, nil, syscall.ECONNREFUSED
	}
}

// carry is the wire of one connection.
func (p *simPort) carry(to *simPort, near, far net.Conn) {
	ctx, end := context.WithCancel(p.ctx)
	defer end()
	defer context.AfterFunc(to.ctx, end)()
	context.AfterFunc(ctx, func() { near.Close(); far.Close() })
	hello, err := readFrame(near)
	var h peer.Hello
	if err != nil || json.Unmarshal(hello, &h) != nil {
		return
	}
	if h.Purpose == peer.PurposeRaft {
		for frame, err := readFrame(near); err == nil && p.ctx.Err() == nil; frame, err = readFrame(near) {
			p.net.post(p.address, to.address, hello, frame)
		}
	} else if writeFrame(far, hello) == nil {
		p.net.running.Go(func() {
			defer end()
			p.net.flow(ctx, to.address, p.address, far, near)
		})
		p.net.flow(ctx, p.address, to.address, near, far)
	}
}

func (n *simNet) flow(ctx context.Context, from, to string, in, out net.Conn) {
	buffer := make([]byte, 4<<10)
	for {
		size, err := in.Read(buffer)
		for peer.Sleep(ctx, time.Millisecond) && n.isCut(from, to) {
			peer.Sleep(ctx, 100*time.Millisecond)
		}
		if err != nil || n.isWalled(from, to) {
			return
		}
		n.locked(func() {
			if forgery, set := n.forgeries[from]; set {
				copy(buffer, strings.ReplaceAll(string(buffer[:size]), forgery[0], forgery[1]))
			}
		})
		if _, err := out.Write(buffer[:size]); err != nil {
			return
		}
	}
}

// post delivers a message to whichever process has the address when it arrives.
func (n *simNet) post(from, to string, hello, frame []byte) {
	for _, delay := range n.arrivals(from, to, frame) {
		n.running.Go(func() {
			time.Sleep(delay)
			if _, conn, err := n.connect(to); err == nil {
				defer conn.Close()
				if writeFrame(conn, hello) == nil {
					_ = writeFrame(conn, frame) // it may be lost in this way too
				}
			}
		})
	}
}

// arrivals gives the delay of each copy of a message that arrives.
func (n *simNet) arrivals(from, to string, frame []byte) (delays []time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if m := new(raftpb.Message); n.loses != nil && proto.Unmarshal(frame, m) == nil && n.loses(to, m) {
		return nil
	}
	mishap := func() bool { return n.random.IntN(100) < n.trouble }
	if n.cuts[[2]string{from, to}] || n.walled[from] || n.walled[to] || mishap() {
		return nil
	}
	for again := true; again; again = mishap() {
		delay := time.Millisecond
		if mishap() {
			delay += time.Duration(n.random.Int64N(int64(time.Millisecond << n.random.IntN(13))))
		}
		delays = append(delays, delay)
	}
	return delays
}

func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

func writeFrame(w io.Writer, frame []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
