package controllers_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"regexp"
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
	// writes counts HTTP requests that are not reads, and AMQP connections to a test's vhost, which are made only to write.
	writes atomic.Int64
	// probes counts the health checks over HTTP.
	probes atomic.Int64

	// stalled is locked while nothing is read from the broker.
	stalled sync.RWMutex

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

func (p *proxy) stall() (resume func()) {
	p.stalled.Lock()
	return p.stalled.Unlock
}

func (p *proxy) awaitResumed() {
	p.stalled.RLock()
	defer p.stalled.RUnlock()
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

// A connection.open (class 10, method 40) to a vhost that is named after a test's namespace.
var opensTestVhost = regexp.MustCompile(`(?s)\x00\x0a\x00\x28.t`)

func (p *proxy) count(data []byte) {
	method, _, isHTTP := bytes.Cut(data, []byte(" /api/"))
	if isHTTP && string(method) != "GET" || opensTestVhost.Match(data) {
		p.writes.Add(1)
	}
	if bytes.HasPrefix(data, []byte("GET /api/whoami")) {
		p.probes.Add(1)
	}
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
		if toBroker {
			p.count(data)
		} else {
			p.awaitResumed()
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
