package server

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/warrenmq/warren/bench/internal/process"
)

// relayVariable makes a copy of this program the relay. It holds the address to connect to.
const relayVariable = "WARREN_BENCH_RELAY"

// Relay is a process that copies bytes from In to Out: the least that any broker could do.
type Relay struct {
	In, Out net.Conn
	process *process.Process
}

// StartRelay runs a copy of this program as a relay. Its main must call RelayIfAsked.
func StartRelay(ctx context.Context) (*Relay, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	r, cmd := &Relay{}, exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), relayVariable+"="+l.Addr().String())
	if r.process, err = process.Start(cmd); err == nil {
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
func (r *Relay) Close() error {
	r.process.Stop(syscall.SIGKILL)
	return nil
}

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
