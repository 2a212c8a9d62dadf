package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
)

// process is a program that the benchmark runs, perhaps several times over.
type process struct {
	path string
	args []string
	cmd  *exec.Cmd
}

func (p *process) start() error {
	p.cmd = exec.Command(p.path, p.args...)
	p.cmd.Stderr = os.Stderr
	return p.cmd.Start()
}

func (p *process) signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

func (p *process) kill() {
	if p.cmd != nil && p.cmd.Process != nil {
		// It may have ended already, and either way its exit status is that of a kill.
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
	p.cmd = nil
}

// usage gives the CPU seconds so far, and the most resident memory so far in MiB.
func (p *process) usage() (cpu, peak float64, err error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return 0, 0, fmt.Errorf("reading the use of %s: %w", p.path, err)
	}
	status, err := proc.NewStatus()
	return stat.CPUTime(), float64(status.VmHWM) / (1 << 20), err
}
