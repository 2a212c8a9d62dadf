package controllers_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

type proxyMode int

const (
	passing proxyMode = iota
	refusing
	// hanging accepts connections and never answers on them, nor on those that it had.
	hanging
)

// proxy stands between the operator and one port of a broker.
type proxy struct {
	address string
	// accepted counts connections, and writes the HTTP requests that are not reads.
	accepted, writes atomic.Int64

	mu      sync.Mutex // guards the rest
	target  string
	mode    proxyMode
	sockets []net.Conn
	// era grows with each change of mode. Bytes pass only on connections of the present one.
	era int
	// edit, if set, changes what the operator sends.
	edit func([]byte) []byte
}

func newProxy(t *testing.T, target string, secure *tls.Config) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := &proxy{address: listener.Addr().String(), target: target}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	t.Cleanup(func() { listener.Close(); p.set(refusing) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			p.serve(conn)
		}
	}()
	return p
}

func (p *proxy) set(mode proxyMode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = mode
	p.era++
	if mode == refusing {
		for _, socket := range p.sockets {
			socket.Close()
		}
		p.sockets = nil
	}
}

func (p *proxy) adjust(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *proxy) serve(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = append(p.sockets, client)
	if p.mode == hanging {
		return
	}
	if p.mode == passing {
		if server, err := net.Dial("tcp", p.target); err == nil {
			p.sockets = append(p.sockets, server)
			go p.relay(server, client, p.era, true)
			go p.relay(client, server, p.era, false)
			return
		}
	}
	client.Close()
}

func (p *proxy) relay(to io.WriteCloser, from io.Reader, era int, toBroker bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		data := buffer[:n]
		p.mu.Lock()
		current, edit := p.era == era, p.edit
		p.mu.Unlock()
		if !current {
			return
		}
		if method, _, _ := bytes.Cut(data, []byte(" /api/")); toBroker && len(method) < len(data) && string(method) != "GET" {
			p.writes.Add(1)
		}
		if toBroker && edit != nil {
			data = edit(data)
		}
		if _, failed := to.Write(data); failed != nil || err != nil {
			to.Close()
			return
		}
	}
}
