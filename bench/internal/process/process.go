// Package process builds and runs the programs that a benchmark measures, and reads from Linux what they use.
package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const stopTimeout = time.Minute

// Build compiles some of Warren's programs into dir.
func Build(ctx context.Context, dir string, programs ...string) error {
	for _, program := range programs {
		out, err := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/warrenmq/warren/cmd/"+program).CombinedOutput()
		if err != nil {
			return fmt.Errorf("building %s: %w\n%s", program, err, out)
		}
	}
	return nil
}

// Process leads a process group, so that a kill reaches its helpers too.
type Process struct {
	PID    int
	Exited chan struct{}
}

// Start runs a command that has a context, and ends with it.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd.Process.Pid, make(chan struct{})}
	go func() {
		defer close(p.Exited)
		_ = cmd.Wait() // An early exit shows as a failed connection, and the log says why.
	}()
	return p, nil
}

// Stop sends the signal and waits for the end, with SIGKILL if that takes too long. A nil Process has ended.
func (p *Process) Stop(signal syscall.Signal) {
	for ; p != nil; signal = syscall.SIGKILL {
		select {
		case <-p.Exited:
			return
		default:
			_ = syscall.Kill(-p.PID, signal) // It fails only if the process has just ended.
		}
		select {
		case <-p.Exited:
		case <-time.After(stopTimeout):
		}
	}
}

// Usage is what a process has used since it started.
type Usage struct {
	CPU          time.Duration
	RSS, PeakRSS float64 // bytes
}

// UsageOf reads any process's use of CPU and memory.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return Usage{cpu, float64(status.VmRSS), float64(status.VmHWM)}, errors.Join(statErr, statusErr)
}

// RaiseFileLimit lets the brokers open as many files as the system allows. Go does so for itself,
// but hands its children the old limit.
func RaiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// FreeAddresses gives n free loopback addresses, each as HOST:PORT.
func FreeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // Held to the end, so that no port comes twice.
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}
