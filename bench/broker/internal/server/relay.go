package server

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
)

// relayVariable makes a copy of this program the relay. It holds the address to connect to.
const relayVariable = "WARREN_BENCH_RELAY"

// Relay is a process that copies bytes from In to Out: the least that any broker could do.
type Relay struct {
	In, Out net.Conn
	server  *Server
}

// StartRelay runs a copy of this program as a relay. Its main must call RelayIfAsked.
func StartRelay(ctx context.Context, parent string) (*Relay, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = l.Close() })
	defer cancel()

	r := &Relay{server: &Server{ctx: context.WithoutCancel(ctx)}}
	if r.server.dir, err = os.MkdirTemp(parent, "relay"); err != nil {
		return nil, err
	}
	if err = r.server.spawn([]string{relayVariable + "=" + l.Addr().String()}, self); err == nil {
		if r.In, err = l.Accept(); err == nil {
			r.Out, err = l.Accept()
		}
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close ends the process.
func (r *Relay) Close() error { return r.server.Close() }

// RelayIfAsked serves as the relay, and reports true, if StartRelay started this process.
func RelayIfAsked() (bool, error) {
	address, asked := os.LookupEnv(relayVariable)
	if !asked {
		return false, nil
	}
	in, inErr := net.Dial("tcp", address)
	out, outErr := net.Dial("tcp", address)
	if err := errors.Join(inErr, outErr); err != nil {
		return true, err
	}
	// The wrappers rule out splice: a broker has to see the bytes.
	_, err := io.CopyBuffer(struct{ io.Writer }{out}, struct{ io.Reader }{in}, make([]byte, 256<<10))
	return true, err
}
