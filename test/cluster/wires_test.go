package cluster

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/testenv"
)

// wire carries the connections that one node makes to another.
type wire struct {
	from, to int
	listener net.Listener

	mu     sync.Mutex // guards the rest
	frozen bool
	delay  time.Duration
	conns  []net.Conn
}

// wires is the network between the nodes of a cluster. What is cut stays cut.
type wires []*wire

// newWiredBrokers starts a cluster in which each node knows the others by the addresses of its own wires.
func newWiredBrokers(t *testing.T, size int) (*brokers, wires) {
	var all wires
	c := newBrokers(t, size)
	for i := range size {
		c.configs[i].PeerListen, c.configs[i].MQTT, c.configs[i].STOMP = freeAddress(t), anyPort, anyPort
	}
	for from := range size {
		var peers []string
		for to := range size {
			listener, err := net.Listen("tcp", freeAddress(t))
			testenv.Must(t, err)
			w := &wire{from: from, to: to, listener: listener}
			go w.serve(c.configs[to].PeerListen)
			t.Cleanup(w.refuse)
			all, peers = append(all, w), append(peers, fmt.Sprint(to, "=", listener.Addr()))
		}
		c.configs[from].Peers = strings.Join(peers, ",")
		c.start(from)
	}
	return c, all
}

func (w *wire) serve(target string) {
	for {
		near, err := w.listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			near.Close()
			continue
		}
		w.mu.Lock()
		w.conns = append(w.conns, near, far)
		w.mu.Unlock()
		go w.carry(near, far)
		go w.carry(far, near)
	}
}

func (w *wire) carry(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		w.mu.Lock()
		frozen, delay := w.frozen, w.delay
		w.mu.Unlock()
		if time.Sleep(delay); frozen {
			return
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			to.Close()
			return
		}
	}
}

// freeze loses everything in silence.
func (w *wire) freeze() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.frozen = true
}

// refuse looks to each end as if the other's process had died.
func (w *wire) refuse() {
	w.listener.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		conn.Close()
	}
}

func (ws wires) cut(node int, how func(*wire)) {
	for _, w := range ws {
		if w.from == node || w.to == node {
			how(w)
		}
	}
}
