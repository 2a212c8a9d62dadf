package server

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const stopTimeout = time.Minute

// process leads a process group, so that a kill reaches its helpers too.
type process struct {
	pid    int
	exited chan struct{}
}

// spawn starts a program that logs to the server's folder and ends with the server's context.
func (s *Server) spawn(env []string, program string, args ...string) error {
	log, err := os.OpenFile(s.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), s.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	p := &process{pid: cmd.Process.Pid, exited: make(chan struct{})}
	s.processes = append(s.processes, p)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // An early exit shows as a failed connection, and the log says why.
	}()
	return nil
}

func (p *process) stop(signal syscall.Signal) {
	for ; ; signal = syscall.SIGKILL {
		select {
		case <-p.exited:
			return
		default:
			_ = syscall.Kill(-p.pid, signal) // It fails only if the process has just ended.
		}
		select {
		case <-p.exited:
		case <-time.After(stopTimeout):
		}
	}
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
